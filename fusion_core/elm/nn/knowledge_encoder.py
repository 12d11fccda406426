"""From unscaled rows to a network's inputs, for NumPy arrays and torch tensors alike.

Knowledge construction, training, batch prediction, streams and the ONNX graph all run this code.
`xp` is the array namespace, `numpy` or `torch`; this module imports neither.
"""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, NamedTuple, Self

type ArrayOrTensor = Any
# Maps query keys (B, key_width) to the indices (B, R) of their nearest cases, padded with -1.
type NeighborSearch = Callable[[ArrayOrTensor], ArrayOrTensor]

_MAX_SCALED_SIGNAL = 4.0
# The root-mean-square mismatch, on the [-1, 1] scale, at which an activation falls to 1/e.
_PROTOTYPE_TOLERANCE = 0.7
_MIN_STANDARD_DEVIATION = 0.02
_MAX_SQUARED_DISTANCE = 10.0


class ScaledRows(NamedTuple):
    """Missing values are 0. The leading axes are those of the input."""

    signals: ArrayOrTensor  # (..., C)
    evidence: ArrayOrTensor  # (..., E), in [-1, 1]
    availability: ArrayOrTensor  # (..., E), 1 where `evidence` is not missing


class WindowSummary(NamedTuple):
    mean_evidence: ArrayOrTensor  # (B, E), over the available samples
    coverage: ArrayOrTensor  # (B, E), the fraction of samples at which each score is available
    keys: ArrayOrTensor  # (B, E + 2 C), for retrieval


class KnowledgeFeatures(NamedTuple):
    """The knowledge features of each window."""

    evidence: ArrayOrTensor  # (B, T, E)
    mean_evidence: ArrayOrTensor  # (B, E)
    coverage: ArrayOrTensor  # (B, E)
    prototype_activations: ArrayOrTensor  # (B, Q)
    case_indices: ArrayOrTensor  # (B, R), padded with -1
    case_similarities: ArrayOrTensor  # (B, R), padded with 0


class Scaler(NamedTuple):
    """A float64 center and factor for each of the C + E columns. A constant column has factor 0."""

    centers: ArrayOrTensor
    factors: ArrayOrTensor
    channel_count: int

    def scale_rows(self, xp: ModuleType, rows: ArrayOrTensor) -> ScaledRows:
        """Scale (..., C + E). Evidence with a factor of 0 counts as missing."""
        scaled = xp.asarray((rows - self.centers) * self.factors, dtype=xp.float32)
        is_missing = xp.isnan(scaled)
        scaled = xp.where(is_missing, 0, scaled)
        is_present = 1 - xp.asarray(is_missing[..., self.channel_count :], dtype=xp.float32)
        return ScaledRows(
            scaled[..., : self.channel_count].clip(-_MAX_SCALED_SIGNAL, _MAX_SCALED_SIGNAL),
            scaled[..., self.channel_count :].clip(-1, 1),
            is_present * (self.factors[self.channel_count :] > 0),
        )


def summarize_windows(xp: ModuleType, windows: ScaledRows) -> WindowSummary:
    """Reduce (B, T, ...) over time. The three parts of a key have about equal norms."""
    coverage = windows.availability.mean(1)
    mean_evidence = windows.evidence.mean(1) / coverage.clip(min=1e-9)
    means = windows.signals.mean(1)
    deviations = xp.sqrt(xp.square(windows.signals - means[:, None]).mean(1))
    key_parts = (2 * mean_evidence, means, xp.log(deviations + _MIN_STANDARD_DEVIATION))
    keys = xp.concat([part / part.shape[1] ** 0.5 for part in key_parts], 1)
    return WindowSummary(mean_evidence, coverage, keys)


def compute_activations(
    xp: ModuleType, summary: WindowSummary, patterns: ArrayOrTensor
) -> ArrayOrTensor:
    """Match windows with `patterns` (Q, E; NaN is ignored) over the available evidence, else 0."""
    is_ignored = xp.isnan(patterns)
    weights = xp.where(is_ignored, 0, summary.coverage[:, None])
    differences = summary.mean_evidence[:, None] - xp.where(is_ignored, 0, patterns)
    total_weights = weights.sum(2)
    mismatch = (weights * xp.square(differences)).sum(2) / total_weights.clip(min=1e-6)
    return xp.exp(-mismatch / _PROTOTYPE_TOLERANCE**2) * (total_weights > 0)


@dataclass(frozen=True)
class KnowledgeEncoder:
    """The arrays of a knowledge base that turn windows into `KnowledgeFeatures`."""

    scaler: Scaler
    patterns: ArrayOrTensor
    case_keys: ArrayOrTensor
    case_shots: ArrayOrTensor

    def convert_arrays(self, convert: Callable[[Any], Any]) -> Self:
        """Return a copy with `convert` applied to each array, as to move it to a device."""
        centers, factors, channel_count = self.scaler
        return type(self)(
            Scaler(convert(centers), convert(factors), channel_count),
            convert(self.patterns),
            convert(self.case_keys),
            convert(self.case_shots),
        )

    def compute_features(
        self,
        xp: ModuleType,
        evidence: ArrayOrTensor,
        summary: WindowSummary,
        find_neighbors: NeighborSearch,
    ) -> KnowledgeFeatures:
        """Return the features of the summarized windows, with `evidence` passed through."""
        case_indices = find_neighbors(summary.keys)
        squared_distances = xp.square(self.case_keys[case_indices] - summary.keys[:, None]).sum(2)
        similarities = xp.exp(-squared_distances.clip(max=_MAX_SQUARED_DISTANCE))
        return KnowledgeFeatures(
            evidence,
            summary.mean_evidence,
            summary.coverage,
            compute_activations(xp, summary, self.patterns),
            case_indices,
            similarities * (case_indices >= 0),
        )
