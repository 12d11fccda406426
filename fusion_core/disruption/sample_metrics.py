"""Metrics that count rows, with intervals from resampling whole shots."""

from collections.abc import Sequence

import numpy as np

from fusion_core.arrays import BoolArray, FloatArray, safe_divide
from fusion_core.disruption.alarms import ScoreSeries
from fusion_core.disruption.survival import INTERVAL_COVERAGE
from fusion_core.disruption.targets import Target
from fusion_core.metrics.bootstrap import compute_bootstrap_interval, create_shot_weights
from fusion_core.metrics.curves import compute_histogram_auc, compute_rate_curves
from fusion_core.metrics.estimates import MetricEstimate

_BIN_COUNT = 1000
_MIN_CALIBRATION_PROBABILITY = 0.2


def compute_histogram(scores: FloatArray, is_positive: BoolArray) -> FloatArray:
    """Count the negative and the positive rows in bins of rising score: (2, bins)."""
    bins = np.minimum(scores * _BIN_COUNT, _BIN_COUNT - 1).astype(int)
    counts = np.bincount(is_positive * _BIN_COUNT + bins, minlength=2 * _BIN_COUNT)
    return counts.reshape(2, _BIN_COUNT).astype(float)


def compute_shot_histograms(all_series: Sequence[ScoreSeries], target: Target) -> FloatArray:
    return np.array(
        [
            compute_histogram(s.scores, target.is_positive(s.time_to_disruption_s))
            for s in all_series
        ]
    )


def estimate_row_metrics(histograms: FloatArray) -> dict[str, MetricEstimate]:
    """Return the paper's metrics at a score of 0.5, from `histograms` (repeats, shots, 2, bins).

    The baseline is the better of predicting every row positive and predicting none.
    """
    shot_count = histograms.shape[1]
    weights = create_shot_weights(shot_count)
    repeats = [_compute_row_metrics(np.tensordot(weights, counts, 1)) for counts in histograms]
    constant_histograms = np.zeros((2, 2, _BIN_COUNT))
    constant_histograms[0, :, 0] = constant_histograms[1, :, -1] = histograms[0].sum((0, 2))
    estimates = {}
    for name, baselines in _compute_row_metrics(constant_histograms).items():
        resamples = np.mean([metrics[name] for metrics in repeats], axis=0)
        baseline = baselines.min() if name == "row_fpr" else baselines.max()
        estimates[name] = _estimate_metric(resamples, shot_count, float(baseline))
    return estimates


def count_survival_outcomes(
    outputs: FloatArray, time_to_disruption_s: FloatArray, target: Target
) -> FloatArray:
    """Reduce one shot's rows of `predict_survival` to the sums that its metrics need."""
    probabilities, _, low_s, high_s = outputs.T
    is_likely = probabilities >= _MIN_CALIBRATION_PROBABILITY
    error = (
        probabilities[is_likely].sum() - target.is_positive(time_to_disruption_s[is_likely]).sum()
    )
    is_timed = np.isfinite(time_to_disruption_s) & ~np.isnan(low_s)
    is_covered = (low_s <= time_to_disruption_s) & (time_to_disruption_s <= high_s)
    return np.array([error, is_likely.sum(), is_covered.sum(), is_timed.sum()])


def estimate_survival_metrics(counts: FloatArray) -> dict[str, MetricEstimate]:
    """`counts` has one row of `count_survival_outcomes` per shot."""
    error, likely_count, covered_count, timed_count = (create_shot_weights(len(counts)) @ counts).T
    return {
        "calibration_error": _estimate_metric(
            safe_divide(abs(error), likely_count), int((counts[:, 1] > 0).sum()), 0.0
        ),
        "time_interval_coverage": _estimate_metric(
            safe_divide(covered_count, timed_count),
            int((counts[:, 3] > 0).sum()),
            INTERVAL_COVERAGE,
        ),
    }


def _estimate_metric(resamples: FloatArray, shot_count: int, baseline: float) -> MetricEstimate:
    interval = compute_bootstrap_interval(resamples[1:], shot_count)
    return MetricEstimate.from_interval(resamples[0], interval, shot_count, baseline)


def _compute_row_metrics(counts: FloatArray) -> dict[str, FloatArray]:
    false_positives, true_positives = counts[..., _BIN_COUNT // 2 :].sum(-1).T
    negatives, positives = counts.sum(-1).T
    precisions = np.nan_to_num(compute_rate_curves(counts)["precision"])
    correct_count = true_positives + negatives - false_positives
    return {
        "row_accuracy": safe_divide(correct_count, negatives + positives),
        "row_precision": true_positives / np.maximum(true_positives + false_positives, 1),
        "row_recall": safe_divide(true_positives, positives),
        "row_f1": safe_divide(2 * true_positives, true_positives + false_positives + positives),
        "row_fpr": safe_divide(false_positives, negatives),
        "row_auc": compute_histogram_auc(counts[:, 1], counts[:, 0]),
        "row_average_precision": safe_divide((precisions * counts[:, 1, ::-1]).sum(-1), positives),
    }
