"""Causal resampling: the value at a grid time depends on no later sample.

Grid times are integer multiples of the step, so they depend neither on where a record ends nor on
how it is sampled later. Whole shots and streams run the same single-sample kernels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

import numpy as np
from numba import njit

from fusion_core.arrays import Array, FloatArray, IntArray
from fusion_core.config.study import ResamplingConfig
from fusion_core.errors import DataError
from fusion_core.shots.shot import Outcome

Aggregation = Literal["last", "mean", "peak"]

MAX_ROW_COUNT = 5_000_000
MAX_JUMP_STEPS = 10_000
INVALID_TIME_MESSAGE = (
    f"sample times must be finite and must increase by at most {MAX_JUMP_STEPS:,} grid steps "
    "at a time. Check the time column and its unit"
)
_LAST = 0
_MEAN = 1
_FLOAT32_EPSILON = float(np.finfo(np.float32).eps)
_UNSIGNED_SIGNALS = ("ip", "ip_prog", "bt", "q95")
_CLOCK_DTYPE = np.dtype(
    [
        ("dt_s", "f8"),
        ("min_gap_steps", "i8"),
        ("max_gap_steps", "i8"),
        ("current_column", "i8"),
        ("current_sign", "f8"),
        ("time_s", "f8"),
        ("first_step", "i8"),
        ("next_step", "i8"),
        ("sample_step", "i8"),
        ("reached_step", "i8"),
        ("is_sample_pending", "i8"),
        ("pending_sample_count", "i8"),
        ("row_sample_count", "i8"),
    ],
    align=True,
)
_CHANNEL_DTYPE = np.dtype(
    [
        ("aggregation", "i8"),
        ("is_unsigned", "i8"),
        ("follows_current_sign", "i8"),
        ("is_ignored", "i8"),
        ("hold_steps", "i8"),
        ("accumulator", "f8"),
        ("sample_count", "i8"),
        ("value", "f8"),
        ("output", "f4"),
        ("age_steps", "i8"),
        ("interval_steps", "i8"),
    ],
    align=True,
)


@dataclass(frozen=True)
class ResampledShot:
    """A shot on the grid: row `i` of `values` is at time `(first_step + i) * dt_s`.

    The columns are the device's signals, the derived signals, and then the task's own.
    `sample_counts` is the number of native samples in each row, for the clock check.
    """

    number: int | None
    first_step: int
    values: FloatArray
    outcome: Outcome | None = None
    sample_counts: IntArray | None = None


class ResamplerState(NamedTuple):
    clock: Array
    channels: Array
    row: FloatArray


class Resampler:
    """Resamples signals, with the signs that they have when current and field are positive.

    A row aggregates the samples since the previous row. The result is carried over short gaps.
    """

    def __init__(
        self,
        config: ResamplingConfig,
        signal_names: Sequence[str],
        aggregations: Mapping[str, Aggregation] = {},
    ) -> None:
        clock = np.zeros(1, _CLOCK_DTYPE)
        clock["dt_s"] = config.dt_s
        clock["min_gap_steps"] = config.min_gap_steps
        clock["max_gap_steps"] = config.max_gap_steps
        clock["current_column"] = signal_names.index("ip") if "ip" in signal_names else -1
        clock["current_sign"] = 1
        clock["time_s"] = -np.inf
        channels = np.zeros(len(signal_names), _CHANNEL_DTYPE)
        for channel, name in zip(channels, signal_names, strict=True):
            channel["aggregation"] = get_args(Aggregation).index(aggregations.get(name, "last"))
            channel["is_unsigned"] = name in _UNSIGNED_SIGNALS
            channel["follows_current_sign"] = name == "v_loop"
            channel["is_ignored"] = name in config.ignored_signals
            channel["hold_steps"] = max(1, config.count_steps(config.hold_ms.get(name, 0)))
        channels["value"] = np.nan
        self.state = ResamplerState(clock, channels, np.full(len(channels), np.nan, np.float32))

    @property
    def first_step(self) -> int:
        """The grid index of the first row."""
        return int(self.state.clock["first_step"][0])

    def push(self, time_s: FloatArray, samples: FloatArray) -> FloatArray:
        """Consume (sample_count, signal_count) samples and return the rows that they complete."""
        return self.push_and_count(time_s, samples)[0]

    def push_and_count(
        self, time_s: FloatArray, samples: FloatArray
    ) -> tuple[FloatArray, IntArray]:
        """Return the rows of `push`, and the number of samples in each."""
        return _resample_block(*self.state, np.ascontiguousarray(time_s, np.float64), samples)


def add_sample_counts(
    shot: ResampledShot, config: ResamplingConfig, time_s: FloatArray
) -> ResampledShot:
    """Return `shot` with the number of the native times `time_s` that fall in each row."""
    counts = Resampler(config, ()).push_and_count(time_s, np.empty((len(time_s), 0)))[1]
    return replace(shot, sample_counts=counts)


def validate_time_base(config: ResamplingConfig, time_s: FloatArray) -> None:
    """Raise `DataError` if `time_s` and `config.dt_ms` are implausible together."""
    duration_s = time_s[-1] - time_s[0]
    last_step = _compute_reached_step(time_s[-1], config.dt_s)
    row_count = last_step + 1 - _compute_sample_step(time_s[0], config.dt_s)
    advice = f"with dt_ms={config.dt_ms:g}. Check the time unit and dt_ms"
    if not 1 <= row_count <= MAX_ROW_COUNT:
        raise DataError(
            f"a record of {duration_s:g} s has {row_count:,} grid rows, outside the limit of "
            f"1 to {MAX_ROW_COUNT:,}, {advice}"
        )
    if row_count < 10 and len(time_s) > 1000:
        raise DataError(f"{len(time_s):,} samples make only {row_count} grid rows {advice}")
    if row_count > 2 * (config.max_gap_steps + 1) * len(time_s):
        raise DataError(
            f"samples are {duration_s / len(time_s):g} s apart, which leaves most rows empty "
            f"{advice}"
        )


def compute_grid_times(first_step: int, row_count: int, dt_s: float) -> FloatArray:
    """Return grid times in seconds, rounded so that they print as short decimals."""
    return np.round((first_step + np.arange(row_count)) * dt_s, 12)


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def begin_resampler_sample(state: ResamplerState, time_s: float) -> bool:
    """Announce a sample. Return False, and change nothing, if `time_s` is invalid."""
    clock = state.clock[0]
    if not _is_valid_time(time_s, clock.time_s, clock.dt_s):
        return False
    clock.sample_step = _compute_sample_step(time_s, clock.dt_s)
    clock.reached_step = _compute_reached_step(time_s, clock.dt_s)
    if clock.time_s == -np.inf:
        clock.first_step = clock.sample_step
        clock.next_step = clock.sample_step
    clock.time_s = time_s
    clock.is_sample_pending = 1
    return True


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def advance_resampler(state: ResamplerState, sample: Array) -> bool:
    """Write the next completed row to `state.row`. Call it until it returns False."""
    clock = state.clock[0]
    if clock.is_sample_pending and clock.next_step >= clock.sample_step:
        _accumulate_sample(state, sample)
        clock.is_sample_pending = 0
    if not clock.is_sample_pending and clock.next_step > clock.reached_step:
        return False
    _complete_row(state)
    return True


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _accumulate_sample(state: ResamplerState, sample: Array) -> None:
    clock = state.clock[0]
    clock.pending_sample_count += 1
    if clock.current_column >= 0 and not np.isnan(sample[clock.current_column]):
        clock.current_sign = -1.0 if sample[clock.current_column] < 0 else 1.0
    for column in range(len(state.channels)):
        channel = state.channels[column]
        value = np.float64(sample[column])
        if channel.is_ignored or not np.isfinite(value):
            continue
        if channel.is_unsigned:
            value = abs(value)
        elif channel.follows_current_sign:
            value *= clock.current_sign
        if channel.aggregation == _LAST or channel.sample_count == 0:
            channel.accumulator = value
        elif channel.aggregation == _MEAN:
            channel.accumulator += value
        else:
            channel.accumulator = max(channel.accumulator, value)
        channel.sample_count += 1


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _complete_row(state: ResamplerState) -> None:
    clock = state.clock[0]
    is_first_row = clock.next_step == clock.first_step
    for column in range(len(state.channels)):
        channel = state.channels[column]
        channel.age_steps += 1
        if channel.sample_count:
            channel.value = channel.accumulator
            if channel.aggregation == _MEAN:
                channel.value /= channel.sample_count
            channel.interval_steps = channel.age_steps
            channel.sample_count = 0
            channel.age_steps = 0
        if channel.hold_steps == 1 or is_first_row or clock.next_step % channel.hold_steps == 0:
            # A slow signal is carried over 3 of its own sampling intervals.
            gap_steps = max(clock.min_gap_steps, 3 * channel.interval_steps)
            is_expired = channel.age_steps > min(gap_steps, clock.max_gap_steps)
            channel.output = np.nan if is_expired else channel.value
        state.row[column] = channel.output
    clock.row_sample_count = clock.pending_sample_count
    clock.pending_sample_count = 0
    clock.next_step += 1


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _is_valid_time(time_s: float, previous_time_s: float, dt_s: float) -> bool:
    if previous_time_s == -np.inf:
        return abs(time_s) < 1e15 * dt_s
    return time_s > previous_time_s and time_s - previous_time_s <= MAX_JUMP_STEPS * dt_s


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _compute_tolerance_steps(time_s: float, position: float) -> float:
    """Return the rounding error of a time that has been stored in single precision."""
    tolerance = min(abs(position) * _FLOAT32_EPSILON, 0.01)
    if np.float32(time_s) == time_s:
        tolerance = max(tolerance, min(abs(position) * _FLOAT32_EPSILON / 2, 0.49))
    return tolerance + 1e-9


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _compute_sample_step(time_s: float, dt_s: float) -> int:
    """Return the index of the row that aggregates a sample at `time_s`."""
    position = min(max(time_s / dt_s, -1e18), 1e18)
    return int(np.ceil(position - _compute_tolerance_steps(time_s, position)))


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _compute_reached_step(time_s: float, dt_s: float) -> int:
    """Return the index of the last row whose time is at most `time_s`."""
    position = min(max(time_s / dt_s, -1e18), 1e18)
    return int(np.floor(position + _compute_tolerance_steps(time_s, position)))


@njit(cache=True, nogil=True)
def _count_block_rows(clock_array: Array, time_s: Array) -> int:
    """Return an upper bound on the rows that `time_s` completes, or -1 if a time is invalid."""
    clock = clock_array[0]
    previous_time_s = clock.time_s
    for sample_time_s in time_s:
        if not _is_valid_time(sample_time_s, previous_time_s, clock.dt_s):
            return -1
        previous_time_s = sample_time_s
    if len(time_s) == 0:
        return 0
    next_step = clock.next_step
    if clock.time_s == -np.inf:
        next_step = _compute_sample_step(time_s[0], clock.dt_s)
    row_count = max(0, _compute_sample_step(time_s[-1], clock.dt_s) + 1 - next_step)
    return row_count if row_count <= MAX_ROW_COUNT + 1 else -1


@njit(cache=True, nogil=True)
def _resample_block(
    clock: Array, channels: Array, row: Array, time_s: Array, samples: Array
) -> tuple[Array, Array]:
    capacity = _count_block_rows(clock, time_s)
    if capacity < 0:
        raise DataError(INVALID_TIME_MESSAGE)
    state = ResamplerState(clock, channels, row)
    rows = np.empty((capacity, len(row)), np.float32)
    sample_counts = np.empty(capacity, np.int32)
    row_count = 0
    for sample_index in range(len(time_s)):
        begin_resampler_sample(state, time_s[sample_index])
        while advance_resampler(state, samples[sample_index]):
            for column in range(len(row)):
                rows[row_count, column] = row[column]
            sample_counts[row_count] = clock[0].row_sample_count
            row_count += 1
    return rows[:row_count], sample_counts[:row_count]
