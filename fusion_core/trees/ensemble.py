"""Fitted trees as flat arrays, with their summed output and its path contributions."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np
from numba import njit

from fusion_core.arrays import Array, FloatArray, IntArray
from fusion_core.trees.traversal import (
    NODE_DTYPE,
    NODE_STATISTICS_DTYPE,
    TreeState,
    explain_block,
    predict_block,
)

_BLOCK_ROW_COUNT = 16_384
_MAX_FIXED_DEPTH = 8


@dataclass(frozen=True)
class Forest:
    """Trees whose outputs are summed. The field names are stored keys.

    A value at or below a node's `threshold` goes to node `left`, and one above it to `left + 1`.
    For a missing value, the fraction `share` of the row goes left and the rest right. A leaf has
    `feature` -1. Children follow their parent, whose `value` is the mean over its training rows.
    """

    roots: IntArray
    feature: IntArray
    threshold: FloatArray
    left: IntArray
    share: FloatArray
    value: FloatArray

    @classmethod
    def from_tree(
        cls, feature: Array, threshold: Array, left: Array, left_fraction: Array, values: Array
    ) -> Self:
        """Build one tree. Of `values`, (node_count, output_count), only the leaves' are read."""
        feature = feature.astype(np.int32)
        left = left.astype(np.int32)
        left_fraction = left_fraction.astype(np.float64)
        values = values.astype(np.float64, order="C")
        _compute_inner_values(feature, left, left_fraction, values)
        roots = np.zeros(1, np.int32)
        return cls(roots, feature, threshold.astype(np.float64), left, left_fraction, values)

    @classmethod
    def from_forests(cls, forests: Sequence[Forest]) -> Self:
        offsets = np.cumsum([0, *(len(f.feature) for f in forests[:-1])], dtype=np.int32)
        shifted = [
            replace(forest, roots=forest.roots + offset, left=forest.left + offset)
            for forest, offset in zip(forests, offsets, strict=True)
        ]
        return cls(*(np.concatenate([getattr(f, x.name) for f in shifted]) for x in fields(cls)))

    def scale_outputs(self, factor: FloatArray | float, offset: FloatArray | float = 0.0) -> Self:
        """Return the forest whose output is `factor` times this one's, plus `offset`."""
        return replace(self, value=self.value * factor + offset / len(self.roots))

    def select_output(self, output_index: int) -> Self:
        return replace(self, value=self.value[:, [output_index]])

    @property
    def base_value(self) -> float:
        """The mean of the last output over the training rows."""
        return float(self.value[self.roots, -1].sum())

    def predict(self, rows: FloatArray, thread_count: int | None = None) -> FloatArray:
        """Return the summed outputs, (row_count, output_count)."""
        rows = np.ascontiguousarray(rows)
        sums = np.empty((self.value.shape[1], len(rows)))

        def predict_from(start: int) -> None:
            block = slice(start, start + _BLOCK_ROW_COUNT)
            for index, output in enumerate(sums):
                predict_block(self.create_state(index), self.roots, rows[block], output[block])

        starts = range(0, len(rows), _BLOCK_ROW_COUNT)
        if len(starts) <= 1 or thread_count == 1:
            list(map(predict_from, starts))
        else:
            with ThreadPoolExecutor(thread_count or os.process_cpu_count()) as executor:
                list(executor.map(predict_from, starts))
        return sums.T

    def explain(self, rows: FloatArray) -> tuple[float, FloatArray]:
        """Return `base_value`, and each feature's path contribution to the last output."""
        contributions = np.zeros(rows.shape)
        explain_block(self.create_state(-1), self.roots, np.ascontiguousarray(rows), contributions)
        return self.base_value, contributions

    def create_state(self, output_index: int = 0) -> TreeState:
        """Return the arguments of `sum_trees`, for use by one thread."""
        nodes, statistics, path_count = self._packed_arrays
        path_nodes = np.zeros(path_count, np.uint32)
        fixed_depth = self._shallow_depth if path_count == len(self.roots) else 0
        return TreeState(
            nodes, statistics[output_index], path_nodes, np.zeros(path_count), fixed_depth
        )

    @cached_property
    def _shallow_depth(self) -> int:
        """The depth of the deepest tree, or 0 if that exceeds `_MAX_FIXED_DEPTH`."""
        level = self.roots
        for depth in range(_MAX_FIXED_DEPTH + 1):
            left_children = self.left[level[self.feature[level] >= 0]]
            if not len(left_children):
                return depth
            level = np.r_[left_children, left_children + 1]
        return 0

    @cached_property
    def _packed_arrays(self) -> tuple[Array, Array, int]:
        """The nodes, their statistics for each output, and the most paths that a row can take."""
        is_inner = self.feature >= 0
        nodes = np.zeros(len(is_inner), NODE_DTYPE)
        nodes["threshold"] = np.where(is_inner, self.threshold, np.inf)
        nodes["left"] = np.where(is_inner, self.left, np.arange(len(is_inner)))
        nodes["feature"] = self.feature * is_inner
        statistics = np.zeros(self.value.shape[::-1], NODE_STATISTICS_DTYPE)
        statistics["left_fraction"] = self.share
        statistics["mean_value"] = self.value.T
        is_forking = is_inner & (self.share != 0) & (self.share < 1)
        return nodes, statistics, len(self.roots) + int(is_forking.sum())


@njit(cache=True, nogil=True)
def _compute_inner_values(feature: Array, left: Array, left_fraction: Array, values: Array) -> None:
    for node in range(len(feature) - 1, -1, -1):
        for k in range(values.shape[1] if feature[node] >= 0 else 0):
            left_part = left_fraction[node] * values[left[node], k]
            values[node, k] = left_part + (1 - left_fraction[node]) * values[left[node] + 1, k]
