"""Causal multi-scale features of one grid row.

A signal is mapped through `asinh(value / scale)`, which is a logarithm for large values, so most
features do not depend on its gain. `list_feature_names` gives the order in which they are written.
"""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numba import njit

from fusion_core.arrays import Array, BoolArray, FloatArray, IntArray

SCALE_COUNT = 5
_MAX_LAG = 6
_START_ROW_COUNT = 10
_FEATURE_LIMIT = np.float32(8)
_EPSILON = 1e-6
# In reverse, these repeat a forward feature or refer to the record's end, which identifies a shot.
_FORWARD_ONLY_FEATURES = ("level", "polarity", "from_shot", "from_start", "floor_from", "from_peak")


class Tier(IntEnum):
    """How many features a signal gets. Each tier includes the features of the lower ones."""

    TREND = 0
    FLUCTUATION = 1
    BURST = 2


CHANNEL_DTYPE = np.dtype(
    [
        ("tier", "i8"),
        ("detail_column", "i8"),
        ("first_feature", "i8"),
        ("feature_count", "i8"),
        ("queue_index", "i8"),
        ("has_polarity", "i8"),
        ("scale", "f8"),
    ]
)
_HISTORY_DTYPE = np.dtype(
    [
        (name, "i8" if name == "row_count" else "f8")
        for name in (
            *("row_count", "raw_sum", "polarity", "mean", "low", "high", "last", "roughness"),
            *("shot_mean", "start_mean", "peak_baseline"),
        )
    ]
)
_WINDOW_DTYPE = np.dtype([(n, "f8") for n in ("mean", "variance", "roughness", "low", "high")])


class FeatureSpec(NamedTuple):
    """`window_lengths` are in rows. `normalization` has the rows (center, gain, offset, factor).

    A normalized feature is `(compress((raw - center) * gain) - offset) * factor`.
    """

    channels: Array
    window_lengths: IntArray
    normalization: FloatArray


class FeatureState(NamedTuple):
    """A queue is a ring of (value, row index) pairs with rising values, for sliding minima.

    `queue_bounds` holds each queue's head for every window, and then its tail.
    """

    histories: Array
    windows: Array
    lagged_values: FloatArray
    queues: FloatArray
    queue_bounds: IntArray


def create_feature_state(spec: FeatureSpec) -> FeatureState:
    channel_count = len(spec.channels)
    queue_count = 2 * np.count_nonzero(spec.channels["tier"])
    capacity = 1 << int(spec.window_lengths.max()).bit_length()
    return FeatureState(
        np.zeros(channel_count, _HISTORY_DTYPE),
        np.zeros((channel_count, SCALE_COUNT), _WINDOW_DTYPE),
        np.zeros(_MAX_LAG),
        np.zeros((queue_count, capacity, 2)),
        np.zeros((queue_count, SCALE_COUNT + 1), np.int64),
    )


def list_feature_names(tier: Tier) -> list[str]:
    names = ["level", "polarity", "from_shot_mean", "from_start"]
    names += [f"trend_{scale}" for scale in range(SCALE_COUNT)]
    if tier >= Tier.FLUCTUATION:
        scales = range(SCALE_COUNT) if tier == Tier.BURST else range(1, SCALE_COUNT - 1)
        statistics = ("from_mean", "from_low", "from_high", "deviation", "roughness")
        names += [f"{statistic}_{scale}" for scale in scales for statistic in statistics]
    if tier == Tier.BURST:
        names += [f"lag_{lag}" for lag in range(1, _MAX_LAG + 1)]
        names += [f"{name}_{scale}" for scale in range(SCALE_COUNT) for name in ("duty", "floor")]
        names += ["floor_from_shot_mean", "floor_from_peak", "from_peak_floor"]
    return names


def mark_features(spec: FeatureSpec, prefixes: tuple[str, ...]) -> BoolArray:
    names = (name for tier in spec.channels["tier"] for name in list_feature_names(tier))
    return np.array([name.startswith(prefixes) for name in names])


def compute_raw_features(spec: FeatureSpec, rows: FloatArray, reverse: bool = False) -> FloatArray:
    """Return (row_count, feature_count) features before normalization. NaN marks a gap.

    With `reverse`, they are the features of the future, from the last row to the first.
    """
    state = create_feature_state(spec)
    if reverse:
        # Offsets after the plasma must not decide the polarity, so it is fixed in forward time.
        running_sums = np.nancumsum(rows[:, : len(spec.channels)], axis=0, dtype=float)
        state.histories["raw_sum"] = np.where(np.sign(running_sums).sum(0) < 0, -np.inf, np.inf)
        rows = rows[::-1]
    features = np.empty((len(rows), spec.normalization.shape[1]), np.float32)
    _update_block(spec, state, np.array(rows, np.float32, order="C"), features)
    if reverse:
        features[:, mark_features(spec, _FORWARD_ONLY_FEATURES)] = np.nan
    return features


