"""ROC and precision-recall curves from score histograms."""

import numpy as np

from fusion_core.arrays import FloatArray, safe_divide


def compute_histogram_auc(positive_counts: FloatArray, negative_counts: FloatArray) -> FloatArray:
    """Return the ROC AUC from counts in bins of increasing score, along the last axis."""
    lower_negative_counts = np.cumsum(negative_counts, axis=-1) - negative_counts / 2
    pair_count = positive_counts.sum(-1) * negative_counts.sum(-1)
    return safe_divide((positive_counts * lower_negative_counts).sum(-1), pair_count)


def compute_rate_curves(counts: FloatArray) -> dict[str, FloatArray]:
    """Return rates at decreasing thresholds, from histograms (..., [negative, positive], bins)."""
    false_positives, true_positives = np.moveaxis(np.cumsum(counts[..., ::-1], -1), -2, 0)
    return {
        "fpr": safe_divide(false_positives, false_positives[..., -1:]),
        "recall": safe_divide(true_positives, true_positives[..., -1:]),
        "precision": safe_divide(true_positives, true_positives + false_positives),
    }
