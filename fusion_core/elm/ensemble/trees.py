"""The tree pathway: LightGBM models stored as complete binary trees, evaluated without branches."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numba import njit

from fusion_core.arrays import Array, FloatArray, IntArray

if TYPE_CHECKING:
    import lightgbm

_LIGHTGBM_PARAMS = {
    "objective": "multiclass",
    "extra_trees": True,
    "feature_fraction": 0.2,
    "max_bin": 31,
    "bin_construct_sample_cnt": 4000,
    "lambda_l2": 5,
    "max_delta_step": 4,
    "use_missing": False,
    "force_col_wise": True,
    "deterministic": True,
    "num_threads": 1,
    "verbose": -1,
}
_TOTAL_LEARNING_RATE = 9.0
_MAX_LEARNING_RATE = 0.3
_MAX_LEAF_COUNT = 24


class Forest(NamedTuple):
    """Arrays of shape (members, trees, 2**depth). Tree `t` adds to class `t % class_count`.

    Node 1 is the root, and node `n` has the children `2n` and `2n + 1`.
    """

    split_features: IntArray
    thresholds: FloatArray
    leaf_values: FloatArray


def fit_booster(
    features: FloatArray,
    labels: IntArray,
    class_count: int,
    round_count: int,
    depth: int,
    seed: int,
) -> lightgbm.Booster:
    import lightgbm

    params = _LIGHTGBM_PARAMS | {
        "num_class": class_count,
        "learning_rate": min(_TOTAL_LEARNING_RATE / round_count, _MAX_LEARNING_RATE),
        "max_depth": depth,
        "num_leaves": min(2**depth, _MAX_LEAF_COUNT),
        "seed": seed,
    }
    return lightgbm.train(params, lightgbm.Dataset(features, labels), round_count)


def convert_booster(booster: lightgbm.Booster, tree_count: int, depth: int) -> Forest:
    """Return one member's arrays, without the member axis, padded with trees that add 0."""
    shape = (tree_count, 2**depth)
    forest = Forest(
        np.zeros(shape, np.uint16), np.zeros(shape, np.float32), np.zeros(shape, np.float32)
    )
    for tree_index, tree in enumerate(booster.dump_model()["tree_info"]):
        _store_subtree([array[tree_index] for array in forest], tree["tree_structure"], 1)
    return forest


def _store_subtree(arrays: Sequence[Array], node: Mapping[str, Any], node_index: int) -> None:
    split_features, thresholds, leaf_values = arrays
    if "leaf_value" in node:
        leaf_count = len(leaf_values) * 2 >> node_index.bit_length()
        first_leaf = node_index * leaf_count - len(leaf_values)
        leaf_values[first_leaf : first_leaf + leaf_count] = node["leaf_value"]
        return
    split_features[node_index] = node["split_feature"]
    thresholds[node_index] = node["threshold"]
    _store_subtree(arrays, node["left_child"], 2 * node_index)
    _store_subtree(arrays, node["right_child"], 2 * node_index + 1)


def predict_tree_logits(forest: Forest, features: FloatArray, class_count: int) -> FloatArray:
    logits = np.empty((len(features), class_count), np.float32)
    _evaluate_block(forest, features, np.empty(forest.thresholds.shape[1], np.uint32), logits)
    return logits


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def evaluate_forest(forest: Forest, features: Array, nodes: Array, logits: Array) -> None:
    """Write the members' mean logits. `nodes` is scratch space with an element per tree."""
    member_count = forest.thresholds.shape[0]
    leaf_count = forest.thresholds.shape[2]
    for class_index in range(len(logits)):
        logits[class_index] = 0
    for member in range(member_count):
        split_features = forest.split_features[member]
        thresholds = forest.thresholds[member]
        for tree in range(len(nodes)):
            nodes[tree] = 1
        # All trees descend one level at a time, so that consecutive loads are independent.
        level_size = 1
        while level_size < leaf_count:
            for tree in range(len(nodes)):
                node = nodes[tree]
                is_right = features[split_features[tree, node]] > thresholds[tree, node]
                nodes[tree] = 2 * node + is_right
            level_size *= 2
        for class_index in range(len(logits)):
            total = np.float32(0)
            for tree in range(class_index, len(nodes), len(logits)):
                total += forest.leaf_values[member, tree, nodes[tree] - leaf_count]
            logits[class_index] += total / member_count


@njit(cache=True, nogil=True)
def _evaluate_block(forest: Forest, features: Array, nodes: Array, logits: Array) -> None:
    for index in range(len(features)):
        evaluate_forest(forest, features[index], nodes, logits[index])
