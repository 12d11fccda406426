"""The components of `model: auto`: boosted trees for two horizons, extra trees and a network."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.disruption.classifiers.base import TrainingSet
from fusion_core.disruption.classifiers.boosting import fit_boosted_trees, mask_reference_channels
from fusion_core.disruption.classifiers.components import Component, Network, Scorer
from fusion_core.disruption.classifiers.fitting import get_count_parameter
from fusion_core.disruption.network_kernels import HIDDEN_SIZE, NetworkWeights, normalize_block
from fusion_core.trees.extra_trees import fit_extra_trees

if TYPE_CHECKING:
    from fusion_core.disruption.nn.network import SequenceNetwork

# In the order of `COMPONENT_NAMES`. Extra trees are served only if the out-of-fold scores favor
# them, as they do where precursors are faint and many positive rows look normal.
DEFAULT_WEIGHTS = (0.8, 0.12, 0.0, 0.08)
_EXTRA_TREE_COUNT = 60
_MAX_NETWORK_ROW_COUNT = 20_000
# By default the network takes one step per this many training rows, within these limits.
_ROWS_PER_NETWORK_STEP = 100
_NETWORK_STEP_LIMITS = (50, 400)


def fit_auto(training_set: TrainingSet, seed: int, parameters: Mapping[str, Any]) -> Scorer:
    """Fit all components with `DEFAULT_WEIGHTS`. `network_steps: 0` omits the network."""
    early_set = training_set.early or training_set
    default_count = np.clip(len(early_set.labels) // _ROWS_PER_NETWORK_STEP, *_NETWORK_STEP_LIMITS)
    step_count = get_count_parameter(parameters, "network_steps", int(default_count), minimum=0)
    tree_parameters = {key: value for key, value in parameters.items() if key != "network_steps"}
    components = [
        fit_boosted_trees(training_set, seed, tree_parameters),
        fit_boosted_trees(early_set, seed + 1, tree_parameters),
        _fit_extra_trees(training_set, seed),
    ]
    if step_count:
        components.append(_fit_network(training_set, early_set, step_count, seed))
    weights = np.array(DEFAULT_WEIGHTS[: len(components)])
    pairs = zip(components, (weights / weights.sum()).tolist(), strict=True)
    return Scorer(tuple(replace(component, weight=weight) for component, weight in pairs))


def _fit_extra_trees(training_set: TrainingSet, seed: int) -> Component:
    current_rows = training_set.features[:, : len(training_set.feature_names)]
    rows = mask_reference_channels(current_rows, training_set).reshape(current_rows.shape)
    return Component(fit_extra_trees(rows, training_set.labels, _EXTRA_TREE_COUNT, seed))


def _fit_network(
    training_set: TrainingSet, early_set: TrainingSet, step_count: int, seed: int
) -> Component:
    from fusion_core.disruption.nn.training import train_network

    negatives = _select_sequences(early_set, label=False)
    positives = [_select_sequences(rows, label=True) for rows in (training_set, early_set)]
    current_rows = np.ma.masked_invalid(np.concatenate([negatives[:, 0], positives[1][:, 0]]))
    centers = np.ma.median(current_rows, axis=0).filled(0).astype(np.float32)
    deviations = abs(current_rows - centers).mean(0, dtype=float).filled(0)
    scales = (1 / np.where(deviations > 1e-30, deviations, np.inf)).astype(np.float32)

    def normalize_sequences(sequences: FloatArray) -> FloatArray:
        rows = sequences.reshape(-1, len(centers))
        return normalize_block(centers, scales, rows).reshape(sequences.shape)

    network = train_network(
        list(map(normalize_sequences, positives)),
        normalize_sequences(negatives),
        channel_count=len(training_set.channels),
        hidden_size=HIDDEN_SIZE,
        step_count=step_count,
        seed=seed,
    )
    return Component(convert_network(network, centers, scales, training_set.lags), is_logistic=True)


def convert_network(
    network: SequenceNetwork, centers: FloatArray, scales: FloatArray, lags: Sequence[int]
) -> Network:
    arrays = {name: tensor.numpy().T.copy() for name, tensor in network.state_dict().items()}
    weights = NetworkWeights(
        centers=centers,
        scales=scales,
        lags=np.array(lags),
        encoder_weight=arrays["encoder.weight"],
        encoder_bias=arrays["encoder.bias"],
        convolution_weight=arrays["convolution.weight"].reshape(-1, HIDDEN_SIZE, HIDDEN_SIZE),
        convolution_bias=arrays["convolution.bias"],
        output_weight=arrays["output.weight"].ravel(),
        output_bias=arrays["output.bias"],
    )
    return Network(weights)


def _select_sequences(training_set: TrainingSet, label: bool) -> FloatArray:
    """Return (rows, lags, features) for an evenly spaced subset of the rows with `label`."""
    indices = np.flatnonzero(training_set.labels == label)
    indices = indices[:: len(indices) // _MAX_NETWORK_ROW_COUNT + 1]
    sequences = mask_reference_channels(training_set.features[indices], training_set)
    return sequences.reshape(len(indices), len(training_set.lags), -1)
