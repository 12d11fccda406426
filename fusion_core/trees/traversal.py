"""The kernel that evaluates and explains trees on one row, for batches, streams and C."""

from typing import NamedTuple

import numpy as np
from numba import njit

from fusion_core.arrays import Array

# A leaf is its own left child, with an infinite threshold.
NODE_DTYPE = np.dtype([("threshold", "f8"), ("left", "u4"), ("feature", "u4")])
NODE_STATISTICS_DTYPE = np.dtype([("left_fraction", "f8"), ("mean_value", "f8")])
# More trees at once would wait longer for the deepest of them.
_BATCH_TREE_COUNT = 16


class TreeState(NamedTuple):
    """A path is a current node and a weight. There is room for one path per reachable leaf.

    `fixed_depth` is the depth of shallow trees in which no row takes both branches, and else 0.
    """

    nodes: Array
    statistics: Array
    path_nodes: Array
    path_weights: Array
    fixed_depth: int


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def sum_trees(
    state: TreeState, roots: Array, features: Array, is_explained: bool, contributions: Array
) -> float:
    """Return the sum of the trees at `roots`. If `is_explained`, add to `contributions`."""
    total = 0.0
    for start in range(0, len(roots), _BATCH_TREE_COUNT):
        path_count = min(_BATCH_TREE_COUNT, len(roots) - start)
        for i in range(path_count):
            state.path_nodes[i] = roots[start + i]
            state.path_weights[i] = 1.0
        if state.fixed_depth > 0 and not is_explained:
            _descend_fixed_depth(state, path_count, features)
        else:
            path_count = _descend_paths(state, path_count, features, is_explained, contributions)
        for i in range(path_count):
            total += state.path_weights[i] * state.statistics[state.path_nodes[i]].mean_value
    return total


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _descend_fixed_depth(state: TreeState, path_count: int, features: Array) -> None:
    """Do what `_descend_paths` does, without its tests for forks and for the last level."""
    for _ in range(state.fixed_depth):
        for i in range(path_count):
            parent = state.path_nodes[i]
            node = state.nodes[parent]
            value = features[node.feature]
            is_right = value > node.threshold
            if np.isnan(value):
                is_right = node.left != parent and state.statistics[parent].left_fraction == 0
            state.path_nodes[i] = node.left + np.uint32(is_right)


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _descend_paths(
    state: TreeState, path_count: int, features: Array, is_explained: bool, contributions: Array
) -> int:
    """Advance all paths by one level at a time, without branches, so that their loads overlap.

    Return the path count, which grows where a missing value takes both branches.
    """
    is_moving = True
    while is_moving:
        is_moving = False
        for i in range(path_count):
            parent = state.path_nodes[i]
            node = state.nodes[parent]
            value = features[node.feature]
            child = np.uint32(node.left + np.uint32(value > node.threshold))
            if np.isnan(value) and child != parent:
                left_fraction = state.statistics[parent].left_fraction
                right = np.uint32(child + 1)
                if left_fraction == 0:
                    child = right
                elif left_fraction < 1:
                    weight = state.path_weights[i] * (1 - left_fraction)
                    state.path_weights[i] *= left_fraction
                    state.path_nodes[path_count] = right
                    state.path_weights[path_count] = weight
                    path_count += 1
                    if is_explained:
                        contributions[node.feature] += weight * _get_change(state, parent, right)
            state.path_nodes[i] = child
            is_moving |= child != parent
            if is_explained:
                change = _get_change(state, parent, child)
                contributions[node.feature] += state.path_weights[i] * change
    return path_count


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _get_change(state: TreeState, parent: np.uint32, child: np.uint32) -> float:
    return state.statistics[child].mean_value - state.statistics[parent].mean_value


@njit(cache=True, nogil=True, _nrt=False)
def predict_block(state: TreeState, roots: Array, rows: Array, sums: Array) -> None:
    for i in range(len(rows)):
        sums[i] = sum_trees(state, roots, rows[i], False, sums)


@njit(cache=True, nogil=True, _nrt=False)
def explain_block(state: TreeState, roots: Array, rows: Array, contributions: Array) -> None:
    for i in range(len(rows)):
        sum_trees(state, roots, rows[i], True, contributions[i])
