"""The charts of a state study, and the timeline of one shot.

The timeline reads only the columns of `fusion predict --explain`, so it serves every state model.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from typing import cast

import numpy as np
import polars as pl

from fusion_core.arrays import safe_divide
from fusion_core.elm.config import ElmDatasetConfig
from fusion_core.elm.events.tables import compute_state_intervals
from fusion_core.elm.labels import get_labels
from fusion_core.elm.roles import map_roles_to_signals
from fusion_core.metrics.curves import compute_rate_curves
from fusion_core.metrics.multiclass import ClassificationCounts
from fusion_core.models.base import Model
from fusion_core.physics.units import get_si_conversion
from fusion_core.preprocessing.resampling import ResampledShot
from fusion_core.reporting.charts import (
    Chart,
    PlotlyTrace,
    create_confusion_chart,
    create_curve_chart,
    create_line_trace,
    create_rate_chart,
    encode_array,
    escape_markup,
    get_color,
)
from fusion_core.reporting.timelines import (
    Panel,
    Timeline,
    create_curve,
    create_signal_panel,
    describe_input_status,
)

_MAX_HEATMAP_COLUMN_COUNT = 300
_MAX_CASE_TIME_COUNT = 50
_MAX_INTERVAL_COUNT = 3000
# Single ELMs are a few samples long, so the main signal keeps more samples than other curves.
_MAX_MAIN_POINT_COUNT = 20_000
# These differ from the colors of the states.
_GATE_COLORS = ("#332288", "#882255", "#8c6d31", "#999999", "#aa4499", "#1c2430")


def plot_shot(model: Model, shot: ResampledShot, summary: str = "", causal: bool = False) -> Chart:
    timeline = create_timeline(model, shot, causal=causal)
    title = f"{timeline.title}: {summary}" if summary else timeline.title
    return replace(timeline, title=title).to_chart()


def create_timeline(model: Model, shot: ResampledShot, *, causal: bool = False) -> Timeline:
    """Plot the states over D-alpha, the class probabilities, and the model's explanation."""
    predictions = model.predict_with_status(shot, causal, explain=True)
    classes = model.metadata.data_schema.classes
    time = predictions["time"].to_numpy()
    state_tables = {"model": predictions}
    labeled_states = pl.Series([*classes, None]).gather(get_labels(shot))
    if labeled_states.null_count() < len(labeled_states):
        state_tables["label"] = predictions.select("time", state=labeled_states)
    probability_curves = [
        create_curve(name, time, predictions[f"p_{name}"], get_color(index), showlegend=True)
        for index, name in enumerate(classes)
    ]
    panels = [
        _create_state_panel(state_tables, classes, model.metadata.study.dt_s),
        _create_main_signal_panel(model, shot, predictions["time"]),
        Panel("probability of each state", probability_curves, axis={"range": [-0.03, 1.03]}),
        _create_evidence_panel(predictions),
        _create_gate_panel(predictions),
        _create_case_panel(predictions, classes),
    ]
    note = describe_input_status(predictions)
    return Timeline(f"Shot {shot.number}", list(filter(None, panels)), note=note)


def _create_state_panel(
    state_tables: Mapping[str, pl.DataFrame], classes: Sequence[str], dt_s: float
) -> Panel:
    intervals = pl.concat(
        compute_state_intervals(table, dt_s)
        .with_columns(row=pl.lit(row_name), duration=(pl.col("end") - pl.col("start")).round(9))
        .top_k(_MAX_INTERVAL_COUNT, by="duration")
        .sort("start")
        for row_name, table in state_tables.items()
    )
    traces: list[PlotlyTrace] = []
    for index, name in enumerate(classes):
        class_intervals = intervals.filter(state=name)
        traces.append(
            {
                "type": "bar",
                "orientation": "h",
                "name": escape_markup(name),
                "y": class_intervals["row"].to_list(),
                "base": class_intervals["start"].to_list(),
                "x": class_intervals["duration"].to_list(),
                "hoverinfo": "name",
                "marker": {"color": get_color(index), "line": {"width": 0}},
            }
        )
    title = "state"
    if intervals.select(pl.len().over("row").max() >= _MAX_INTERVAL_COUNT).item():
        title += f" (the {_MAX_INTERVAL_COUNT:,} longest intervals)"
    axis = {"type": "category", "dtick": 1, "categoryarray": list(state_tables)[::-1]}
    return Panel(title, traces=traces, relative_height=0.35 * len(state_tables), axis=axis)


def _create_main_signal_panel(model: Model, shot: ResampledShot, time: pl.Series) -> Panel:
    config = cast(ElmDatasetConfig, model.metadata.study)
    signal_by_role = map_roles_to_signals(config, model.signals)
    fallback_name = signal_by_role.get("stored_energy", model.signals[0])
    name = signal_by_role.get(config.definitions.burst_role, fallback_name)
    values = shot.values[:, model.signals.index(name)]
    curve = create_curve(name, time, values, line={"width": 0.8})
    curve = replace(curve, max_point_count=_MAX_MAIN_POINT_COUNT)
    _, unit = get_si_conversion(model.metadata.data_schema.table_schema.signals[name].unit)
    if config.relative_to_start:
        unit = f"{unit}, relative to its start".removeprefix(", ")
    return create_signal_panel(name, unit, curve, relative_height=2.4)


