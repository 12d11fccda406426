"""A labeled shot's scored rows, and which of them are positive."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fusion_core.arrays import BoolArray, FloatArray, IntArray
from fusion_core.disruption.config import DisruptionTrainingConfig
from fusion_core.disruption.preprocessing import get_scored_mask
from fusion_core.preprocessing.resampling import ResampledShot, compute_grid_times


@dataclass(frozen=True)
class LabeledShot:
    """The rows with plasma up to the disruption. In a normal shot, their time to it is inf."""

    shot: ResampledShot
    row_indices: IntArray
    time_to_disruption_s: FloatArray
    is_disruptive: bool

    @classmethod
    def from_resampled(cls, shot: ResampledShot, dt_s: float) -> Self:
        t_disrupt = shot.outcome.t_disrupt if shot.outcome else None
        times_s = compute_grid_times(shot.first_step, len(shot.values), dt_s)
        remaining_s = np.round((np.inf if t_disrupt is None else t_disrupt) - times_s, 12)
        row_indices = np.flatnonzero(get_scored_mask(shot) & (remaining_s >= 0))
        return cls(shot, row_indices, remaining_s[row_indices], t_disrupt is not None)

    @property
    def number(self) -> int:
        return self.shot.number or 0

    @property
    def rows(self) -> FloatArray:
        return self.shot.values[self.row_indices]


@dataclass(frozen=True)
class Target:
    """Rows within `horizon_s` are positive. Those from there to `margin_s` are not trained on."""

    horizon_s: float
    margin_s: float

    def is_positive(self, time_to_disruption_s: FloatArray) -> BoolArray:
        return np.isfinite(time_to_disruption_s) & (time_to_disruption_s <= self.horizon_s)

    def is_negative(self, time_to_disruption_s: FloatArray) -> BoolArray:
        return np.isinf(time_to_disruption_s) | (time_to_disruption_s > self.margin_s)


def get_targets(config: DisruptionTrainingConfig) -> tuple[Target, Target]:
    """Return the study's target, and the early one."""
    early_horizon_s = config.early_horizon_s
    return Target(config.horizon_s, early_horizon_s), Target(early_horizon_s, 1.5 * early_horizon_s)
