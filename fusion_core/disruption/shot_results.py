"""A model's result on one labeled shot, and the shot metrics of many."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from fusion_core.arrays import FloatArray, safe_divide
from fusion_core.disruption.alarms import AlarmOutcome, ScoreSeries, WarningTimeWindow
from fusion_core.disruption.config import DisruptionTrainingConfig
from fusion_core.disruption.model import DisruptionModel
from fusion_core.disruption.output_kernels import predict_survival_block
from fusion_core.disruption.shot_metrics import (
    compute_f_score,
    estimate_alarm_metrics,
    estimate_ranking_metrics,
    resample_ranking_metrics,
)
from fusion_core.disruption.targets import LabeledShot
from fusion_core.metrics.bootstrap import BootstrapMetrics, create_shot_weights
from fusion_core.metrics.estimates import MetricEstimate
from fusion_core.models.input_check import STATUS_FIRST_INVALID
from fusion_core.preprocessing.resampling import ResampledShot, add_sample_counts
from fusion_core.shots.shot import Shot

HEADLINE_METRICS = ("shot_auc", "caught", "false_alarm")


@dataclass(frozen=True)
class ShotResult:
    """`series` has the rows with valid input. `alarm_index` indexes the shot's scored rows."""

    model: DisruptionModel
    shot: LabeledShot
    series: ScoreSeries
    alarm_index: int | None

    @classmethod
    def from_resampled(cls, model: DisruptionModel, resampled: ResampledShot) -> Self:
        """Raise `DataError` if `model.predict` refuses the shot."""
        statuses = model.check_shot(resampled)
        shot = LabeledShot.from_resampled(resampled, model.metadata.study.dt_s)
        scores = model.predictor.compute_score_series(shot).scores
        is_valid = statuses[shot.row_indices] < STATUS_FIRST_INVALID
        series = ScoreSeries(
            scores[is_valid], shot.time_to_disruption_s[is_valid], shot.is_disruptive
        )
        return cls(model, shot, series, model.metadata.alarm.find_first_alarm(scores))

    @property
    def warning_s(self) -> float | None:
        """The time from the alarm to the disruption: inf for a false alarm, None without alarm."""
        index = self.alarm_index
        return None if index is None else float(self.shot.time_to_disruption_s[index])

    def classify_outcome(self, window: WarningTimeWindow) -> AlarmOutcome:
        return window.classify_outcome(self.shot.is_disruptive, self.warning_s)

    def predict_survival(self) -> FloatArray:
        """Return the probability and the three times for each row of `series`."""
        scores = self.series.scores
        alarm_index = len(scores) if self.alarm_index is None else self.alarm_index
        return predict_survival_block(self.model.survival_table, scores, alarm_index)


def estimate_shot_metrics(
    results: Sequence[ShotResult], window: WarningTimeWindow
) -> dict[str, MetricEstimate]:
    """The baseline of the alarm metrics is an alarm at every shot's first row."""
    baseline_outcomes = [
        window.classify_outcome(
            r.shot.is_disruptive, float(r.shot.time_to_disruption_s.max(initial=0))
        )
        for r in results
    ]
    outcomes = [result.classify_outcome(window) for result in results]
    rankings = estimate_ranking_metrics([[r.series for r in results]], window.min_warning_s)
    return rankings | estimate_alarm_metrics(outcomes, baseline_outcomes)


def compute_metrics(
    assignments: Iterable[tuple[DisruptionModel, Shot]], config: DisruptionTrainingConfig
) -> BootstrapMetrics:
    """The warning times are those of `config`, so that two models are held to the same ones."""
    results = [
        ShotResult.from_resampled(
            model, add_sample_counts(model.resample_shot(shot), model.metadata.study, shot.time)
        )
        for model, shot in assignments
    ]
    window = WarningTimeWindow(config.min_warning_s, config.max_warning_s)
    is_disruptive = np.array([result.shot.is_disruptive for result in results])
    outcomes = np.array([result.classify_outcome(window) for result in results])
    weights = create_shot_weights(len(results))
    caught_counts = weights @ (outcomes == "caught")
    false_alarm_counts = weights @ (outcomes == "false_alarm")
    disruptive_counts = weights @ is_disruptive
    auc, tpr = resample_ranking_metrics([[r.series for r in results]], config.min_warning_s)
    resamples = {
        "shot_auc": auc,
        "tpr_at_5pc_fpr": tpr,
        "caught": safe_divide(caught_counts, disruptive_counts),
        "false_alarm": safe_divide(false_alarm_counts, weights @ ~is_disruptive),
        "shot_f1": compute_f_score(caught_counts, false_alarm_counts, disruptive_counts, 1),
        "shot_f2": compute_f_score(caught_counts, false_alarm_counts, disruptive_counts, 2),
    }
    min_class_count = int(min(is_disruptive.sum(), (~is_disruptive).sum()))
    estimates = estimate_shot_metrics(results, window)
    return BootstrapMetrics(estimates, resamples, HEADLINE_METRICS, min_class_count)