def _create_evidence_panel(predictions: pl.DataFrame) -> Panel | None:
    rows = predictions.gather_every(len(predictions) // _MAX_HEATMAP_COLUMN_COUNT + 1)
    columns = [column for column in rows.select("^evidence_.*$") if column.is_not_null().any()]
    if not columns:
        return None
    names = [escape_markup(column.name.removeprefix("evidence_")) for column in columns]
    heatmap = {
        "type": "heatmap",
        "name": "evidence",
        "x": encode_array(rows["time"], "f8"),
        "y": names,
        "z": encode_array(np.array([column.to_numpy() for column in columns])),
        "zmin": 0,
        "zmax": 1,
        "showscale": False,
        "colorscale": [[0, "#fff"], [1, "#9d8fd6"]],
    }
    axis = {
        "type": "category",
        "dtick": 1,
        "autorange": "reversed",
        "ticklabelposition": "inside",
        "tickfont": {"size": 9},
    }
    title = f"evidence at {len(rows)} times, from 0 (white) to 1"
    return Panel(title, traces=[heatmap], relative_height=0.2 * max(len(columns), 2), axis=axis)


def _create_gate_panel(predictions: pl.DataFrame) -> Panel | None:
    time = predictions["time"]
    curves = [
        create_curve(column.name.replace("_", ": ", 1), time, column, color, showlegend=True)
        for column, color in zip(predictions.select("^gate_.*$"), cycle(_GATE_COLORS))
    ]
    return Panel("gates", curves, axis={"range": [-0.03, 1.03]}) if curves else None


def _create_case_panel(predictions: pl.DataFrame, classes: Sequence[str]) -> Panel | None:
    rows = predictions.gather_every(len(predictions) // _MAX_CASE_TIME_COUNT + 1)
    prefixes = [name.removesuffix("_shot") for name in rows.select(r"^case\d+_shot$").columns]
    if not prefixes:
        return None
    fields = ("shot", "time", "state", "similarity")
    cases = pl.concat(
        rows.select(query_time="time", **{field: f"{prefix}_{field}" for field in fields})
        for prefix in prefixes
    )
    traces: list[PlotlyTrace] = []
    for index, name in enumerate(classes):
        class_cases = cases.filter(state=name)
        traces.append(
            {
                "mode": "markers",
                "name": escape_markup(name),
                "x": class_cases["query_time"].to_list(),
                "y": encode_array(class_cases["similarity"]),
                "marker": {"color": get_color(index), "size": 5},
                "text": [
                    f"shot {shot} at {time:g} s"
                    for shot, time in class_cases["shot", "time"].rows()
                ],
            }
        )
    return Panel("similarity of the retrieved cases, by state", traces=traces)


def create_study_charts(model: Model, counts: ClassificationCounts) -> list[Chart]:
    classes = model.metadata.data_schema.classes
    totals = counts.sum_shots()
    class_rates = [compute_rate_curves(histograms[::-1]) for histograms in totals.histograms[0]]

    def create_class_traces(x_rate: str, y_rate: str) -> list[PlotlyTrace]:
        return [
            create_line_trace(name, rates[x_rate], rates[y_rate], index)
            for index, (name, rates) in enumerate(zip(classes, class_rates, strict=True))
        ]

    sample_counts, confidence_sums, correct_counts = totals.calibration[0]
    calibration_trace = create_line_trace(
        "model",
        safe_divide(confidence_sums, sample_counts),
        safe_divide(correct_counts, sample_counts),
        mode="lines+markers",
    )
    roc_traces = create_class_traces("fpr", "recall")
    precision_traces = create_class_traces("recall", "precision")
    return [
        create_rate_chart("ROC, by class", "false positive rate", "recall", roc_traces),
        create_rate_chart(
            "Precision and recall, by class", "recall", "precision", precision_traces
        ),
        create_confusion_chart(classes, classes, totals.confusion[0], "samples"),
        create_rate_chart(
            "Calibration", "confidence", "accuracy", [calibration_trace], "calibrated"
        ),
    ]


def create_learning_chart(
    losses: Sequence[float], validation_f1_scores: Sequence[float], kept_epoch_index: int
) -> Chart:
    epochs = np.arange(len(losses)) + 1
    traces = [
        create_line_trace("training loss", epochs, losses, 0),
        create_line_trace("validation macro-F1", epochs, validation_f1_scores, 1),
    ]
    note = f"Epoch {kept_epoch_index + 1} was kept."
    return create_curve_chart("Learning curves", "epoch", "", traces, note)
