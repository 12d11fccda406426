"""Choose the weights of `model: auto`'s components by their out-of-fold shot AUC."""

from collections.abc import Sequence

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.disruption.alarms import ScoreSeries
from fusion_core.disruption.config import DisruptionTrainingConfig
from fusion_core.disruption.shot_metrics import compute_ranking_metrics
from fusion_core.disruption.targets import LabeledShot
from fusion_core.metrics.bootstrap import create_shot_weights

COMPONENT_NAMES = ("trees", "early_trees", "extra_trees", "network")
# With fewer shots of a class, a bootstrap interval is too narrow to be trusted.
_MIN_CLASS_SHOT_COUNT = 10
_CONFIDENCE = 0.9


def select_blend_weights(
    shots: Sequence[LabeledShot],
    component_outputs: Sequence[FloatArray],
    default_weights: FloatArray,
    config: DisruptionTrainingConfig,
) -> FloatArray:
    """Return the best weights among those that beat the default with 90% confidence.

    The candidates are each component alone, and its mean with the default. The criterion is the
    mean shot AUC at `min_warning_ms`, at `horizon_ms`, and at their geometric mean. With a few
    dozen disruptions, the highest point estimate would mostly select noise.
    """
    is_disruptive = np.array([shot.is_disruptive for shot in shots])
    if min(is_disruptive.sum(), (~is_disruptive).sum()) < _MIN_CLASS_SHOT_COUNT:
        return default_weights
    shortest_s = config.min_warning_s
    longest_s = max(config.horizon_s, shortest_s) if config.target == "horizon" else shortest_s
    warning_times_s = (shortest_s, (shortest_s * longest_s) ** 0.5, longest_s)
    shot_weights = create_shot_weights(len(shots))

    def compute_criterion(weights: FloatArray) -> FloatArray:
        all_series = create_blended_series(shots, component_outputs, weights)
        peaks = [[s.get_peak_score(warning_s) for s in all_series] for warning_s in warning_times_s]
        aucs = [compute_ranking_metrics(p, is_disruptive, shot_weights)[0] for p in np.array(peaks)]
        return np.mean(aucs, axis=0)

    default_criterion = compute_criterion(default_weights)
    best_weights = default_weights
    best_gain = 0.0
    single_weights = np.eye(len(default_weights))
    for weights in (*(single_weights + default_weights) / 2, *single_weights):
        gains = compute_criterion(weights) - default_criterion
        if gains[0] > best_gain and np.nanquantile(gains[1:], 1 - _CONFIDENCE) > 0:
            best_weights = weights
            best_gain = gains[0]
    return best_weights


def create_blended_series(
    shots: Sequence[LabeledShot], component_outputs: Sequence[FloatArray], weights: FloatArray
) -> list[ScoreSeries]:
    return [
        ScoreSeries((outputs @ weights).clip(0, 1), shot.time_to_disruption_s, shot.is_disruptive)
        for shot, outputs in zip(shots, component_outputs, strict=True)
    ]
