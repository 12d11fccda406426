"""Grow and prune one REPTree.

Nodes are kept on a stack with the node being split on top, so its range of entries can be extended
when rows with a missing value go to both children.
"""

import numpy as np

from fusion_core.arrays import Array
from fusion_core.trees.kernels.decorators import allocating_kernel, kernel
from fusion_core.trees.kernels.entries import (
    assign_branches,
    count_classes,
    gather_weights,
    get_row,
    partition_entries,
    partition_lists,
    partition_weights,
    select_entries,
)
from fusion_core.trees.kernels.impurity import (
    TIE_TOLERANCE,
    compute_held_out_error,
    find_majority_class,
    sum_weights,
)
from fusion_core.trees.kernels.split_search import (
    MIN_BLOCK_SIZE,
    find_candidate_splits,
    select_split,
)


@allocating_kernel
def grow_tree(
    columns: Array,
    entries: Array,
    class_bits: int,
    class_count: int,
    weights: Array,
    xlogx_table: Array,
    roles: Array,
    features: Array,
    min_leaf: float,
    max_depth: int,
    use_gain_ratio: bool,
) -> tuple[Array, Array]:
    """Grow a tree on the `ROLE_GROW` rows, and count the `ROLE_HELD_OUT` rows in every node.

    Return two arrays indexed by node: (feature, threshold, left child, left fraction), with
    feature -1 for a leaf and the right child after the left; and (grown, held-out) class weights.
    """
    lists, held_out = select_entries(entries, features, roles, class_bits)
    row_count = lists.shape[1] - 1
    is_pruned = len(held_out) > 1
    # These follow the order of `lists[0]` and of `held_out`. `row_weights` holds the top node's.
    list_weights = gather_weights(lists[0], weights, class_bits)
    held_out_weights = gather_weights(held_out, weights, class_bits)
    row_weights = weights.copy()
    branches = np.zeros(len(weights), np.uint8)
    entry_buffer = np.empty(len(weights) + 1, np.int64)
    weight_buffer = np.empty(len(weights) + 1)
    block_ends = np.empty((row_count // MIN_BLOCK_SIZE + 2, 3))
    child_counts = np.empty((len(features), 2, class_count))
    candidates = np.empty((len(features), 3))
    nodes = np.zeros((64, 4))
    counts = np.zeros((64, 2, class_count))
    node_count = 1
    node_stack = [(0, 0, 0, row_count, 0, len(held_out) - 1)]
    while node_stack:
        node, depth, start, end, held_out_start, held_out_end = node_stack.pop()
        node_entries = lists[0, start:end]
        node_held_out = held_out[held_out_start:held_out_end]
        is_unweighted = count_classes(
            node_entries, list_weights[start:end], class_bits, counts[node, 0]
        )
        count_classes(
            node_held_out,
            held_out_weights[held_out_start:held_out_end],
            class_bits,
            counts[node, 1],
        )
        nodes[node, 0] = -1
        if _is_leaf(counts[node], min_leaf, is_pruned) or depth == max_depth:
            continue
        if not is_unweighted:
            for i in range(len(node_entries)):
                row_weights[get_row(node_entries[i], class_bits)] = list_weights[start + i]

        find_candidate_splits(
            lists,
            start,
            end,
            row_weights,
            is_unweighted,
            xlogx_table,
            class_bits,
            counts[node, 0],
            use_gain_ratio,
            block_ends,
            child_counts,
            candidates,
        )
        best = select_split(candidates[:, 0], child_counts, counts[node, 0], use_gain_ratio)
        if best < 0:
            continue
        left_weight = sum_weights(child_counts[best, 0])
        right_weight = sum_weights(child_counts[best, 1])
        if min(left_weight, right_weight) < min_leaf * (1 - TIE_TOLERANCE):
            continue

        ordered = lists[best, start:end]
        values = columns[features[best]]
        left_count = int(candidates[best, 1])
        present_count = int(candidates[best, 2])
        missing_count = len(ordered) - present_count
        threshold = _compute_midpoint(
            values[get_row(ordered[left_count - 1], class_bits)],
            values[get_row(ordered[left_count], class_bits)],
        )
        left_fraction = left_weight / (left_weight + right_weight)
        middle = start + left_count + missing_count
        new_end = end + missing_count
        new_held_out_end = held_out_end + assign_branches(
            ordered,
            left_count,
            present_count,
            node_held_out,
            values,
            threshold,
            class_bits,
            branches,
        )
        if new_end >= lists.shape[1]:
            lists = _pad_columns(lists, 2 * new_end)
            list_weights = _pad_array(list_weights, 2 * new_end)
        if new_held_out_end >= len(held_out):
            held_out = _pad_array(held_out, 2 * new_held_out_end)
            held_out_weights = _pad_array(held_out_weights, 2 * new_held_out_end)
        if not is_unweighted or missing_count:
            partition_weights(
                lists[0, start:end],
                list_weights[start:],
                branches,
                class_bits,
                left_fraction,
                weight_buffer,
            )
        partition_weights(
            held_out[held_out_start:held_out_end],
            held_out_weights[held_out_start:],
            branches,
            class_bits,
            left_fraction,
            weight_buffer,
        )
        sorted_list = -1 if missing_count else best
        partition_lists(lists, sorted_list, start, end, branches, class_bits, entry_buffer)
        held_out_middle = partition_entries(
            held_out, held_out_start, held_out_end, branches, class_bits, entry_buffer
        )

        if node_count + 2 > len(nodes):
            nodes = np.concatenate((nodes, np.zeros_like(nodes)))
            counts = np.concatenate((counts, np.zeros_like(counts)))
        nodes[node, 0] = features[best]
        nodes[node, 1] = threshold
        nodes[node, 2] = node_count
        nodes[node, 3] = left_fraction
        node_stack.append((node_count, depth + 1, start, middle, held_out_start, held_out_middle))
        node_stack.append(
            (node_count + 1, depth + 1, middle, new_end, held_out_middle, new_held_out_end)
        )
        node_count += 2
    return nodes[:node_count], counts[:node_count]


@allocating_kernel
def prune_tree(nodes: Array, counts: Array) -> Array:
    """Replace each subtree whose held-out error is no smaller by a leaf. Return the node mask."""
    errors = np.empty(len(nodes))
    for node in range(len(nodes) - 1, -1, -1):
        errors[node] = compute_held_out_error(counts[node])
        if nodes[node, 0] >= 0:
            left = int(nodes[node, 2])
            if errors[left] + errors[left + 1] < errors[node] * (1 - TIE_TOLERANCE):
                errors[node] = errors[left] + errors[left + 1]
            else:
                nodes[node, 0] = -1
    is_retained = np.zeros(len(nodes), np.bool_)
    is_retained[0] = True
    for node in range(len(nodes)):
        if is_retained[node] and nodes[node, 0] >= 0:
            left = int(nodes[node, 2])
            is_retained[left : left + 2] = True
    return is_retained


@kernel
def _is_leaf(counts: Array, min_leaf: float, is_pruned: bool) -> bool:
    total = sum_weights(counts[0])
    is_pure = counts[0, find_majority_class(counts[0])] >= total * (1 - TIE_TOLERANCE)
    if is_pure or total < 2 * min_leaf * (1 - TIE_TOLERANCE):
        return True
    # Pruning would remove any subtree below a node without held-out error.
    return is_pruned and compute_held_out_error(counts) == 0


@kernel
def _compute_midpoint(low: float, high: float) -> float:
    """Return a threshold with `low <= threshold < high`, also for adjacent floats."""
    midpoint = np.float64(low) / 2 + np.float64(high) / 2
    return midpoint if low <= midpoint < high else np.float64(low)


@allocating_kernel
def _pad_array(array: Array, length: int) -> Array:
    return np.concatenate((array, np.zeros(length - len(array), array.dtype)))


@allocating_kernel
def _pad_columns(lists: Array, length: int) -> Array:
    return np.concatenate((lists, np.zeros((len(lists), length - lists.shape[1]), lists.dtype)), 1)
