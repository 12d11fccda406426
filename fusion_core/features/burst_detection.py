"""Detect bursts, such as ELMs in D-alpha light, causally and at the signal's native rate.

A burst is a fast rise that is far above both the sample-to-sample noise and the recent level. No
result depends on the signal's gain or offset. Stored models depend on these exact values.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numba import njit

from fusion_core.arrays import Array, FloatArray, IntArray

_RISE_WINDOW_S = 0.5e-3
_MAX_DECAY_S = 3e-3
_NOISE_TIME_CONSTANT_S = 20e-3
_LEVEL_TIME_CONSTANT_S = 3e-3
_HEIGHT_TIME_CONSTANT_S = 20e-3
# These three are multiples of the noise. The last clips a difference's effect on the noise.
_MIN_RISE = 9.0
_MIN_EXCESS = 8.0
_MAX_DIFFERENCE = 3.0
# A rise below this fraction of a recent burst's height belongs to that burst's decay.
_MIN_HEIGHT_FRACTION = 0.3
# The minimum rise in mean absolute deviations from the level, which ramps and turbulence increase.
_MIN_RISE_DEVIATIONS = 2.5
_WARMUP_SAMPLE_COUNT = 16
# Covers `_RISE_WINDOW_S` at over 10 MHz.
_QUEUE_CAPACITY = 8192

_STATE_DTYPE = np.dtype(
    [
        ("previous_time", "f8"),
        ("previous_value", "f8"),
        ("noise", "f8"),
        ("deviation", "f8"),
        ("level", "f8"),
        ("recent_height", "f8"),
        ("base", "f8"),
        ("peak", "f8"),
        ("peak_time", "f8"),
        ("onset_time", "f8"),
        ("period", "f8"),
        ("regularity", "f8"),
        ("sample_count", "i8"),
        ("burst_count", "i8"),
        ("is_active", "i8"),
        ("queue_start", "i8"),
        ("queue_end", "i8"),
    ]
)
_QUEUE_DTYPE = np.dtype([("value", "f8"), ("time", "f8"), ("sample_index", "i8")])


class BurstDetector:
    def __init__(self) -> None:
        self.state = np.zeros(1, _STATE_DTYPE)
        # A circular monotonic queue for the sliding minimum.
        self.queue = np.empty(_QUEUE_CAPACITY, _QUEUE_DTYPE)

    def push(self, time: FloatArray, values: FloatArray, outputs: FloatArray) -> None:
        """Fill the 3 columns of `outputs`, with NaN where `values` is not finite.

        They are the height so far of an active burst, the burst count, and the regularity of the
        last two periods between bursts, in [0, 1].
        """
        _detect_bursts(time, values, self.state, self.queue, outputs)


@dataclass(frozen=True)
class Bursts:
    """The sample indices of each burst's onset and peak, and its height."""

    onsets: IntArray
    peaks: IntArray
    heights: FloatArray


def find_bursts(time: FloatArray, values: FloatArray) -> Bursts:
    outputs = np.empty((len(time), 3))
    BurstDetector().push(time, values, outputs)
    heights, counts, _ = np.nan_to_num(outputs).T
    onsets = np.flatnonzero(np.diff(np.maximum.accumulate(counts), prepend=0))
    peaks = onsets + np.array([part.argmax() for part in np.split(heights, onsets)[1:]], int)
    return Bursts(onsets, peaks, heights[peaks])


@njit(cache=True, nogil=True)
def _detect_bursts(
    times: Array, values: Array, states: Array, queue: Array, outputs: Array
) -> None:
    state = states[0]
    for index in range(len(times)):
        time = times[index]
        value = np.float64(values[index])
        if not np.isfinite(value):
            outputs[index] = np.nan
            continue
        elapsed_s = time - state.previous_time if state.sample_count else 0.0
        state.recent_height /= 1 + elapsed_s / _HEIGHT_TIME_CONSTANT_S
        minimum = _update_sliding_minimum(state, queue, time, value)
        if not state.is_active:
            state.base = minimum
            _detect_onset(state, time, value)
        outputs[index, 0] = _track_burst(state, time, value) if state.is_active else 0.0
        outputs[index, 1] = state.burst_count
        outputs[index, 2] = state.regularity
        _update_background(state, elapsed_s, value)
        state.previous_time = time


@njit(inline="always")
def _detect_onset(state: Any, time: float, value: float) -> None:
    min_rise = max(
        _MIN_RISE * state.noise,
        _MIN_RISE_DEVIATIONS * state.deviation,
        _MIN_HEIGHT_FRACTION * state.recent_height,
    )
    is_onset = value - state.base > min_rise and value - state.level > _MIN_EXCESS * state.noise
    if is_onset and state.sample_count > _WARMUP_SAMPLE_COUNT:
        period = time - state.onset_time
        if state.burst_count > 1:
            state.regularity = 1 - abs(period - state.period) / (period + state.period)
        state.burst_count += 1
        state.is_active = 1
        state.onset_time = time
        state.period = period
        state.peak = -np.inf


@njit(inline="always")
def _track_burst(state: Any, time: float, value: float) -> float:
    """Return the active burst's height, or 0 once the signal has fallen to half of it."""
    if value > state.peak:
        state.peak = value
        state.peak_time = time
    is_above_half = value > (state.peak + state.base) / 2
    state.is_active = is_above_half and time - state.peak_time <= _MAX_DECAY_S
    height = (state.peak - state.base) * state.is_active
    state.recent_height = max(state.recent_height, height)
    state.queue_start = state.queue_end - 1
    return height


@njit(inline="always")
def _update_background(state: Any, elapsed_s: float, value: float) -> None:
    """Update the exponential moving averages of the noise, the deviation and the level."""
    difference = abs(value - state.previous_value) if state.sample_count else 0.0
    if state.sample_count > _WARMUP_SAMPLE_COUNT and state.noise > 0:
        difference = min(difference, _MAX_DIFFERENCE * state.noise)
    initial_rate = 1 / (state.sample_count + 1)
    noise_rate = max(min(elapsed_s / _NOISE_TIME_CONSTANT_S, 1 / 32), initial_rate)
    level_rate = max(min(elapsed_s / _LEVEL_TIME_CONSTANT_S, 1 / 8), initial_rate)
    state.noise += noise_rate * (difference - state.noise)
    if state.sample_count > 0 and not state.is_active:
        state.deviation += noise_rate * (abs(value - state.level) - state.deviation)
    state.level += level_rate * (value - state.level)
    state.previous_value = value
    state.sample_count += 1


@njit(inline="always")
def _update_sliding_minimum(state: Any, queue: Array, time: float, value: float) -> float:
    """Return the minimum over the last `_RISE_WINDOW_S`, or at least the last 3 samples."""
    while (
        state.queue_end > state.queue_start
        and queue[(state.queue_end - 1) % _QUEUE_CAPACITY].value >= value
    ):
        state.queue_end -= 1
    newest = queue[state.queue_end % _QUEUE_CAPACITY]
    newest.value = value
    newest.time = time
    newest.sample_index = state.sample_count
    state.queue_end += 1
    state.queue_start = max(state.queue_start, state.queue_end - _QUEUE_CAPACITY)
    oldest = queue[state.queue_start % _QUEUE_CAPACITY]
    min_time = time - _RISE_WINDOW_S * 1.001
    while oldest.sample_index < state.sample_count - 2 and oldest.time < min_time:
        state.queue_start += 1
        oldest = queue[state.queue_start % _QUEUE_CAPACITY]
    return oldest.value
