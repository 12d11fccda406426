"""Precision and recall of detected ELM times."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusion_core.arrays import FloatArray, safe_divide
from fusion_core.metrics.bootstrap import compute_bootstrap_interval, create_shot_weights
from fusion_core.metrics.estimates import MetricEstimate

# 1 ms, with a margin for the rounding of float32 times.
MATCH_TOLERANCE_S = 1e-3 + 1e-6


class EventCounts(NamedTuple):
    matched_count: int
    predicted_count: int
    labeled_count: int


def count_event_matches(predicted_times: FloatArray, labeled_times: FloatArray) -> EventCounts:
    """Count a maximum one-to-one matching of the times that are within 1 ms of each other."""
    predicted_times = np.sort(predicted_times)
    matched_count = 0
    next_index = 0
    for time in np.sort(labeled_times):
        first_index = int(np.searchsorted(predicted_times, time - MATCH_TOLERANCE_S))
        next_index = max(next_index, first_index)
        is_available = next_index < len(predicted_times)
        if is_available and predicted_times[next_index] <= time + MATCH_TOLERANCE_S:
            matched_count += 1
            next_index += 1
    return EventCounts(matched_count, len(predicted_times), len(labeled_times))


def estimate_event_metrics(
    counts_by_shot: Sequence[EventCounts], baseline_counts_by_shot: Sequence[EventCounts]
) -> dict[str, MetricEstimate]:
    """Return the pooled `elm_precision`, `elm_recall` and `elm_f1`, with intervals over shots."""
    shot_count = len(counts_by_shot)
    weights = create_shot_weights(shot_count)
    baselines = _compute_metrics(np.array(baseline_counts_by_shot, float).sum(0))
    return {
        name: MetricEstimate.from_interval(
            values[0],
            compute_bootstrap_interval(values[1:], shot_count),
            shot_count,
            float(baselines[name]),
        )
        for name, values in _compute_metrics(weights @ np.array(counts_by_shot)).items()
    }


def _compute_metrics(counts: FloatArray) -> dict[str, FloatArray]:
    matched, predicted, labeled = counts.T
    return {
        "elm_precision": safe_divide(matched, predicted),
        "elm_recall": safe_divide(matched, labeled),
        "elm_f1": safe_divide(2 * matched, predicted + labeled),
    }
