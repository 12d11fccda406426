"""The kernels that score and explain one row with a weighted sum of forests and a network.

Each forest is divided into `period` groups of trees. A row updates one group, and the other groups
keep their latest outputs. That smooths the score over `period` rows at a fraction of the cost.
The network advances once per period.
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from fusion_core.arrays import Array
from fusion_core.disruption.network_kernels import (
    NetworkState,
    compute_logit,
    encode_step,
    explain_logit,
)
from fusion_core.trees.traversal import TreeState, sum_trees

# `base` is before the link function. `output` is after it, and smoothed.
COMPONENT_DTYPE = np.dtype(
    [("weight", "f8"), ("is_logistic", "i8"), ("base", "f8"), ("output", "f8")]
)
# `group` and `slot` are `row_count` modulo the period and the length of `features`.
COUNTERS_DTYPE = np.dtype([("row_count", "i8"), ("group", "i8"), ("slot", "i8")])


class EnsembleState(NamedTuple):
    """The components are the forests, then the network if there is one.

    Group `g` of forest `c` is `roots[group_starts[c, g] : group_starts[c, g + 1]]`. `features` is a
    ring buffer of the rows that an explanation needs, and `contributions` has one per channel.
    """

    smoothing_rate: float
    trees: TreeState
    roots: Array
    group_starts: Array
    network: NetworkState
    components: Array
    counters: Array
    features: Array
    group_outputs: Array
    feature_contributions: Array
    group_contributions: Array
    contributions: Array


kernel = njit(cache=True, nogil=True, forceinline=True, error_model="numpy", _nrt=False)


@kernel
def get_next_slot(state: EnsembleState) -> int:
    """Return the index of the row of `state.features` to fill before calling `update_score`."""
    return state.counters[0].slot


@kernel
def update_score(state: EnsembleState) -> float:
    """Consume one row of features, and return the smoothed score."""
    counters = state.counters[0]
    period = state.group_outputs.shape[1]
    features = state.features[counters.slot]
    is_first = counters.row_count == 0
    network_index = len(state.group_starts)
    if counters.group == 0 and len(state.components) > network_index:
        step = counters.row_count // period
        encode_step(state.network, step, features)
        state.group_outputs[network_index, 0] = compute_logit(state.network, step)
    for forest in range(network_index):
        for group in range(counters.group, period if is_first else counters.group + 1):
            state.group_outputs[forest, group] = _sum_group(state, forest, group, features, False)
    score = 0.0
    for index in range(len(state.components)):
        component = state.components[index]
        total = 0.0
        for group in range(period):
            total += state.group_outputs[index, group]
        change = _apply_link(total, component.is_logistic) - component.output
        component.output += (1.0 if is_first else state.smoothing_rate) * change
        score += component.weight * component.output
    counters.row_count += 1
    counters.group = counters.group + 1 if counters.group + 1 < period else 0
    counters.slot = counters.slot + 1 if counters.slot + 1 < len(state.features) else 0
    return score


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def explain_latest_rows(state: EnsembleState, row_count: int, is_continued: bool) -> None:
    """Update `state.contributions` with the latest `row_count` rows of `state.features`.

    If `is_continued`, the previous call ended at the row before them.
    """
    end = state.counters[0].row_count
    start = max(end - row_count, 0)
    period = state.group_outputs.shape[1]
    network_index = len(state.group_starts)
    for row_index in range(start, end):
        is_first = row_index == 0 or (row_index == start and not is_continued)
        features = state.features[row_index % len(state.features)]
        for group in range(period):
            if is_first or group == row_index % period:
                for forest in range(network_index):
                    _sum_group(state, forest, group, features, True)
                    _collect_contributions(state, forest, group)
        if (is_first or row_index % period == 0) and len(state.components) > network_index:
            compute_logit(state.network, row_index // period)
            explain_logit(state.network, row_index // period, state.feature_contributions)
            _collect_contributions(state, network_index, 0)
        _smooth_contributions(state, 1.0 if is_first else state.smoothing_rate)


@kernel
def _sum_group(
    state: EnsembleState, forest: int, group: int, features: Array, is_explained: bool
) -> float:
    roots = state.roots[state.group_starts[forest, group] : state.group_starts[forest, group + 1]]
    return sum_trees(state.trees, roots, features, is_explained, state.feature_contributions)


@kernel
def _apply_link(total: float, is_logistic: int) -> float:
    return 1 / (1 + math.exp(-total)) if is_logistic else total


@kernel
def _collect_contributions(state: EnsembleState, component: int, group: int) -> None:
    """Sum `feature_contributions` by channel, and clear them."""
    width = len(state.feature_contributions) // len(state.contributions)
    for channel in range(len(state.contributions)):
        total = 0.0
        for feature in range(channel * width, (channel + 1) * width):
            total += state.feature_contributions[feature]
            state.feature_contributions[feature] = 0.0
        state.group_contributions[component, group, channel] = total


@kernel
def _smooth_contributions(state: EnsembleState, rate: float) -> None:
    """Scale each component's contributions by the secant of its link function, and average."""
    for channel in range(len(state.contributions)):
        state.contributions[channel] *= 1 - rate
    for index in range(len(state.components)):
        component = state.components[index]
        contributions = state.group_contributions[index]
        change = 0.0
        for group in range(len(contributions)):
            for channel in range(len(state.contributions)):
                change += contributions[group, channel]
        slope = 1.0
        if component.is_logistic:
            difference = _apply_link(component.base + change, 1) - _apply_link(component.base, 1)
            slope = difference / change if change != 0 else 0.0
        for group in range(len(contributions)):
            for channel in range(len(state.contributions)):
                scaled = component.weight * slope * contributions[group, channel]
                state.contributions[channel] += rate * scaled


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def update_score_block(
    state: EnsembleState, features: Array, outputs: Array, contributions: Array
) -> None:
    """Write each row's score and component outputs and, unless it is empty, `contributions`."""
    for i in range(len(features)):
        destination = state.features[get_next_slot(state)]
        for j in range(len(destination)):
            destination[j] = features[i, j]
        outputs[i, 0] = update_score(state)
        for j in range(1, outputs.shape[1]):
            outputs[i, j] = state.components[j - 1].output
        if len(contributions):
            explain_latest_rows(state, 1, True)
            for j in range(len(state.contributions)):
                contributions[i, j] = state.contributions[j]
