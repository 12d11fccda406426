"""Score a disruption model out of fold and on the test shots."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from fusion_core.arrays import FloatArray
from fusion_core.datasets.dataset import Dataset
from fusion_core.datasets.splits import TEST, VALIDATION
from fusion_core.disruption.alarms import WarningTimeWindow
from fusion_core.disruption.model import DisruptionModel
from fusion_core.disruption.plots import create_study_charts, plot_shot, sort_worst_first
from fusion_core.disruption.sample_metrics import (
    compute_histogram,
    compute_shot_histograms,
    count_survival_outcomes,
    estimate_row_metrics,
    estimate_survival_metrics,
)
from fusion_core.disruption.shot_metrics import compute_shot_roc
from fusion_core.disruption.shot_results import HEADLINE_METRICS, ShotResult, estimate_shot_metrics
from fusion_core.disruption.targets import Target, get_targets
from fusion_core.errors import DataError
from fusion_core.metrics.curves import compute_rate_curves
from fusion_core.metrics.estimates import MetricEstimate, MetricsBySplit, get_data_kind
from fusion_core.parallel import map_threaded
from fusion_core.progress import log
from fusion_core.reporting.charts import StudyCharts
from fusion_core.tasks.evaluation import DEVELOPMENT, EvaluationResult

_BASELINES = (
    "rankings: random scores on the same records; alarms: one at every shot's first sample; "
    "rows: the better of calling all positive and calling none; calibration and time interval: "
    "their ideal values"
)


def evaluate_model(study_name: str, model: DisruptionModel, dataset: Dataset) -> EvaluationResult:
    """The plots and the table show the test shots or, without any, the development shots."""
    config = model.metadata.study
    window = WarningTimeWindow(config.min_warning_s, config.max_warning_s)
    target = get_targets(config)[0]
    development = score_shots(
        f"{study_name}: development", model, dataset, model.metadata.fold_indices
    )
    test = score_shots(f"{study_name}: test", model, dataset, dataset.list_shots(TEST))
    split_by_shot = dataset.split_assignment.split_by_shot
    validation = [r for r in development if split_by_shot.get(r.shot.number) == VALIDATION]
    if not (shown := test or development):
        raise DataError(f"the model of {study_name} refuses all held-out shots.")
    splits = {DEVELOPMENT: development, VALIDATION: validation, TEST: test}
    data = get_data_kind(dataset.data_schema.simulated)
    metrics = MetricsBySplit(
        data=data,
        baselines=_BASELINES,
        splits={name: estimate_metrics(r, window, target) for name, r in splits.items() if r},
    )
    table = _create_shot_table(shown, window)
    plots = _create_plots(shown, window, target, "test" if test else "out-of-fold")
    histogram = sum(
        compute_histogram(
            r.predict_survival()[:, 0], target.is_positive(r.series.time_to_disruption_s)
        )
        for r in shown
    )
    results = {result.shot.number: result for result in shown}
    charts = StudyCharts(
        data=data,
        charts=tuple(create_study_charts(plots, table["verdict"].to_list(), np.array(histogram))),
        shots=tuple(
            plot_shot(results[number].model, results[number].shot.shot, verdict)
            for number, verdict in sort_worst_first(table)["shot", "verdict"].rows()
        ),
    )
    return EvaluationResult(metrics, HEADLINE_METRICS, plots, {"shots": table}, charts)


def score_shots(
    label: str, model: DisruptionModel, dataset: Dataset, shots: Iterable[int]
) -> list[ShotResult]:
    """Score each shot with a model that was not fitted on it. Omit those that `predict` refuses."""

    def score_shot(number: int) -> ShotResult | None:
        if (held_out_model := model.select_held_out_model(number)) is None:
            return None
        try:
            return ShotResult.from_resampled(held_out_model, dataset[number])
        except DataError as error:
            log.warning(f"{label} shot {number} is not scored: {error}.")
            return None

    return list(
        filter(None, map_threaded(score_shot, dataset.exclude_adopted(shots), f"{label} shots"))
    )


def estimate_metrics(
    results: Sequence[ShotResult], window: WarningTimeWindow, target: Target
) -> dict[str, MetricEstimate]:
    histograms = compute_shot_histograms([result.series for result in results], target)
    survival_counts = [
        count_survival_outcomes(r.predict_survival(), r.series.time_to_disruption_s, target)
        for r in results
    ]
    return (
        estimate_shot_metrics(results, window)
        | estimate_row_metrics(histograms[None])
        | estimate_survival_metrics(np.array(survival_counts))
    )


def compute_warning_curve(warning_times_s: Sequence[float | None]) -> tuple[FloatArray, FloatArray]:
    """Return times in ms, and the fraction of the disruptions with at least that much warning."""
    alarm_times_s = np.sort([time_s for time_s in warning_times_s if time_s is not None])
    times_s = np.unique(np.r_[0, alarm_times_s])
    warned_counts = len(alarm_times_s) - np.searchsorted(alarm_times_s, times_s)
    return 1e3 * times_s, warned_counts / max(len(warning_times_s), 1)


def _create_shot_table(results: Sequence[ShotResult], window: WarningTimeWindow) -> pl.DataFrame:
    def describe_result(result: ShotResult) -> dict[str, object]:
        shot = result.shot
        row: dict[str, object] = {
            "shot": shot.number,
            "verdict": result.classify_outcome(window),
            "peak_score": max(result.series.get_peak_score(window.min_warning_s), 0.0),
            "t_disrupt": shot.shot.outcome.t_disrupt if shot.shot.outcome else None,
        }
        if (index := result.alarm_index) is not None:
            step = shot.shot.first_step + shot.row_indices[index]
            row["t_alarm"] = step * result.model.metadata.study.dt_s
            row["warning_ms"] = (
                1e3 * shot.time_to_disruption_s[index] if shot.is_disruptive else None
            )
            row["causes"] = result.model.find_causes(shot.rows[: index + 1])
        return row

    numbers = dict.fromkeys(["peak_score", "t_disrupt", "t_alarm", "warning_ms"], float)
    schema = {"shot": int, "verdict": str, **numbers, "causes": str}
    return pl.DataFrame(list(map(describe_result, results)), schema)


def _create_plots(
    results: Sequence[ShotResult], window: WarningTimeWindow, target: Target, label: str
) -> dict[str, pl.DataFrame]:
    all_series = [result.series for result in results]
    peaks = np.array([series.get_peak_score(window.min_warning_s) for series in all_series])
    is_disruptive = np.array([series.is_disruptive for series in all_series])
    false_rates, true_rates = compute_shot_roc(peaks, is_disruptive, np.ones(len(peaks)))
    curves = compute_rate_curves(compute_shot_histograms(all_series, target).sum(0))
    times_ms, fractions = compute_warning_curve(
        [r.warning_s for r in results if r.shot.is_disruptive]
    )
    plots = {
        "shot_roc": {"false alarm rate": false_rates, f"{label} disruptions caught": true_rates},
        "row_roc": {"false positive rate": curves["fpr"], f"{label} row recall": curves["recall"]},
        "row_precision_recall": {
            "recall": curves["recall"],
            f"{label} row precision": curves["precision"],
        },
        "warning_time": {"warning in ms": times_ms, f"{label} disruptions warned": fractions},
    }
    return {
        name: pl.DataFrame(columns).drop_nans().unique(maintain_order=True)
        for name, columns in plots.items()
    }
