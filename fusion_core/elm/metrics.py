"""Scores of predicted states: per sample, and per transition."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from fusion_core.arrays import FloatArray, IntArray, safe_divide
from fusion_core.elm.labels import find_transitions
from fusion_core.metrics.bootstrap import create_shot_weights
from fusion_core.metrics.estimates import MetricEstimate
from fusion_core.metrics.multiclass import ClassificationCounts, estimate_metric


@dataclass(frozen=True)
class StateCounts:
    """Additive counts with a row per shot.

    The columns of `transitions` are the predicted, labeled and matched transitions, and the sum
    of the matched ones' timing errors in ms.
    """

    samples: ClassificationCounts
    transitions: FloatArray

    @classmethod
    def from_predictions(cls, labels: IntArray, probabilities: FloatArray, dt_ms: float) -> Self:
        states = np.where(labels >= 0, probabilities.argmax(1), -1)
        offsets = match_transitions(labels, states)
        counts = [len(find_transitions(states)), len(find_transitions(labels)), len(offsets)]
        return cls(
            ClassificationCounts.from_predictions(labels, probabilities),
            np.array([[*counts, np.abs(offsets).sum() * dt_ms]]),
        )

    @classmethod
    def from_shot_counts(cls, shots: Iterable[Self]) -> Self:
        shots = list(shots)
        return cls(
            ClassificationCounts.from_shot_counts(shot.samples for shot in shots),
            np.concatenate([shot.transitions for shot in shots]),
        )

    def __len__(self) -> int:
        return len(self.transitions)

    def compute_metrics(self) -> dict[str, FloatArray]:
        """Return each metric for each shot."""
        predicted, labeled, matched, error_sum_ms = self.transitions.T
        return self.samples.compute_metrics() | {
            "transition_ratio": safe_divide(predicted, labeled),
            "transition_recall": safe_divide(matched, labeled),
            "transition_timing_error_ms": safe_divide(error_sum_ms, matched),
        }

    def compute_resampled_metrics(self) -> dict[str, FloatArray]:
        """Return each metric over all shots, followed by its bootstrap resamples."""
        weights = create_shot_weights(len(self))
        totals = type(self)(self.samples.with_resamples(), weights @ self.transitions)
        return totals.compute_metrics()

    def compute_total_metrics(self) -> dict[str, float]:
        totals = type(self)(self.samples.sum_shots(), self.transitions.sum(0, keepdims=True))
        return {name: float(values[0]) for name, values in totals.compute_metrics().items()}


def match_transitions(labels: IntArray, states: IntArray) -> IntArray:
    """Return the offset in rows of each labeled transition that has a predicted counterpart.

    That is the nearest predicted entry into the same class between the adjacent labeled
    transitions.
    """
    labeled_rows = find_transitions(labels)
    predicted_rows = find_transitions(states)
    bounds = np.r_[0, labeled_rows, len(labels)]
    starts = np.searchsorted(predicted_rows, bounds[:-2], side="right")
    ends = np.searchsorted(predicted_rows, bounds[2:])
    offsets = []
    for row, start, end in zip(labeled_rows, starts, ends, strict=True):
        candidates = predicted_rows[start:end]
        if len(candidates := candidates[states[candidates] == labels[row]]):
            offsets.append(candidates[np.abs(candidates - row).argmin()] - row)
    return np.array(offsets, int)


def count_prior_baseline(labels: IntArray, class_counts: Iterable[int]) -> StateCounts:
    """Count the trivial predictor, which gives every row the training shots' class fractions."""
    counts = np.fromiter(class_counts, float)
    probabilities = np.broadcast_to(counts / counts.sum(), (len(labels), len(counts)))
    return StateCounts.from_predictions(labels, probabilities, dt_ms=0)


def estimate_state_metrics(
    counts: StateCounts, baseline: StateCounts, reference: StateCounts | None = None
) -> dict[str, MetricEstimate]:
    baseline_values = baseline.compute_total_metrics()
    reference_values = reference.compute_total_metrics() if reference else {}
    return {
        name: estimate_metric(values, len(counts), baseline_values[name]).add_reference(
            reference_values.get(name)
        )
        for name, values in counts.compute_resampled_metrics().items()
    }
