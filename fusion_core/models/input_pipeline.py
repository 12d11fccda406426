"""The input path of datasets, batch prediction and streams: resample, derive, mask and check."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from fusion_core.arrays import Array, FloatArray
from fusion_core.config.study import ResamplingConfig
from fusion_core.features.derived_signals import (
    DerivedSignalState,
    create_derived_signal_state,
    update_derived_rows,
    update_derived_signals,
)
from fusion_core.models.input_check import CheckState, check_row
from fusion_core.preprocessing.plasma_mask import PlasmaMaskState, update_plasma_mask
from fusion_core.preprocessing.resampling import (
    MAX_JUMP_STEPS,
    Aggregation,
    Resampler,
    ResamplerState,
    advance_resampler,
    begin_resampler_sample,
)

# The most rows that one sample can complete.
MAX_ROWS_PER_SAMPLE = MAX_JUMP_STEPS + 2


class InputState(NamedTuple):
    """`row` holds the latest grid row: signals, derived signals, extra columns."""

    resampler: ResamplerState
    derived: DerivedSignalState
    plasma_mask: PlasmaMaskState
    check: CheckState
    row: FloatArray


class InputPipeline:
    """Turns samples (signals, extra columns) into rows (signals, derived signals, extra columns).

    `extra_names` are columns that a task computes at the native rate, such as labels or features.
    """

    def __init__(
        self,
        config: ResamplingConfig,
        signal_names: Sequence[str],
        aggregations: Mapping[str, Aggregation] = {},
        extra_names: Sequence[str] = (),
    ) -> None:
        self.input_names = (*signal_names, *config.derived_signals)
        self.resampler = Resampler(config, [*signal_names, *extra_names], aggregations)
        self.derived_state = create_derived_signal_state(
            config.derived_signals, signal_names, config.dt_s
        )
        self.column_count = len(self.input_names) + len(extra_names)
        self._derived_positions = [len(signal_names)] * len(config.derived_signals)

    @property
    def first_step(self) -> int:
        return self.resampler.first_step

    def push(self, time_s: FloatArray, samples: FloatArray) -> FloatArray:
        """Consume a block of samples, and return the float32 rows that it completes."""
        rows = self.resampler.push(time_s, samples)
        if self._derived_positions:
            rows = np.ascontiguousarray(np.insert(rows, self._derived_positions, np.nan, axis=1))
            update_derived_rows(self.derived_state, rows)
        return rows


@njit(nogil=True, forceinline=True, _nrt=False)
def begin_sample(state: InputState, time_s: float) -> bool:
    """Announce a sample. Return False, and change nothing, if `time_s` does not rise or jumps."""
    return begin_resampler_sample(state.resampler, time_s)


@njit(nogil=True, forceinline=True, _nrt=False)
def advance_input(state: InputState, sample: Array) -> bool:
    """Write the next row that `sample` completes to `state.row`. Call until it returns False."""
    if not advance_resampler(state.resampler, sample):
        return False
    signal_count = len(state.check.signals)
    derived_count = len(state.row) - len(state.resampler.row)
    for column in range(len(state.resampler.row)):
        offset = 0 if column < signal_count else derived_count
        state.row[column + offset] = state.resampler.row[column]
    if derived_count > 0:
        update_derived_signals(state.derived, state.row)
    is_selected = update_plasma_mask(state.plasma_mask, state.row)
    has_plasma = state.plasma_mask.status[0].has_plasma != 0
    sample_count = state.resampler.clock[0].row_sample_count
    check_row(state.check, state.row, sample_count, has_plasma, is_selected)
    return True


@njit(nogil=True, forceinline=True, _nrt=False)
def get_row_status(state: InputState) -> int:
    return state.check.record[0].status


@njit(nogil=True, forceinline=True, _nrt=False)
def get_row_time(state: InputState) -> float:
    """Return the time of `state.row` in seconds, rounded as `compute_grid_times` rounds."""
    clock = state.resampler.clock[0]
    return np.rint((clock.next_step - 1) * clock.dt_s * 1e12) / 1e12
