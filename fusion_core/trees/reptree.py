"""Fit REPTrees and their stack. The rows are sorted once for all trees."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.optimize import nnls
from scipy.special import xlogy

from fusion_core.arrays import Array, BoolArray, FloatArray, IntArray
from fusion_core.trees.ensemble import Forest
from fusion_core.trees.group_folds import RowGroups
from fusion_core.trees.kernels.entries import fill_entries
from fusion_core.trees.kernels.growing import grow_tree, prune_tree


@dataclass(frozen=True)
class TreeConfig:
    """One of `fold_count` folds is held out for pruning. With None, the tree is not pruned."""

    features: IntArray
    fold_count: int | None
    min_leaf: float
    max_depth: int | None
    use_gain_ratio: bool
    smoothing: float
    seed: int


@dataclass(frozen=True)
class Tree:
    """A fitted tree. `counts` holds each class's weight in each node."""

    forest: Forest
    counts: FloatArray


@dataclass(frozen=True)
class SortedRows:
    rows: FloatArray
    labels: IntArray
    weights: FloatArray
    groups: RowGroups
    class_count: int
    class_bits: int
    columns: FloatArray
    entries: Array
    xlogx_table: FloatArray

    @classmethod
    def from_rows(
        cls,
        rows: FloatArray,
        labels: IntArray,
        weights: FloatArray,
        groups: Array | None,
        class_count: int,
        executor: Executor,
    ) -> Self:
        class_bits = max(1, (class_count - 1).bit_length())
        if len(rows) << class_bits >= 2**32 - 2:
            raise ValueError(
                f"X has {len(rows):,} rows. With {class_count} classes, the limit is "
                f"{2 ** (32 - class_bits) - 2:,}."
            )
        labels = labels.astype(np.uint32)
        columns = np.empty(rows.shape[::-1], rows.dtype)
        entries = np.empty(columns.shape, np.int64)

        def sort_feature(feature: int) -> None:
            columns[feature] = rows[:, feature]
            # NumPy's vectorized sort falls back to a much slower one if it encounters NaN.
            order = np.argsort(np.fmin(columns[feature], np.inf))
            fill_entries(columns[feature], order, labels, class_bits, entries[feature])

        row_groups = executor.submit(RowGroups.from_rows, rows, labels, groups)
        list(executor.map(sort_feature, range(len(columns))))
        counts = np.arange(len(rows) + 1.0)
        return cls(
            rows,
            labels,
            weights,
            row_groups.result(),
            class_count,
            class_bits,
            columns,
            entries,
            xlogy(counts, counts),
        )


def fit_tree(data: SortedRows, config: TreeConfig, row_mask: BoolArray) -> Tree:
    """Grow and prune a tree on the rows in `row_mask`, then add the held-out rows to its counts."""
    roles = row_mask.astype(np.uint8)
    is_pruned = False
    if config.fold_count is not None:
        # With fold 1, a class of one group is used for growing, and a class of two for both.
        is_held_out = data.groups.assign_folds(config.fold_count, config.seed, row_mask) == 1
        held_out_labels = data.labels[is_held_out]
        # Held-out rows of a single class would prune any tree to its root.
        is_pruned = bool(len(held_out_labels)) and held_out_labels.min() < held_out_labels.max()
        roles += is_held_out & is_pruned
    nodes, counts = grow_tree(
        data.columns,
        data.entries,
        data.class_bits,
        max(data.class_count, 2),
        data.weights,
        data.xlogx_table,
        roles,
        config.features,
        float(config.min_leaf),
        config.max_depth or -1,
        config.use_gain_ratio,
    )
    if is_pruned:
        is_retained = prune_tree(nodes, counts)
        nodes = nodes[is_retained]
        counts = counts[is_retained]
        nodes[:, 2] = (np.cumsum(is_retained) - 1)[nodes[:, 2].astype(int)]
    counts = counts.sum(1)[:, : data.class_count]
    smoothed = counts + config.smoothing
    feature, threshold, left, left_fraction = nodes.T
    probabilities = smoothed / smoothed.sum(1, keepdims=True)
    return Tree(Forest.from_tree(feature, threshold, left, left_fraction, probabilities), counts)


def fit_stack(
    data: SortedRows,
    configs: Sequence[TreeConfig],
    fold_count: int,
    is_non_negative: bool,
    seed: int,
    executor: Executor,
) -> tuple[list[Tree], FloatArray, FloatArray]:
    """Return the trees, and for each output their weights and the intercept.

    With two classes the only output is the second class. Otherwise each class is an output.
    """
    all_rows = np.ones(len(data.rows), bool)
    folds = data.groups.assign_folds(fold_count, seed, all_rows)
    outputs = [1] if data.class_count == 2 else list(range(data.class_count))
    out_of_fold = np.empty((len(outputs), len(configs), len(data.rows)))

    def predict_fold(tree_index: int, fold: int) -> None:
        config = configs[tree_index]
        is_held_out = folds == fold
        tree = fit_tree(data, replace(config, seed=config.seed + fold + 1), ~is_held_out)
        probabilities = tree.forest.predict(data.rows[is_held_out], 1)
        out_of_fold[:, tree_index, is_held_out] = probabilities[:, outputs].T

    final_trees = [executor.submit(fit_tree, data, config, all_rows) for config in configs]
    weights = np.full((len(outputs), len(configs)), 1 / len(configs))
    intercepts = np.zeros(len(outputs))
    # A single fold gives no out-of-fold predictions, so the trees are averaged.
    if (used_fold_count := folds.max() + 1) > 1:
        futures = [
            executor.submit(predict_fold, tree_index, fold)
            for tree_index in range(len(configs))
            for fold in range(used_fold_count)
        ]
        for future in futures:
            future.result()
        for i, output in enumerate(outputs):
            target = (data.labels == output).astype(float)
            weights[i], intercepts[i] = _solve_least_squares(
                out_of_fold[i], target, data.weights, is_non_negative
            )
    return [future.result() for future in final_trees], weights, intercepts


def _solve_least_squares(
    inputs: FloatArray, target: FloatArray, weights: FloatArray, is_non_negative: bool
) -> tuple[FloatArray, float]:
    # Unlike BLAS, einsum sums in an order that does not depend on the core count.
    weights = weights / weights.sum()
    input_means = np.einsum("ti,i->t", inputs, weights)
    target_mean = np.einsum("i,i", target, weights)
    inputs -= input_means[:, None]
    inputs *= np.sqrt(weights)
    # The ridge term makes the solution unique when trees are identical or constant.
    gram = np.einsum("ti,ui->tu", inputs, inputs) + 1e-8 * np.eye(len(inputs))
    moments = np.einsum("ti,i->t", inputs, (target - target_mean) * np.sqrt(weights))
    if is_non_negative:
        cholesky = np.linalg.cholesky(gram)
        slopes = nnls(cholesky.T, np.linalg.solve(cholesky, moments))[0]
    else:
        slopes = np.linalg.solve(gram, moments)
    return slopes, target_mean - slopes @ input_means
