"""The sorted entry lists on which a REPTree is grown, and their partitioning.

An *entry* is `rank << 32 | row << class_bits | class`, where equal values of a feature share a
rank. A node owns the same index range in one sorted entry list per feature, with missing values
last. Held-out rows are partitioned with the growing rows.
"""

import numpy as np

from fusion_core.arrays import Array
from fusion_core.trees.kernels.decorators import allocating_kernel, kernel

ROLE_GROW = 1
ROLE_HELD_OUT = 2
MISSING_RANK = 2**31 - 1
_LEFT = 1
_RIGHT = 2
_BOTH = 3


@kernel
def fill_entries(
    values: Array, order: Array, labels: Array, class_bits: int, entries: Array
) -> None:
    """Write one feature's entry list, given the `order` that sorts `values`."""
    rank = 0
    previous_value = np.nan
    for i in range(len(order)):
        row = order[i]
        rank += values[row] != previous_value
        previous_value = values[row]
        entry_rank = MISSING_RANK if np.isnan(previous_value) else rank
        entries[i] = entry_rank << 32 | row << class_bits | labels[row]


@allocating_kernel
def select_entries(
    entries: Array, features: Array, roles: Array, class_bits: int
) -> tuple[Array, Array]:
    """Copy the growing and held-out entries. Each list has an extra slot for branchless writes."""
    growing_count = 0
    held_out_count = 0
    for role in roles:
        growing_count += role == ROLE_GROW
        held_out_count += role == ROLE_HELD_OUT
    lists = np.zeros((len(features), growing_count + 1), np.int64)
    held_out = np.zeros(held_out_count + 1, np.int64)
    for j in range(len(features) + 1):
        destination = lists[j] if j < len(features) else held_out
        selected_role = ROLE_GROW if j < len(features) else ROLE_HELD_OUT
        index = np.uint64(0)
        for entry in entries[features[j % len(features)]]:
            destination[index] = entry
            index += np.uint64(roles[get_row(entry, class_bits)] == selected_role)
    return lists, held_out


@kernel
def count_classes(entries: Array, weights: Array, class_bits: int, counts: Array) -> bool:
    """Sum each class's weight into `counts`. Return whether every weight is 1."""
    is_unweighted = True
    negative_weight = 0.0
    positive_weight = 0.0
    for i in range(len(entries)):
        is_unweighted &= weights[i] == 1
        if len(counts) == 2:
            negative_weight += weights[i] * (1 - (entries[i] & 1))
            positive_weight += weights[i] * (entries[i] & 1)
        else:
            counts[entries[i] & ((1 << class_bits) - 1)] += weights[i]
    if len(counts) == 2:
        counts[0] = negative_weight
        counts[1] = positive_weight
    return is_unweighted


@kernel
def assign_branches(
    entries: Array,
    left_count: int,
    present_count: int,
    held_out: Array,
    values: Array,
    threshold: float,
    class_bits: int,
    branches: Array,
) -> int:
    """Write each row's branch. Return the count of held-out rows that go to both children."""
    for i in range(len(entries)):
        branch = _LEFT if i < left_count else _RIGHT if i < present_count else _BOTH
        branches[get_row(entries[i], class_bits)] = branch
    both_count = 0
    for entry in held_out:
        row = get_row(entry, class_bits)
        value = values[row]
        branches[row] = _BOTH - _LEFT * (value > threshold) - _RIGHT * (value <= threshold)
        both_count += branches[row] == _BOTH
    return both_count


@kernel
def partition_lists(
    lists: Array,
    sorted_list: int,
    start: int,
    end: int,
    branches: Array,
    class_bits: int,
    buffer: Array,
) -> None:
    """Partition every list except `sorted_list`, which is partitioned already."""
    for j in range(len(lists)):
        if j != sorted_list:
            partition_entries(lists[j], start, end, branches, class_bits, buffer)


@kernel
def partition_entries(
    entries: Array, start: int, end: int, branches: Array, class_bits: int, buffer: Array
) -> int:
    """Stably partition `entries[start:end]`. Return the index of the first right entry."""
    node_entries = entries[start:]
    left_count = right_count = np.uint64(0)
    for i in range(end - start):
        entry = node_entries[i]
        branch = branches[get_row(entry, class_bits)]
        node_entries[left_count] = buffer[right_count] = entry
        left_count += np.uint64(branch & 1)
        right_count += np.uint64(branch >> 1)
    right_entries = node_entries[left_count:]
    for i in range(np.int64(right_count)):
        right_entries[i] = buffer[i]
    return start + int(np.int64(left_count))


@kernel
def partition_weights(
    entries: Array,
    weights: Array,
    branches: Array,
    class_bits: int,
    left_fraction: float,
    buffer: Array,
) -> None:
    """Partition `weights` like their `entries`, dividing those that go to both children."""
    left_count = right_count = np.uint64(0)
    for i in range(len(entries)):
        weight = weights[i]
        branch = branches[get_row(entries[i], class_bits)]
        weights[left_count] = weight * left_fraction if branch == _BOTH else weight
        buffer[right_count] = weight * (1 - left_fraction) if branch == _BOTH else weight
        left_count += np.uint64(branch & 1)
        right_count += np.uint64(branch >> 1)
    right_weights = weights[left_count:]
    for i in range(np.int64(right_count)):
        right_weights[i] = buffer[i]


@allocating_kernel
def gather_weights(entries: Array, weights: Array, class_bits: int) -> Array:
    gathered = np.empty(len(entries))
    for i in range(len(entries)):
        gathered[i] = weights[get_row(entries[i], class_bits)]
    return gathered


@kernel
def get_row(entry: int, class_bits: int) -> np.uint32:
    return np.uint32(np.uint32(entry) >> np.uint32(class_bits))


@kernel
def ranks_differ(entry: int, other_entry: int) -> bool:
    return (entry ^ other_entry) >> 32 != 0
