"""Stratified folds that never divide a group of rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numba import njit

from fusion_core.arrays import Array, BoolArray, FloatArray, IntArray

# A row that occurs more often is a common value of discrete data, not a duplicate.
_MAX_DUPLICATE_COUNT = 5
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class RowGroups:
    """Each row's group index, and each group's stratum: the highest class among its rows."""

    group_indices: IntArray
    strata: IntArray

    @classmethod
    def from_rows(cls, rows: FloatArray, labels: IntArray, groups: Array | None) -> Self:
        """Without `groups`, duplicate rows form one group, so that they act like a weight."""
        if groups is None:
            hashes = _hash_rows(rows.view(np.uint32))
            group_indices = _group_equal_hashes(hashes, np.argsort(hashes))
        else:
            group_indices = np.unique(groups, return_inverse=True)[1]
        strata = np.zeros(group_indices.max() + 1, np.uint32)
        np.maximum.at(strata, group_indices, labels)
        return cls(group_indices, strata)

    def assign_folds(self, fold_count: int, seed: int, row_mask: BoolArray) -> IntArray:
        """Return each row's fold, or -1 outside `row_mask`. Each stratum starts at fold 0."""
        return _assign_folds(self.group_indices, self.strata, row_mask, fold_count, np.uint64(seed))


@njit(inline="always")
def _mix_bits(x: np.uint64) -> np.uint64:
    x = (x ^ (x >> np.uint64(32))) * _HASH_MULTIPLIER
    x = (x ^ (x >> np.uint64(29))) * _HASH_MULTIPLIER
    return x ^ (x >> np.uint64(32))


@njit(cache=True, nogil=True)
def _hash_rows(row_bits: Array) -> Array:
    hashes = np.zeros(len(row_bits), np.uint64)
    for i in range(len(row_bits)):
        state = _HASH_MULTIPLIER
        for bits in row_bits[i]:
            state = (state ^ (state >> np.uint64(32))) * _HASH_MULTIPLIER + np.uint64(bits)
        hashes[i] = _mix_bits(state)
    return hashes


@njit(cache=True, nogil=True)
def _group_equal_hashes(hashes: Array, order: Array) -> Array:
    group_indices = np.empty(len(order), np.int64)
    group = 0
    start = 0
    for end in range(1, len(order) + 1):
        if end == len(order) or hashes[order[end]] != hashes[order[start]]:
            for i in range(start, end):
                group_indices[order[i]] = group
                group += end - start > _MAX_DUPLICATE_COUNT or i == end - 1
            start = end
    return group_indices


@njit(cache=True, nogil=True)
def _assign_folds(
    group_indices: Array, strata: Array, row_mask: Array, fold_count: int, seed: np.uint64
) -> Array:
    group_folds = np.full(len(strata), -1, np.int16)
    for row in range(len(group_indices)):
        if row_mask[row]:
            group_folds[group_indices[row]] = 0
    shuffled = np.empty(len(strata), np.uint32)
    group_count = 0
    for group in range(len(strata)):
        if group_folds[group] == 0:
            random_bits = _mix_bits(seed * _HASH_MULTIPLIER + np.uint64(group_count)) >> np.uint64(
                32
            )
            index = (random_bits * np.uint64(group_count + 1)) >> np.uint64(32)
            shuffled[group_count] = shuffled[index]
            shuffled[index] = group
            group_count += 1
    next_folds = np.zeros(strata.max() + 1, np.int16)
    for group in shuffled[:group_count]:
        fold = next_folds[strata[group]]
        group_folds[group] = fold
        next_folds[strata[group]] = fold + 1 if fold + 1 < fold_count else 0
    row_folds = np.empty(len(group_indices), np.int16)
    for row in range(len(group_indices)):
        row_folds[row] = group_folds[group_indices[row]] if row_mask[row] else -1
    return row_folds
