"""A `Scorer` as an ONNX graph, from a row of features to its unsmoothed score."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from fusion_core.arrays import Array, FloatArray
from fusion_core.disruption.classifiers.components import (
    MAX_STANDARDIZED_VALUE,
    Booster,
    Component,
    Network,
    Quadratic,
    Scorer,
)
from fusion_core.disruption.network_kernels import HIDDEN_SIZE, INPUT_LIMIT, NetworkWeights
from fusion_core.errors import UsageError
from fusion_core.trees.conversion import convert_lightgbm_booster
from fusion_core.trees.ensemble import Forest

# Up to this size, weighting every node costs about as much as one call of the tree operator.
_MAX_DENSE_NODE_COUNT = 2000
_ZERO = np.array(0, np.float32)
_ONE = np.array(1, np.float32)


class _GraphBuilder:
    """Collects nodes. An array given as an input becomes a constant."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.nodes = list[Any]()

    def add_node(self, operator: str, *inputs: str | Array, **attributes: Any) -> str:
        input_names = [
            i if isinstance(i, str) else self.add_node("Constant", value=numpy_helper.from_array(i))
            for i in inputs
        ]
        output_name = f"{self.name}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, input_names, [output_name], **attributes))
        return output_name

    def build_graph(self, *inputs: Any) -> Any:
        """Return the graph, whose output is that of the last node."""
        self.nodes[-1].output[0] = self.name
        output = helper.make_tensor_value_info(self.name, TensorProto.FLOAT, ["batch", 1])
        return helper.make_graph(self.nodes, self.name, inputs, [output])


def convert_scorer(scorer: Scorer, input_width: int) -> bytes:
    graph = _GraphBuilder("score")
    graph.add_node("Sum", *(_add_component(graph, component) for component in scorer.components))
    features = helper.make_tensor_value_info("features", TensorProto.FLOAT, ["batch", input_width])
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    model = helper.make_model(graph.build_graph(features), opset_imports=opsets, ir_version=9)
    onnx.checker.check_model(model)
    return model.SerializeToString()


def _add_component(graph: _GraphBuilder, component: Component) -> str:
    rows = "features"
    if component.standardization is not None:
        rows = _add_standardization(graph, component.standardization)
    match component.core:
        case Forest() as forest:
            output = _add_forest(graph, rows, forest, component.standardization is None)
        case Booster() as booster:
            output = _add_forest(graph, rows, convert_lightgbm_booster(booster.booster), True)
        case Network() as network:
            output = _add_network(graph, network.weights)
        case Quadratic() as quadratic:
            output = _add_quadratic(graph, rows, quadratic)
        case _:
            raise UsageError("a nearest-neighbor model has no ONNX form")
    if component.is_logistic:
        # ONNX Runtime's Sigmoid has a large relative error at the small scores of thresholds.
        exponential = graph.add_node("Exp", graph.add_node("Neg", output))
        output = graph.add_node("Reciprocal", graph.add_node("Add", exponential, _ONE))
    return graph.add_node("Mul", output, np.array(component.weight, np.float32))


def _add_standardization(graph: _GraphBuilder, standardization: FloatArray) -> str:
    centers, scales = standardization
    centered = graph.add_node(
        "Sub", graph.add_node("Cast", "features", to=TensorProto.DOUBLE), centers
    )
    scaled = graph.add_node("Cast", graph.add_node("Div", centered, scales), to=TensorProto.FLOAT)
    limit = np.array(MAX_STANDARDIZED_VALUE, np.float32)
    return graph.add_node("Clip", _add_imputation(graph, scaled), np.array(-limit), limit)


def _add_imputation(graph: _GraphBuilder, values: str) -> str:
    return graph.add_node("Where", graph.add_node("IsNaN", values), _ZERO, values)


def _add_quadratic(graph: _GraphBuilder, rows: str, quadratic: Quadratic) -> str:
    rows = graph.add_node("Cast", rows, to=TensorProto.DOUBLE)
    linear = graph.add_node("MatMul", rows, quadratic.linear[:, None])
    square = graph.add_node("MatMul", graph.add_node("Mul", rows, rows), quadratic.square[:, None])
    total = graph.add_node("Add", graph.add_node("Add", linear, square), quadratic.constant)
    return graph.add_node("Cast", total, to=TensorProto.FLOAT)


def _add_network(graph: _GraphBuilder, weights: NetworkWeights) -> str:
    def add_layer(inputs: str, matrix: Array, bias: Array) -> str:
        return graph.add_node("Add", graph.add_node("MatMul", inputs, matrix), bias)

    sequences = graph.add_node(
        "Reshape", "features", np.array([0, len(weights.lags), len(weights.centers)])
    )
    scaled = graph.add_node(
        "Mul", graph.add_node("Sub", sequences, weights.centers), weights.scales
    )
    limit = np.array(INPUT_LIMIT, np.float32)
    compressed = graph.add_node(
        "Mul", graph.add_node("Softsign", graph.add_node("Div", scaled, limit)), limit
    )
    inputs = _add_imputation(graph, compressed)
    encodings = graph.add_node(
        "Relu", add_layer(inputs, weights.encoder_weight, weights.encoder_bias)
    )
    convolution = weights.convolution_weight.reshape(-1, HIDDEN_SIZE)
    hidden = add_layer(graph.add_node("Flatten", encodings), convolution, weights.convolution_bias)
    return add_layer(
        graph.add_node("Relu", hidden), weights.output_weight[:, None], weights.output_bias
    )


