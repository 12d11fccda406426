"""The kernels that turn a score into a probability, a time to disruption and causes."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from fusion_core.arrays import Array

# Below this probability and without an alarm, the time to disruption is empty.
MIN_TIMED_PROBABILITY = 0.01
MAX_CAUSE_COUNT = 3
# A further cause is named if it adds at least this fraction of the first.
_MIN_CAUSE_FRACTION = 0.1
_DIRECTIONS = ("", " rising", " falling", " steady", " missing")
_DIRECTION_COUNT = len(_DIRECTIONS)
_UNKNOWN, _RISING, _FALLING, _STEADY, _MISSING = range(_DIRECTION_COUNT)

kernel = njit(cache=True, nogil=True, forceinline=True, error_model="numpy", _nrt=False)


@kernel
def predict_survival(table: Array, score: float, is_alarmed: bool, outputs: Array) -> None:
    """Write the probability and the three times, from `SurvivalModel.create_table`."""
    upper = 1
    while upper + 1 < len(table) and table[upper, 0] < score:
        upper += 1
    lower = upper - 1
    fraction = (score - table[lower, 0]) / (table[upper, 0] - table[lower, 0])
    for k in range(4):
        outputs[k] = table[lower, k + 1] + fraction * (table[upper, k + 1] - table[lower, k + 1])
    if outputs[0] < MIN_TIMED_PROBABILITY and not is_alarmed:
        for k in range(1, 4):
            outputs[k] = np.nan


@njit(cache=True, nogil=True, error_model="numpy")
def predict_survival_block(table: Array, scores: Array, alarm_index: int) -> Array:
    outputs = np.empty((len(scores), 4))
    for i in range(len(scores)):
        predict_survival(table, scores[i], i >= alarm_index, outputs[i])
    return outputs


@kernel
def select_causes(contributions: Array, features: Array, window_count: int, causes: Array) -> None:
    """Write (label, contribution) pairs for the channels that raise the score most.

    A label is an index into `list_cause_labels`, and an unused pair is NaN.
    """
    width = len(features) // len(contributions)
    previous = -1
    for rank in range(MAX_CAUSE_COUNT):
        channel = _find_next_largest(contributions, previous)
        if channel < 0 or (
            rank > 0 and not contributions[channel] > _MIN_CAUSE_FRACTION * abs(causes[1])
        ):
            causes[2 * rank] = np.nan
            causes[2 * rank + 1] = np.nan
            continue
        direction = _get_direction(features[channel * width : (channel + 1) * width], window_count)
        causes[2 * rank] = channel * _DIRECTION_COUNT + direction
        causes[2 * rank + 1] = contributions[channel]
        previous = channel


@kernel
def _find_next_largest(values: Array, previous: int) -> int:
    """Return the index after `previous` in a stable descending order, or -1."""
    best = -1
    for i in range(len(values)):
        is_later = previous < 0 or values[i] < values[previous]
        is_later = is_later or (values[i] == values[previous] and i > previous)
        if is_later and (best < 0 or values[i] > values[best]):
            best = i
    return best


@kernel
def _get_direction(features: Array, window_count: int) -> int:
    """Compare the mean in the shortest window, or the value, with the mean in the longest."""
    if window_count == 0:
        return _UNKNOWN
    trend = features[2 * window_count - 1]
    if window_count > 1:
        trend -= features[1]
    if np.isnan(trend):
        return _MISSING
    return _RISING if trend > 0 else _FALLING if trend < 0 else _STEADY


def list_cause_labels(channels: Sequence[str]) -> tuple[str, ...]:
    return tuple(channel + direction for channel in channels for direction in _DIRECTIONS)


def format_causes(causes: Sequence[float], labels: Sequence[str]) -> str:
    """Format the output of `select_causes`, as in "li rising +0.120; z falling +0.031"."""
    pairs = zip(causes[::2], causes[1::2], strict=True)
    return "; ".join(f"{labels[int(i)]} {value:+.3f}" for i, value in pairs if not np.isnan(i))
