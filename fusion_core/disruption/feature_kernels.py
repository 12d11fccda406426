"""The kernels that turn one grid row into one row of features."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from fusion_core.arrays import Array

_MAX_FLOAT32 = float(np.finfo(np.float32).max)
# A variance below this fraction of the squared mean is rounding error of the running sums.
_MIN_RELATIVE_VARIANCE = 1e-13
# A ratio is defined while its denominator's mean is this many standard errors from 0.
_MIN_DENOMINATOR_SIGNIFICANCE = 5.0
# The noise of a denominator is averaged over this many times its mean's time constant.
_NOISE_TIME_FACTOR = 5.0

# A NaN `factor` selects `first - second`, and otherwise the value is `factor * first / second`.
# With a `rate` below 1, `second` is replaced by its exponential mean.
PHYSICS_DTYPE = np.dtype(
    [
        ("first", "u8"),
        ("second", "u8"),
        ("factor", "f8"),
        ("rate", "f8"),
        ("count", "f8"),
        ("mean", "f8"),
        ("previous", "f8"),
        ("noise_variance", "f8"),
    ]
)
CHANNEL_DTYPE = np.dtype([("count", "i8"), ("position", "i8")])
WINDOW_DTYPE = np.dtype([("length", "i8"), ("rate", "f8")])
# An exponential window keeps its mean in `total` and its variance in `square_total`.
ACCUMULATOR_DTYPE = np.dtype(
    [
        ("total", "f8"),
        ("square_total", "f8"),
        ("block_total", "f8"),
        ("block_square_total", "f8"),
        ("block_count", "i8"),
    ]
)


class FeatureState(NamedTuple):
    """`history` holds a ring buffer per channel, and is empty for exponential windows."""

    physics: Array
    windows: Array
    channels: Array
    accumulators: Array
    history: Array


kernel = njit(cache=True, nogil=True, forceinline=True, error_model="numpy", _nrt=False)


@kernel
def update_features(state: FeatureState, row: Array, features: Array) -> None:
    """Write each channel's value, then its deviation and standard deviation in each window.

    A missing value gives NaN for the channel's features, and does not advance its windows.
    """
    input_count = len(state.channels) - len(state.physics)
    width = len(features) // len(state.channels)
    for channel in range(len(state.channels)):
        if channel < input_count:
            value = np.float64(row[channel])
        else:
            value = _compute_physics(state, channel - input_count, row)
        outputs = features[channel * width : (channel + 1) * width]
        if not abs(value) <= _MAX_FLOAT32:
            for i in range(width):
                outputs[i] = np.nan
            continue
        state.channels[channel].count += 1
        outputs[0] = value
        if state.history.shape[1] > 0:
            _update_rectangular_windows(state, channel, outputs)
        else:
            _update_exponential_windows(state, channel, value, outputs)


@kernel
def _compute_physics(state: FeatureState, index: int, row: Array) -> float:
    physics = state.physics[index]
    first = np.float64(row[physics.first])
    second = np.float64(row[physics.second])
    if np.isnan(physics.factor):
        return first - second
    if physics.rate >= 1 or not np.isfinite(second):
        return physics.factor * first / second
    physics.count += 1
    if physics.count > 1:
        # Successive differences measure noise without being inflated by a trend.
        squared_noise = 0.5 * (second - physics.previous) * (second - physics.previous)
        noise_rate = max(physics.rate / _NOISE_TIME_FACTOR, 1 / (physics.count - 1))
        physics.noise_variance += noise_rate * (squared_noise - physics.noise_variance)
    physics.previous = second
    physics.mean += max(physics.rate, 1 / physics.count) * (second - physics.mean)
    standard_error = math.sqrt(physics.noise_variance * max(physics.rate / 2, 1 / physics.count))
    is_significant = abs(physics.mean) > _MIN_DENOMINATOR_SIGNIFICANCE * standard_error
    if is_significant and physics.count * physics.rate >= 1:
        return physics.factor * first / physics.mean
    return np.nan


@kernel
def _update_rectangular_windows(state: FeatureState, channel: int, outputs: Array) -> None:
    counters = state.channels[channel]
    history = state.history[channel]
    value = np.float64(outputs[0])
    for k in range(len(state.windows)):
        window = state.windows[k]
        sums = state.accumulators[channel, k]
        index = counters.position - window.length
        expired = np.float64(history[np.uint64(index + len(history) if index < 0 else index)])
        sums.total += value - expired
        sums.square_total += value * value - expired * expired
        sums.block_total += value
        sums.block_square_total += value * value
        sums.block_count += 1
        if sums.block_count == window.length:
            # Replacing the running sums once per window keeps rounding errors from accumulating.
            sums.total = sums.block_total
            sums.square_total = sums.block_square_total
            sums.block_total = 0.0
            sums.block_square_total = 0.0
            sums.block_count = 0
        scale = window.rate
        if counters.count < window.length:
            scale = 1 / counters.count
        mean = sums.total * scale
        variance = sums.square_total * scale - mean * mean
        is_varying = variance > _MIN_RELATIVE_VARIANCE * mean * mean
        outputs[1 + 2 * k] = value - mean if is_varying else 0.0
        outputs[2 + 2 * k] = math.sqrt(variance) if is_varying else 0.0
    history[counters.position] = outputs[0]
    counters.position = counters.position + 1 if counters.position + 1 < len(history) else 0


@kernel
def _update_exponential_windows(
    state: FeatureState, channel: int, value: float, outputs: Array
) -> None:
    """Also write the differences of successive means. Initially, weights are uniform."""
    window_count = len(state.windows)
    initial_rate = 1 / state.channels[channel].count
    for k in range(window_count):
        moments = state.accumulators[channel, k]
        rate = max(state.windows[k].rate, initial_rate)
        change = value - moments.total
        moments.total += rate * change
        moments.square_total = (1 - rate) * (moments.square_total + rate * change * change)
        outputs[1 + 2 * k] = (1 - rate) * change
        outputs[2 + 2 * k] = math.sqrt(moments.square_total)
        if k > 0:
            outputs[2 * window_count + k] = state.accumulators[channel, k - 1].total - moments.total


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def update_feature_block(state: FeatureState, rows: Array, features: Array) -> None:
    for i in range(len(rows)):
        update_features(state, rows[i], features[i])