def _add_forest(graph: _GraphBuilder, rows: str, forest: Forest, allows_missing: bool) -> str:
    """ONNX's tree operator sends a missing value one way, and a REPTree sends it both ways."""
    if not allows_missing or np.isin(forest.share[forest.feature >= 0], (0, 1)).all():
        return _add_tree_operator(graph, rows, forest)
    if len(forest.feature) <= _MAX_DENSE_NODE_COUNT:
        return _add_weighted_nodes(graph, rows, forest)
    missing = _GraphBuilder(f"missing_{len(graph.nodes)}")
    complete = _GraphBuilder(f"complete_{len(graph.nodes)}")
    _add_weighted_nodes(missing, rows, forest)
    _add_tree_operator(complete, rows, forest)
    flags = graph.add_node("Cast", graph.add_node("IsNaN", rows), to=TensorProto.FLOAT)
    has_missing = graph.add_node("Greater", graph.add_node("ReduceSum", flags), _ZERO)
    return graph.add_node(
        "If", has_missing, then_branch=missing.build_graph(), else_branch=complete.build_graph()
    )


def _add_tree_operator(graph: _GraphBuilder, rows: str, forest: Forest) -> str:
    nodes = np.arange(len(forest.feature))
    trees = np.searchsorted(forest.roots, nodes, "right") - 1
    is_leaf = forest.feature < 0
    local_nodes = nodes - forest.roots[trees]
    left = np.where(is_leaf, 0, forest.left - forest.roots[trees])
    arrays = {
        "nodes_treeids": trees,
        "nodes_nodeids": local_nodes,
        "nodes_featureids": np.maximum(forest.feature, 0),
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_values": _round_thresholds(forest),
        "nodes_truenodeids": left,
        "nodes_falsenodeids": left + ~is_leaf,
        "nodes_missing_value_tracks_true": ((forest.share == 1) & ~is_leaf).astype(int),
        "target_treeids": trees[is_leaf],
        "target_nodeids": local_nodes[is_leaf],
        "target_ids": 0 * local_nodes[is_leaf],
        "target_weights": forest.value[is_leaf, 0],
    }
    attributes = {name: array.tolist() for name, array in arrays.items()}
    return graph.add_node(
        "TreeEnsembleRegressor", rows, domain="ai.onnx.ml", n_targets=1, **attributes
    )


def _add_weighted_nodes(graph: _GraphBuilder, rows: str, forest: Forest) -> str:
    """Weight each leaf by the product of the branch fractions above it, by pointer doubling."""
    nodes = np.arange(len(forest.feature))
    inner_nodes = nodes[forest.feature >= 0]
    parents = nodes.copy()
    parents[forest.left[inner_nodes]] = parents[forest.left[inner_nodes] + 1] = inner_nodes
    # A node's fraction is `offset + sign * (its parent's left fraction)`, and 1 for a root.
    signs = np.where(parents == nodes, 0, np.where(forest.left[parents] == nodes, 1, -1))
    values = graph.add_node(
        "Gather", rows, forest.feature[parents].clip(0).astype(np.int64), axis=1
    )
    is_left = graph.add_node("LessOrEqual", values, _round_thresholds(forest)[parents])
    left_fractions = graph.add_node(
        "Where",
        graph.add_node("IsNaN", values),
        forest.share[parents].astype(np.float32),
        graph.add_node("Cast", is_left, to=TensorProto.FLOAT),
    )
    signed_fractions = graph.add_node("Mul", left_fractions, signs.astype(np.float32))
    weights = graph.add_node("Add", signed_fractions, (signs < 1).astype(np.float32))
    ancestors = parents
    while (parents[ancestors] != ancestors).any():
        weights = graph.add_node(
            "Mul", weights, graph.add_node("Gather", weights, ancestors, axis=1)
        )
        ancestors = ancestors[ancestors]
    leaf_values = forest.value * (forest.feature < 0)[:, None]
    return graph.add_node("MatMul", weights, leaf_values.astype(np.float32))


def _round_thresholds(forest: Forest) -> Array:
    """Round down to float32, so that float32 features take the same branches."""
    exact = np.nan_to_num(forest.threshold).clip(-3e38, 3e38)
    rounded = exact.astype(np.float32)
    return np.where(rounded > exact, np.nextafter(rounded, np.float32("-inf")), rounded)
