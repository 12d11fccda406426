"""Convert the trees of scikit-learn and LightGBM to `Forest`."""

from dataclasses import replace
from typing import Any

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.trees.ensemble import Forest


def convert_sklearn_tree(estimator: Any, values: FloatArray | None = None) -> Forest:
    """Convert a fitted tree. `values` replaces each node's probability of the second class."""
    tree = estimator.tree_
    values = tree.value[:, 0, 1] if values is None else values
    is_inner = tree.children_left >= 0
    order = np.r_[0, np.c_[tree.children_left[is_inner], tree.children_right[is_inner]].ravel()]
    weights = tree.weighted_n_node_samples
    return Forest.from_tree(
        np.where(is_inner, tree.feature, -1)[order],
        tree.threshold[order],
        (2 * np.cumsum(is_inner) - 1)[order],
        (weights[tree.children_left] / weights)[order],
        values[order, None],
    )


def convert_lightgbm_booster(booster: Any) -> Forest:
    """Convert numerical splits with constant leaves. The output is the booster's raw score."""
    trees = booster.dump_model()["tree_info"]
    return Forest.from_forests([_convert_lightgbm_tree(tree["tree_structure"]) for tree in trees])


def _convert_lightgbm_tree(root: dict[str, Any]) -> Forest:
    nodes = [root]
    records = []
    # The list grows during iteration, which numbers the nodes in breadth-first order.
    for node in nodes:
        if "leaf_value" in node:
            records.append((-1, 0.0, 0, 0.0, 0.0, node["leaf_value"]))
            continue
        left = node["left_child"]
        left_fraction = left.get("internal_count", left.get("leaf_count")) / node["internal_count"]
        threshold = node["threshold"]
        # Where training had no missing value, LightGBM treats one as 0.
        is_missing_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
        records.append(
            (node["split_feature"], threshold, len(nodes), left_fraction, is_missing_left, 0.0)
        )
        nodes += [left, node["right_child"]]
    feature, threshold, left_index, left_fraction, missing_left, values = np.array(records).T
    tree = Forest.from_tree(feature, threshold, left_index, left_fraction, values[:, None])
    return replace(tree, share=missing_left.copy())
