"""The random sample of rows that classifiers are fitted on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fusion_core.arrays import Array, BoolArray, FloatArray, IntArray
from fusion_core.disruption.classifiers.base import TrainingSet
from fusion_core.disruption.config import DisruptionTrainingConfig
from fusion_core.disruption.predictor import PredictorDesign
from fusion_core.disruption.targets import LabeledShot, Target, get_targets
from fusion_core.errors import DataError
from fusion_core.parallel import map_threaded

# Positive rows are oversampled, up to this fraction of `max_rows`.
_POSITIVE_FRACTION = 0.06


@dataclass(frozen=True)
class RowSample:
    """`is_used` and `labels` have one column per target. `positions` index a shot's scored rows."""

    design: PredictorDesign
    features: FloatArray
    shots: IntArray
    positions: IntArray
    is_used: BoolArray
    labels: BoolArray

    @classmethod
    def from_shots(
        cls,
        label: str,
        shots: Sequence[LabeledShot],
        design: PredictorDesign,
        config: DisruptionTrainingConfig,
    ) -> Self:
        targets = get_targets(config)
        rates = [_compute_sampling_rates(shots, target, config.max_rows) for target in targets]

        def draw_rows(shot: LabeledShot) -> tuple[Array, ...]:
            remaining_s = shot.time_to_disruption_s
            uniform = np.random.default_rng([config.seed, abs(shot.number)]).random(
                len(remaining_s)
            )
            labels = np.transpose([target.is_positive(remaining_s) for target in targets])
            is_negative = np.transpose([target.is_negative(remaining_s) for target in targets])
            negative_rates, positive_rates = np.transpose(rates)
            is_used = uniform[:, None] < is_negative * negative_rates + labels * positive_rates
            positions = np.flatnonzero(is_used[:, 0] | is_used[:, 1])
            features = design.extract_rows(shot.rows, positions)
            numbers = np.full(len(positions), shot.number)
            return features, numbers, positions, is_used[positions], labels[positions]

        columns = zip(*map_threaded(draw_rows, shots, label), strict=True)
        return cls(design, *map(np.concatenate, columns))

    def select_shots(self, shots: Collection[int]) -> TrainingSet:
        return self.select_rows(np.isin(self.shots, list(shots)))

    def select_rows(self, row_mask: BoolArray) -> TrainingSet:
        return replace(self._select_target(row_mask, 0), early=self._select_target(row_mask, 1))

    def _select_target(self, row_mask: BoolArray, target_index: int) -> TrainingSet:
        row_mask = row_mask & self.is_used[:, target_index]
        labels = self.labels[row_mask, target_index]
        if min(labels.sum(), (~labels).sum()) < 2:
            raise DataError(
                f"one class only: {labels.sum()} training rows are within the horizon of a "
                f"disruption, and {(~labels).sum()} are not. Check horizon_ms, min_current_a and "
                "the disruption times, or add shots."
            )
        extractor = self.design.extractor
        return TrainingSet(
            self.features[row_mask],
            labels,
            self.shots[row_mask],
            extractor.feature_names,
            extractor.channels,
            self.design.lags,
        )


def _compute_sampling_rates(
    shots: Sequence[LabeledShot], target: Target, max_row_count: int
) -> tuple[float, float]:
    """Return the fractions of the negative and of the positive rows to sample."""
    negative_count = sum(int(target.is_negative(s.time_to_disruption_s).sum()) for s in shots)
    positive_count = sum(int(target.is_positive(s.time_to_disruption_s).sum()) for s in shots)
    rate = max_row_count / max(negative_count + positive_count, 1)
    return rate, max(rate, _POSITIVE_FRACTION * max_row_count / max(positive_count, 1))
