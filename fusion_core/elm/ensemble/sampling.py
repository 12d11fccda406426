"""Sample a bounded number of training sequences, however many shots there are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.datasets.dataset import Dataset
from fusion_core.elm.ensemble.features import FeatureSpec, compute_raw_features
from fusion_core.elm.ensemble.preprocessing import RowLayout
from fusion_core.elm.labels import get_labels
from fusion_core.parallel import map_threaded
from fusion_core.shots.shot import UNLABELED

SEQUENCE_LENGTH = 64
_MAX_FEATURE_VALUE_COUNT = 80_000_000
_MAX_SEQUENCES_PER_ROW = 6


@dataclass(frozen=True)
class SequenceSet:
    """`features` are raw, of shape (sequences, steps, 2 directions, features)."""

    features: FloatArray
    labels: IntArray
    shot_numbers: IntArray

    def find_sequences(self, shots: Sequence[int]) -> IntArray:
        return np.flatnonzero(np.isin(self.shot_numbers, shots))


@dataclass(frozen=True)
class SequenceSampler:
    """A row of class `k` is the center of a sequence in proportion to `class_weights[k]`."""

    dataset: Dataset
    layout: RowLayout
    spec: FeatureSpec
    stride: int
    class_weights: FloatArray

    def sample_sequences(
        self, class_counts: dict[int, IntArray], seed: int, progress_label: str
    ) -> SequenceSet:
        """`class_counts` has each shot's number of rows per class."""
        feature_count = self.spec.normalization.shape[1]
        counts = np.array(list(class_counts.values()))
        sequence_count = min(
            _MAX_FEATURE_VALUE_COUNT // (2 * feature_count * SEQUENCE_LENGTH),
            _MAX_SEQUENCES_PER_ROW * counts.sum() // SEQUENCE_LENGTH + len(counts),
        )
        rng = np.random.default_rng(seed)
        shot_indices = _sample_systematically(counts @ self.class_weights, sequence_count, rng)
        shot_numbers = np.array(list(class_counts))[shot_indices]
        sequences = SequenceSet(
            np.empty((sequence_count, SEQUENCE_LENGTH, 2, feature_count), np.float32),
            np.empty((sequence_count, SEQUENCE_LENGTH), np.int64),
            shot_numbers,
        )
        shots = np.unique(shot_numbers).tolist()
        map_threaded(lambda shot: self._fill_shot(sequences, shot, seed), shots, progress_label)
        return sequences

    def _fill_shot(self, sequences: SequenceSet, shot_number: int, seed: int) -> None:
        shot = self.dataset[shot_number]
        labels = get_labels(shot)
        indices = sequences.find_sequences([shot_number])
        rng = np.random.default_rng([seed, abs(shot_number)])
        weights = np.where(labels >= 0, self.class_weights[labels], 0)
        span = SEQUENCE_LENGTH * self.stride
        starts = _sample_systematically(weights, len(indices), rng) - span // 2
        starts = np.maximum(np.minimum(starts, len(labels) - span), 0)
        starts += rng.integers(self.stride, size=len(starts))
        rows = starts[:, None] + self.stride * np.arange(SEQUENCE_LENGTH)
        is_inside = rows < len(labels)
        rows = np.minimum(rows, len(labels) - 1)
        inputs = self.layout.select_feature_inputs(shot.values)
        sequences.labels[indices] = np.where(is_inside, labels[rows], UNLABELED)
        sequences.features[indices, :, 0] = compute_raw_features(self.spec, inputs)[rows]
        reversed_features = compute_raw_features(self.spec, inputs, reverse=True)
        sequences.features[indices, :, 1] = reversed_features[len(labels) - 1 - rows]


def _sample_systematically(weights: FloatArray, count: int, rng: np.random.Generator) -> IntArray:
    """Return `count` indices at equal intervals of the cumulative `weights`."""
    cumulative = np.cumsum(weights, dtype=float)
    positions = (np.arange(count) + rng.random()) / count * cumulative[-1]
    return np.searchsorted(cumulative, positions, side="right")
