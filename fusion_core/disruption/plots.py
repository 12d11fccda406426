"""The charts of a disruption study, and the timeline of one shot."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from fusion_core.arrays import FloatArray, safe_divide
from fusion_core.disruption.model import DisruptionModel
from fusion_core.physics.units import get_si_conversion
from fusion_core.preprocessing.resampling import ResampledShot
from fusion_core.reporting.charts import (
    ALERT_COLOR,
    MUTED_COLOR,
    TEXT_COLOR,
    WORST_SHOT_COUNT,
    Chart,
    create_confusion_chart,
    create_curve_chart,
    create_line_trace,
    create_rate_chart,
    get_color,
)
from fusion_core.reporting.timelines import (
    Curve,
    Mark,
    Panel,
    Timeline,
    create_curve,
    create_signal_panel,
    describe_input_status,
)

_MAX_SIGNAL_COUNT = 10
_MAX_CAUSE_COUNT = 4
_CALIBRATION_BIN_COUNT = 10
_ERROR_VERDICTS = ("missed", "false_alarm", "late", "premature")
_VERDICTS = (*_ERROR_VERDICTS, "caught", "quiet")


def plot_shot(
    model: DisruptionModel, shot: ResampledShot, verdict: str = "", causal: bool = False
) -> Chart:
    timeline = create_timeline(model, shot, causal=causal)
    title = f"{timeline.title}: {verdict.replace('_', ' ')}" if verdict else timeline.title
    return replace(timeline, title=title).to_chart()


def create_timeline(
    model: DisruptionModel, shot: ResampledShot, *, causal: bool = False
) -> Timeline:
    """Plot the model's output, the contributions that raise it most, and the input signals."""
    predictions = model.predict_with_status(shot, causal, explain=True)
    time = predictions["time"].to_numpy()
    ranked_names = _rank_contributions(predictions)
    colors = {name: get_color(rank) for rank, name in enumerate(ranked_names[:_MAX_CAUSE_COUNT])}
    panels = _create_output_panels(model, predictions)
    if colors:
        curves = [
            create_curve(f"from {name}", time, predictions[f"from_{name}"], color, showlegend=True)
            for name, color in colors.items()
        ]
        panels.append(Panel("largest contributions to the score", curves, relative_height=1.3))
    signal_configs = model.metadata.data_schema.table_schema.signals
    signal_names = [name for name in (*ranked_names, *model.signals) if name in model.signals]
    for name in list(dict.fromkeys(signal_names))[:_MAX_SIGNAL_COUNT]:
        values = shot.values[:, model.signals.index(name)]
        curve = create_curve(name, time, values, colors.get(name, MUTED_COLOR))
        _, unit = get_si_conversion(signal_configs[name].unit)
        panels.append(create_signal_panel(name, unit, curve))
    t_disrupt = shot.outcome.t_disrupt if shot.outcome else None
    marks, alarm_text = describe_alarm(model, predictions, t_disrupt)
    sentences = [
        alarm_text,
        _describe_peak(model, predictions, t_disrupt),
        describe_input_status(predictions),
    ]
    return Timeline(f"Shot {shot.number}", panels, marks, " ".join(filter(None, sentences)))


def _rank_contributions(predictions: pl.DataFrame) -> list[str]:
    """Order the `from_` columns by their value at the alarm, or else at the peak probability."""
    alarm_rows = predictions.filter(alarm=1)
    row = alarm_rows.head(1) if len(alarm_rows) else predictions.top_k(1, by="probability")
    contributions = {
        column.name.removeprefix("from_"): column[0] or 0 for column in row.select("^from_.*$")
    }
    return sorted(contributions, key=lambda name: -contributions[name])


def _create_output_panels(model: DisruptionModel, predictions: pl.DataFrame) -> list[Panel]:
    time = predictions["time"].to_numpy()
    threshold_curve = create_curve(
        "threshold",
        time[[0, -1]],
        [model.metadata.alarm.high] * 2,
        ALERT_COLOR,
        line={"dash": "dot", "width": 1},
        showlegend=True,
    )
    score_curves = [create_curve("score", time, predictions["score"]), threshold_curve]
    unit_axis = {"range": [-0.03, 1.03]}
    panels = [Panel("score", score_curves, relative_height=1.5, axis=unit_axis)]
    # A format 1 model has neither a calibrated probability nor a time to disruption.
    if predictions["time_to_disruption_s"].is_not_null().any():
        title = f"probability of a disruption within {1e3 * model.metadata.study.horizon_s:g} ms"
        curve = create_curve("probability", time, predictions["probability"])
        panels.append(Panel(title, [curve], axis=unit_axis))
        panels.append(_create_time_to_disruption_panel(predictions))
    return panels


def _create_time_to_disruption_panel(predictions: pl.DataFrame) -> Panel:
    def create_time_curve(name: str, column: str, color: str, dash: str) -> Curve:
        values_ms = 1e3 * predictions[column]
        return create_curve(name, predictions["time"], values_ms, color, line={"dash": dash})

    curves = [
        create_time_curve("at least (ms)", "time_to_disruption_low_s", MUTED_COLOR, "dot"),
        create_time_curve("at most (ms)", "time_to_disruption_high_s", MUTED_COLOR, "dot"),
        create_time_curve("time left (ms)", "time_to_disruption_s", TEXT_COLOR, "solid"),
    ]
    title = "time to disruption (ms), 80% interval"
    return Panel(title, curves, relative_height=1.2, axis={"type": "log", "dtick": 1})


