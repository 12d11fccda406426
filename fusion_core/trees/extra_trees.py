"""Extremely randomized trees for two classes: each node takes the best of a few random splits.

With few disruptions, optimal splits overfit. An average over random splits gives a smoother
decision boundary, which generalizes better.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from numba import njit

from fusion_core.arrays import Array, BoolArray, FloatArray
from fusion_core.trees.ensemble import Forest

# Candidate splits are evaluated on a strided subsample of about this many rows per class.
_MAX_SPLIT_SAMPLE_COUNT = 512
_MIN_LEAF_ROW_COUNT = 2


def fit_extra_trees(rows: FloatArray, labels: BoolArray, tree_count: int, seed: int) -> Forest:
    """Return the mean of fully grown trees. A missing value follows the larger branch.

    The result does not depend on the core count.
    """
    columns = np.ascontiguousarray(rows[np.argsort(labels, kind="stable")].T)
    negative_count = int((~labels).sum())
    candidate_count = max(1, round(rows.shape[1] ** 0.5))

    def fit_tree(tree_index: int) -> Forest:
        rng = np.random.default_rng([seed, tree_index])
        nodes = _grow_tree(columns, negative_count, candidate_count, rng)
        feature, threshold, left, left_fraction, value = nodes.T
        return Forest.from_tree(feature, threshold, left, left_fraction, value[:, None])

    with ThreadPoolExecutor(os.process_cpu_count()) as executor:
        forest = Forest.from_forests(list(executor.map(fit_tree, range(tree_count))))
    return replace(forest, share=forest.share.round()).scale_outputs(1 / tree_count)


@njit(cache=True, nogil=True, error_model="numpy")
def _grow_tree(
    columns: Array, total_negative_count: int, candidate_count: int, rng: np.random.Generator
) -> Array:
    """Return each node's feature, threshold, left child, left fraction and positive fraction.

    A node owns two ranges of `rows`, one of negatives and one of positives.
    """
    rows = np.arange(columns.shape[1]).astype(np.uint32)
    row_buffer = np.empty_like(rows)
    value_buffer = np.empty(4 * _MAX_SPLIT_SAMPLE_COUNT, columns.dtype)
    nodes = np.zeros((256, 5))
    node_count = 1
    node_stack = [(0, rows[:total_negative_count], rows[total_negative_count:])]
    while node_stack:
        node, negatives, positives = node_stack.pop()
        row_count = len(negatives) + len(positives)
        nodes[node, 0] = -1
        nodes[node, 4] = len(positives) / row_count
        if len(negatives) == 0 or len(positives) == 0 or row_count < 2 * _MIN_LEAF_ROW_COUNT:
            continue
        feature, threshold, left_fraction = _find_split(
            columns, negatives, positives, candidate_count, value_buffer, rng
        )
        if feature < 0:
            continue
        values = columns[feature]
        left_negatives = _partition_rows(
            values, threshold, left_fraction, negatives, row_buffer, rng
        )
        left_positives = _partition_rows(
            values, threshold, left_fraction, positives, row_buffer, rng
        )
        if node_count + 2 > len(nodes):
            nodes = np.concatenate((nodes, np.zeros_like(nodes)))
        nodes[node, 0] = feature
        nodes[node, 1] = threshold
        nodes[node, 2] = node_count
        nodes[node, 3] = (left_negatives + left_positives) / row_count
        node_stack.append((node_count, negatives[:left_negatives], positives[:left_positives]))
        node_stack.append((node_count + 1, negatives[left_negatives:], positives[left_positives:]))
        node_count += 2
    return nodes[:node_count]


@njit(cache=True, nogil=True, error_model="numpy")
def _find_split(
    columns: Array,
    negatives: Array,
    positives: Array,
    candidate_count: int,
    values: Array,
    rng: np.random.Generator,
) -> tuple[int, float, float]:
    """Return the feature (-1 for none), threshold and left fraction with the highest Gini gain."""
    negative_sample = negatives[:: max(1, len(negatives) // _MAX_SPLIT_SAMPLE_COUNT)]
    positive_sample = positives[:: max(1, len(positives) // _MAX_SPLIT_SAMPLE_COUNT)]
    boundary = len(negative_sample)
    sample_count = boundary + len(positive_sample)
    negative_weight = len(negatives) / len(negative_sample)
    positive_weight = len(positives) / len(positive_sample)
    best_gain = -1.0
    best_split = (-1, 0.0, 0.0)
    valid_count = 0
    for _ in range(10 * candidate_count):
        feature = int(rng.random() * len(columns))
        low = np.inf
        high = -np.inf
        for i in range(sample_count):
            row = negative_sample[i] if i < boundary else positive_sample[i - boundary]
            value = values[i] = columns[feature, row]
            low = value if value < low else low
            high = value if value > high else high
        threshold = low + (high - low) * rng.random()
        left_negatives, right_negatives = _count_branches(values[:boundary], threshold)
        left_positives, right_positives = _count_branches(values[boundary:sample_count], threshold)
        smaller_count = min(left_negatives + left_positives, right_negatives + right_positives)
        if smaller_count < _MIN_LEAF_ROW_COUNT:
            continue
        left = negative_weight * left_negatives + positive_weight * left_positives
        right = negative_weight * right_negatives + positive_weight * right_positives
        difference = positive_weight * (left_positives / left - right_positives / right)
        gain = left * right / (left + right) * difference**2
        if gain > best_gain:
            best_gain = gain
            best_split = (feature, threshold, left / (left + right))
        valid_count += 1
        if valid_count == candidate_count:
            break
    return best_split


@njit(cache=True, nogil=True)
def _count_branches(values: Array, threshold: float) -> tuple[int, int]:
    left_count = 0
    right_count = 0
    for i in range(len(values)):
        left_count += values[i] <= threshold
        right_count += values[i] > threshold
    return left_count, right_count


@njit(cache=True, nogil=True)
def _partition_rows(
    values: Array,
    threshold: float,
    left_fraction: float,
    rows: Array,
    buffer: Array,
    rng: np.random.Generator,
) -> np.int64:
    """Move the left rows to the front and return their count. NaN takes a random branch."""
    left_count = right_count = np.uint64(0)
    for row in rows:
        value = values[row]
        is_left = rng.random() < left_fraction if np.isnan(value) else value <= threshold
        rows[left_count] = buffer[right_count] = row
        left_count += np.uint64(is_left)
        right_count += np.uint64(not is_left)
    for i in range(right_count):
        rows[left_count + np.uint64(i)] = buffer[i]
    return np.int64(left_count)
