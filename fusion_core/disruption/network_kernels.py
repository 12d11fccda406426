"""The sequence network of `nn/network.py`, one step at a time, and its explanation."""

from typing import NamedTuple

import numpy as np
from numba import njit

from fusion_core.arrays import Array

# Standardized features are compressed smoothly into the range of this many deviations.
INPUT_LIMIT = 4.0
HIDDEN_SIZE = 16


class NetworkWeights(NamedTuple):
    """float32 arrays. A matrix has one row per input, and `lags` counts network steps."""

    centers: Array
    scales: Array
    lags: Array
    encoder_weight: Array
    encoder_bias: Array
    convolution_weight: Array
    convolution_bias: Array
    output_weight: Array
    output_bias: Array


class NetworkState(NamedTuple):
    """`inputs` and `encodings` are ring buffers over steps. Activations are stored before ReLU."""

    weights: NetworkWeights
    inputs: Array
    encodings: Array
    hidden: Array
    gradients: Array


def create_network_state(weights: NetworkWeights, explained_step_count: int) -> NetworkState:
    """Return a state in which the latest `explained_step_count` steps can be explained."""
    length = int(weights.lags.max(initial=0)) + explained_step_count
    return NetworkState(
        weights,
        np.zeros((length, len(weights.centers)), np.float32),
        np.zeros((length, HIDDEN_SIZE), np.float32),
        np.zeros(HIDDEN_SIZE, np.float32),
        np.zeros((3, HIDDEN_SIZE)),
    )


kernel = njit(cache=True, nogil=True, forceinline=True, error_model="numpy", _nrt=False)


@kernel
def normalize_features(centers: Array, scales: Array, features: Array, inputs: Array) -> None:
    """A missing value becomes 0, which is the training median."""
    for i in range(len(inputs)):
        value = (features[i] - centers[i]) * scales[i]
        value = value / (np.float32(1) + abs(value) * np.float32(1 / INPUT_LIMIT))
        inputs[i] = np.float32(0) if np.isnan(value) else value


@kernel
def encode_step(state: NetworkState, step: int, features: Array) -> None:
    weights = state.weights
    inputs = state.inputs[step % len(state.inputs)]
    encoding = state.encodings[step % len(state.inputs)]
    normalize_features(weights.centers, weights.scales, features, inputs)
    for j in range(HIDDEN_SIZE):
        encoding[j] = weights.encoder_bias[j]
    for i in range(len(inputs)):
        _add_scaled(encoding, inputs[i], weights.encoder_weight[i])


@kernel
def compute_logit(state: NetworkState, step: int) -> float:
    """Return the output at `step`. Steps before the first repeat the first."""
    weights = state.weights
    for j in range(HIDDEN_SIZE):
        state.hidden[j] = weights.convolution_bias[j]
    for tap in range(len(weights.lags)):
        encoding = state.encodings[_get_slot(state, step, tap)]
        for i in range(HIDDEN_SIZE):
            if encoding[i] > 0:
                _add_scaled(state.hidden, encoding[i], weights.convolution_weight[tap, i])
    logit = np.float64(weights.output_bias[0])
    for j in range(HIDDEN_SIZE):
        logit += max(np.float64(state.hidden[j]), 0.0) * weights.output_weight[j]
    return logit


@kernel
def explain_logit(state: NetworkState, step: int, contributions: Array) -> None:
    """Add each feature's part of the logit's difference from that of median inputs.

    Call it after `compute_logit`. Each ReLU is replaced by its secant through the activation for
    median inputs (DeepLIFT's rescale rule), so the parts sum to the difference.
    """
    weights = state.weights
    reference = state.gradients[0]
    hidden_gradient = state.gradients[1]
    encoding_gradient = state.gradients[2]
    for j in range(HIDDEN_SIZE):
        reference[j] = weights.convolution_bias[j]
        for tap in range(len(weights.lags)):
            for i in range(HIDDEN_SIZE):
                activation = max(np.float64(weights.encoder_bias[i]), 0.0)
                reference[j] += activation * weights.convolution_weight[tap, i, j]
        hidden_gradient[j] = weights.output_weight[j] * _get_secant(reference[j], state.hidden[j])
    for tap in range(len(weights.lags)):
        slot = _get_slot(state, step, tap)
        for i in range(HIDDEN_SIZE):
            slope = _get_secant(weights.encoder_bias[i], state.encodings[slot, i])
            encoding_gradient[i] = slope * _compute_dot_product(
                hidden_gradient, weights.convolution_weight[tap, i]
            )
        for i in range(len(contributions)):
            gradient = _compute_dot_product(encoding_gradient, weights.encoder_weight[i])
            contributions[i] += gradient * state.inputs[slot, i]


@kernel
def _get_slot(state: NetworkState, step: int, tap: int) -> int:
    return max(step - state.weights.lags[tap], 0) % len(state.inputs)


@kernel
def _get_secant(start: float, end: float) -> float:
    if start > 0 and end > 0:
        return 1.0
    if start <= 0 and end <= 0:
        return 0.0
    return np.float64(max(start, end)) / abs(np.float64(end) - np.float64(start))


@kernel
def _add_scaled(total: Array, factor: float, vector: Array) -> None:
    for j in range(HIDDEN_SIZE):
        total[j] += factor * vector[j]


@kernel
def _compute_dot_product(first: Array, second: Array) -> float:
    total = 0.0
    for j in range(HIDDEN_SIZE):
        total += first[j] * second[j]
    return total


@njit(cache=True, nogil=True, error_model="numpy")
def normalize_block(centers: Array, scales: Array, features: Array) -> Array:
    inputs = np.empty_like(features)
    for i in range(len(features)):
        normalize_features(centers, scales, features[i], inputs[i])
    return inputs


def compute_base_logit(weights: NetworkWeights) -> float:
    """Return the logit for median inputs."""
    state = create_network_state(weights, 1)
    state.encodings[0] = weights.encoder_bias
    return compute_logit(state, 0)


def predict_sequences(
    weights: NetworkWeights, rows: Array, is_explained: bool
) -> tuple[Array, Array]:
    """Return the logits and contributions of rows that hold the features at each lag."""
    state = create_network_state(weights._replace(lags=np.arange(len(weights.lags))), 1)
    shape = (len(rows), len(weights.lags), len(weights.centers))
    sequences = np.ascontiguousarray(rows, np.float32).reshape(shape)
    logits = np.empty(len(rows))
    contributions = np.zeros(shape)
    _predict_sequences(state, sequences, is_explained, logits, contributions)
    return logits, contributions.reshape(rows.shape)


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def _predict_sequences(
    state: NetworkState, sequences: Array, is_explained: bool, logits: Array, contributions: Array
) -> None:
    last_step = sequences.shape[1] - 1
    for i in range(len(sequences)):
        for tap in range(last_step + 1):
            encode_step(state, last_step - tap, sequences[i, tap])
        logits[i] = compute_logit(state, last_step)
        if is_explained:
            explain_logit(state, last_step, contributions[i, 0])