def describe_alarm(
    model: DisruptionModel, predictions: pl.DataFrame, t_disrupt: float | None
) -> tuple[list[Mark], str]:
    """Return the vertical lines and the text for a shot's alarm, deadline and disruption."""
    min_warning_s = model.metadata.study.min_warning_s
    marks = []
    text = "No alarm."
    if len(alarm_rows := predictions.filter(alarm=1)):
        t_alarm = alarm_rows["time"][0]
        if t_disrupt is not None and t_alarm >= t_disrupt:
            marks.append(Mark("post-disruption crossing", t_alarm, MUTED_COLOR, "dash"))
            text = "No alarm before the disruption: the score passes the threshold only after it."
        else:
            marks.append(Mark("alarm", t_alarm, ALERT_COLOR, "dash"))
            text = f"Alarm at {t_alarm:.7g} s"
            if t_disrupt is not None:
                text += f", {1e3 * (t_disrupt - t_alarm):.4g} ms before the disruption"
            text += f". Causes: {causes}." if (causes := alarm_rows["causes"][0]) else "."
    if t_disrupt is not None:
        marks.append(Mark("deadline", t_disrupt - min_warning_s, MUTED_COLOR, "dot"))
        marks.append(Mark("disruption", t_disrupt))
        text += f" Disruption at {t_disrupt:.7g} s; deadline {1e3 * min_warning_s:g} ms earlier."
    return marks, text


def _describe_peak(
    model: DisruptionModel, predictions: pl.DataFrame, t_disrupt: float | None
) -> str:
    study = model.metadata.study
    rule = model.metadata.alarm
    deadline = np.inf if t_disrupt is None else t_disrupt - study.min_warning_s
    peak = predictions.filter(pl.col("time") <= deadline + 1e-9).select(pl.max("score")).item()
    period = "" if t_disrupt is None else " up to the deadline"
    peak_text = f"No score{period}" if peak is None else f"Peak score{period} {peak:.3f}"
    return f"{peak_text}; threshold {rule.high:.3f}, hold time {1e3 * rule.hold * study.dt_s:g} ms."


def sort_worst_first(shots: pl.DataFrame) -> pl.DataFrame:
    """Select the shots to plot: the worst of each kind of error in turn, then the closest calls."""
    verdict = pl.col("verdict")
    is_normal = pl.col("t_disrupt").is_null()
    signed_peak = pl.when(is_normal).then(-pl.col("peak_score")).otherwise("peak_score")
    verdict_index = verdict.replace_strict(_VERDICTS, range(len(_VERDICTS)))
    rank_in_verdict = signed_peak.rank("ordinal").over(verdict)
    order = (~verdict.is_in(_ERROR_VERDICTS), rank_in_verdict, verdict_index)
    selected = shots.sort("shot").sort(order, nulls_last=True).head(WORST_SHOT_COUNT)
    return selected.sort(verdict_index, signed_peak, "shot")


def create_study_charts(
    plots: Mapping[str, pl.DataFrame], verdicts: Sequence[str], histograms: FloatArray
) -> list[Chart]:
    """`histograms` count the negative and the positive rows in equal bins of `probability`."""
    traces = {
        name: [create_line_trace("model", *table.to_numpy().T)] for name, table in plots.items()
    }
    traces["warning_time"][0]["line"]["shape"] = "vh"
    roc_note = (
        "A shot's score is its peak up to the deadline. A longer record has more chances to peak, "
        "so random scores (the baseline of `shot_auc`) need not follow the diagonal."
    )
    return [
        create_rate_chart(
            "ROC, by shot",
            "false alarm rate",
            "disruptions caught",
            traces["shot_roc"],
            "equal rates",
            roc_note,
        ),
        create_curve_chart(
            "Warning time",
            "warning of at least (ms)",
            "disruptions warned",
            traces["warning_time"],
            "" if len(plots["warning_time"]) > 1 else "No disruption had an alarm before it.",
            xaxis={"rangemode": "nonnegative"},
            yaxis={"range": [0, 1.02]},
        ),
        _create_verdict_chart(verdicts),
        create_rate_chart(
            "Precision and recall, by row", "recall", "precision", traces["row_precision_recall"]
        ),
        _create_calibration_chart(histograms),
    ]


def _create_verdict_chart(verdicts: Sequence[str]) -> Chart:
    uncaught_count = sum(verdicts.count(verdict) for verdict in ("premature", "late", "missed"))
    counts = [
        [verdicts.count("caught"), uncaught_count],
        [verdicts.count("false_alarm"), verdicts.count("quiet")],
    ]
    return create_confusion_chart(
        ("disruptive", "normal"), ("valid alarm", "none"), np.array(counts, float), "shots"
    )


def _create_calibration_chart(histograms: FloatArray) -> Chart:
    bin_count = histograms.shape[1]
    bin_centers = ((np.arange(bin_count) + 0.5) / bin_count).reshape(_CALIBRATION_BIN_COUNT, -1)
    counts = histograms.reshape(2, _CALIBRATION_BIN_COUNT, -1)
    row_counts = counts.sum((0, 2))
    mean_probabilities = safe_divide((counts * bin_centers).sum((0, 2)), row_counts)
    observed_rates = safe_divide(counts[1].sum(1), row_counts)
    trace = create_line_trace(
        "model", mean_probabilities, observed_rates, mode="lines+markers", connectgaps=True
    )
    return create_rate_chart(
        "Calibration, by row", "probability", "fraction within the horizon", [trace], "calibrated"
    )