def compute_features(spec: FeatureSpec, rows: FloatArray, reverse: bool = False) -> FloatArray:
    features = compute_raw_features(spec, rows, reverse)
    normalize_block(spec.normalization, features)
    return features


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def update_features(spec: FeatureSpec, state: FeatureState, row: Array, features: Array) -> None:
    """Write the raw features of the next `row`. A missing signal's state does not advance."""
    for index in range(len(spec.channels)):
        channel = spec.channels[index]
        output = features[channel.first_feature : channel.first_feature + channel.feature_count]
        if math.isnan(row[index]):
            for feature in range(len(output)):
                output[feature] = np.nan
            continue
        _read_row(spec, state, index, row)
        _write_trend_features(spec, state, index, output)
        if channel.tier >= Tier.FLUCTUATION:
            feature_count = _write_fluctuation_features(spec, state, index, output)
            if channel.tier == Tier.BURST:
                _write_burst_features(state, index, output[feature_count : len(output)])


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def normalize_features(normalization: Array, features: Array) -> None:
    """Compress and standardize in place. A missing feature becomes 0, the training mean."""
    for index in range(len(features)):
        value = (features[index] - normalization[0, index]) * normalization[1, index]
        compressed = math.copysign(_compute_logarithm(np.float32(1) + abs(value)), value)
        value = (compressed - normalization[2, index]) * normalization[3, index]
        limited = min(max(value, -_FEATURE_LIMIT), _FEATURE_LIMIT)
        features[index] = np.float32(0) if math.isnan(value) else limited


@njit(forceinline=True, error_model="numpy", _nrt=False)
def _compute_logarithm(value: np.float32) -> np.float32:
    """Return log(`value`) by the series of atanh, which vectorizes. Up to 1e6 it is within 1e-4."""
    root = math.sqrt(math.sqrt(math.sqrt(math.sqrt(value))))
    ratio = (root - np.float32(1)) / (root + np.float32(1))
    square = ratio * ratio
    series = np.float32(32 / 9) + square * np.float32(32 / 11)
    series = np.float32(32 / 5) + square * (np.float32(32 / 7) + square * series)
    return ratio * (np.float32(32) + square * (np.float32(32 / 3) + square * series))


@njit(forceinline=True, error_model="numpy", _nrt=False)
def _read_row(spec: FeatureSpec, state: FeatureState, index: int, row: Array) -> None:
    """Transform the row's summary of one signal into its history record."""
    channel = spec.channels[index]
    history = state.histories[index]
    column = channel.detail_column
    has_details = column >= 0 and not math.isnan(row[max(column, 0)])
    raw_mean = float(row[column if has_details else index])
    history.row_count += 1
    history.raw_sum += raw_mean
    history.polarity = -1.0 if channel.has_polarity != 0 and history.raw_sum < 0 else 1.0
    gain = history.polarity / channel.scale
    mean = math.asinh(raw_mean * gain)
    if has_details:
        from_maximum = math.asinh(row[column + 1] * gain)
        from_minimum = math.asinh(-row[column + 2] * gain)
        history.low = min(from_minimum, from_maximum)
        history.high = max(from_minimum, from_maximum)
        history.last = math.asinh(row[column + 3] * gain)
        magnitude = math.sqrt(raw_mean * raw_mean + channel.scale * channel.scale)
        history.roughness = row[column + 4] / magnitude
    else:
        history.low = mean
        history.high = mean
        history.last = mean
        history.roughness = abs(mean - history.mean) if history.row_count > 1 else 0.0
    history.mean = mean


@njit(forceinline=True, error_model="numpy", _nrt=False)
def _get_smoothing_rate(row_count: int, window_length: int) -> float:
    """Return the rate of an exponential mean, which is a plain mean over its first rows."""
    return 1.0 / min(float(row_count), max(1.0, 0.5 * window_length))


@njit(forceinline=True, error_model="numpy", _nrt=False)
def _write_trend_features(
    spec: FeatureSpec, state: FeatureState, index: int, output: Array
) -> None:
    history = state.histories[index]
    history.shot_mean += (history.mean - history.shot_mean) / history.row_count
    if history.row_count <= _START_ROW_COUNT:
        history.start_mean = history.shot_mean
    output[0] = history.mean
    output[1] = history.polarity
    output[2] = history.mean - history.shot_mean
    output[3] = history.mean - history.start_mean
    faster_mean = history.last
    for scale in range(SCALE_COUNT):
        window = state.windows[index, scale]
        rate = _get_smoothing_rate(history.row_count, spec.window_lengths[scale])
        window.mean += rate * (history.mean - window.mean)
        output[4 + scale] = faster_mean - window.mean
        faster_mean = window.mean


@njit(forceinline=True, error_model="numpy", _nrt=False)
def _write_fluctuation_features(
    spec: FeatureSpec, state: FeatureState, index: int, output: Array
) -> int:
    """Return the number of features of this signal that have been written."""
    history = state.histories[index]
    low_queue = spec.channels[index].queue_index
    _push_to_queue(state, low_queue, history.low, history.row_count)
    _push_to_queue(state, low_queue + 1, -history.high, history.row_count)
    # The variance of a sine wave is an eighth of its squared range.
    row_variance = (history.high - history.low) * (history.high - history.low) / 8
    margin = 0 if spec.channels[index].tier == Tier.BURST else 1
    position = 4 + SCALE_COUNT
    for scale in range(margin, SCALE_COUNT - margin):
        window = state.windows[index, scale]
        rate = _get_smoothing_rate(history.row_count, spec.window_lengths[scale])
        residual = history.mean - window.mean
        window.variance += rate * (residual * residual + row_variance - window.variance)
        window.roughness += rate * (history.roughness - window.roughness)
        expired_row = history.row_count - spec.window_lengths[scale]
        window.low = _get_queue_minimum(state, low_queue, scale, expired_row)
        window.high = -_get_queue_minimum(state, low_queue + 1, scale, expired_row)
        output[position] = history.last - window.mean
        output[position + 1] = history.last - window.low
        output[position + 2] = window.high - history.last
        output[position + 3] = math.sqrt(window.variance)
        output[position + 4] = window.roughness
        position += 5
    return position


@njit(forceinline=True, error_model="numpy", _nrt=False)
def _write_burst_features(state: FeatureState, index: int, output: Array) -> None:
    """A floor is a window's minimum: the level between bursts, which drops at an L-H transition."""
    history = state.histories[index]
    for position in range(_MAX_LAG):
        lagged_row = max(history.row_count - position - 1, 1)
        lagged_value = state.lagged_values[lagged_row % _MAX_LAG]
        output[position] = history.last - lagged_value if history.row_count > 1 else 0.0
    state.lagged_values[history.row_count % _MAX_LAG] = history.last
    position = _MAX_LAG
    for scale in range(SCALE_COUNT):
        window = state.windows[index, scale]
        duty = (window.mean - window.low) / (window.high - window.low + _EPSILON)
        output[position] = min(max(duty, 0.0), 1.0)
        output[position + 1] = window.low - state.windows[index, SCALE_COUNT - 1].mean
        position += 2
    if history.row_count == 1 or state.windows[index, 1].low > history.peak_baseline:
        history.peak_baseline = state.windows[index, 1].low
    output[position] = state.windows[index, 2].low - history.shot_mean
    output[position + 1] = state.windows[index, 2].low - history.peak_baseline
    output[position + 2] = history.last - history.peak_baseline


@njit(forceinline=True, _nrt=False)
def _push_to_queue(state: FeatureState, queue_index: int, value: float, row_index: int) -> None:
    mask = state.queues.shape[1] - 1
    bounds = state.queue_bounds[queue_index]
    tail = bounds[SCALE_COUNT]
    # Earlier entries have expired for every window, or have been overwritten.
    oldest = max(bounds[SCALE_COUNT - 1], tail - mask)
    while tail > oldest and state.queues[queue_index, (tail - 1) & mask, 0] >= value:
        tail -= 1
    state.queues[queue_index, tail & mask, 0] = value
    state.queues[queue_index, tail & mask, 1] = row_index
    for scale in range(SCALE_COUNT):
        bounds[scale] = min(bounds[scale], tail)
    bounds[SCALE_COUNT - 1] = oldest
    bounds[SCALE_COUNT] = tail + 1


@njit(forceinline=True, _nrt=False)
def _get_queue_minimum(
    state: FeatureState, queue_index: int, scale: int, expired_row: int
) -> float:
    mask = state.queues.shape[1] - 1
    head = state.queue_bounds[queue_index, scale]
    while state.queues[queue_index, head & mask, 1] <= expired_row:
        head += 1
    state.queue_bounds[queue_index, scale] = head
    return state.queues[queue_index, head & mask, 0]


@njit(cache=True, nogil=True)
def _update_block(spec: FeatureSpec, state: FeatureState, rows: Array, features: Array) -> None:
    for index in range(len(rows)):
        update_features(spec, state, rows[index], features[index])


@njit(cache=True, nogil=True)
def normalize_block(normalization: Array, features: Array) -> None:
    for index in range(len(features)):
        normalize_features(normalization, features[index])
