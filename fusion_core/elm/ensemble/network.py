"""Inference for `nn.network.StateNetwork`, one row at a time and without torch.

The network was trained on every `stride`-th row. It runs as `stride` interleaved sequences, each
with its own convolution and LSTM state, so that every row gets a prediction without delay.
A weight array has the shape (members, inputs + 1, outputs), with the bias in its last row.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from fusion_core.arrays import Array, FloatArray

_HALF = np.float32(0.5)
_TANH_LIMIT = np.float32(4.97)
# The slots of a sequence's state, each of the hidden width.
_PREVIOUS_INPUT = 0
_HIDDEN = 1
_CELL = 2
_STATE_SLOT_COUNT = 3


class EncoderWeights(NamedTuple):
    projection: FloatArray
    convolution: FloatArray
    lstm: FloatArray
    head: FloatArray


class MergerWeights(NamedTuple):
    projection: FloatArray
    forward_lstm: FloatArray
    backward_lstm: FloatArray
    head: FloatArray


class EncoderState(NamedTuple):
    """`sequences` has the shape (stride, members, 3 * width). `scratch` has 2 rows of 4 * width."""

    sequences: FloatArray
    scratch: FloatArray


def create_encoder_state(weights: EncoderWeights, stride: int) -> EncoderState:
    member_count, _, width = weights.projection.shape
    return EncoderState(
        np.zeros((stride, member_count, _STATE_SLOT_COUNT * width), np.float32),
        np.zeros((2, max(4 * width, weights.head.shape[2])), np.float32),
    )


def predict_causal_logits(weights: EncoderWeights, stride: int, features: FloatArray) -> FloatArray:
    logits = np.empty((len(features), weights.head.shape[2]), np.float32)
    _update_block(weights, create_encoder_state(weights, stride), features, logits)
    return logits


def predict_offline_logits(
    encoders: tuple[EncoderWeights, EncoderWeights],
    merger: MergerWeights,
    stride: int,
    features: tuple[FloatArray, FloatArray],
) -> FloatArray:
    """`features[1]` are those of the reversed shot, in reversed order."""
    member_count, _, width = merger.projection.shape
    row_count = len(features[0])
    logits = np.zeros((row_count, merger.head.shape[2]), np.float32)
    encodings = np.empty((2, row_count, 2 * width), np.float32)
    for member in range(member_count):
        for encoder, inputs, outputs in zip(encoders, features, encodings, strict=True):
            _encode_block(encoder, create_encoder_state(encoder, stride), member, inputs, outputs)
        _add_merged_logits(merger, member, stride, encodings, logits)
    return logits / np.float32(member_count)


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def update_network(
    weights: EncoderWeights, state: EncoderState, row_index: int, features: Array, logits: Array
) -> None:
    """Write the members' mean causal logits for the next row."""
    member_count = weights.projection.shape[0]
    encoding = state.scratch[0][0 : 2 * weights.projection.shape[2]]
    member_logits = state.scratch[1][0 : len(logits)]
    for class_index in range(len(logits)):
        logits[class_index] = 0
    for member in range(member_count):
        _encode_row(weights, state, member, row_index, features, encoding)
        _apply_linear(weights.head[member], encoding, member_logits)
        for class_index in range(len(logits)):
            logits[class_index] += member_logits[class_index] / member_count


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def _encode_row(
    weights: EncoderWeights,
    state: EncoderState,
    member: int,
    row_index: int,
    features: Array,
    encoding: Array,
) -> None:
    """Write the convolution's output and then the LSTM's to `encoding`."""
    width = weights.projection.shape[2]
    sequence = state.sequences[row_index % state.sequences.shape[0], member]
    previous_input = sequence[_PREVIOUS_INPUT * width : (_PREVIOUS_INPUT + 1) * width]
    hidden = sequence[_HIDDEN * width : (_HIDDEN + 1) * width]
    cell = sequence[_CELL * width : (_CELL + 1) * width]
    gates = state.scratch[1][0 : 4 * width]
    current = encoding[0:width]
    context = encoding[width : 2 * width]
    _apply_linear(weights.projection[member], features, current)
    _apply_silu(current)
    _copy_vector(previous_input, context)
    _copy_vector(current, previous_input)
    _apply_linear(weights.convolution[member], encoding, gates[0 : 2 * width])
    convolution_gates = gates[width : 2 * width]
    for unit in range(width):
        current[unit] += gates[unit] * _compute_sigmoid(convolution_gates[unit])
    _copy_vector(hidden, context)
    _update_lstm(weights.lstm[member], encoding, gates, hidden, cell)
    _copy_vector(hidden, context)


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def _update_lstm(weights: Array, inputs: Array, gates: Array, hidden: Array, cell: Array) -> None:
    """`inputs` ends with a copy of `hidden`. The gates are in torch's order."""
    width = len(hidden)
    _apply_linear(weights, inputs, gates)
    input_gates = gates[0:width]
    forget_gates = gates[width : 2 * width]
    candidates = gates[2 * width : 3 * width]
    output_gates = gates[3 * width : 4 * width]
    for unit in range(width):
        update = _compute_sigmoid(input_gates[unit]) * _compute_tanh(candidates[unit])
        cell[unit] = _compute_sigmoid(forget_gates[unit]) * cell[unit] + update
    for unit in range(width):
        hidden[unit] = _compute_sigmoid(output_gates[unit]) * _compute_tanh(cell[unit])


@njit(cache=True, nogil=True, _nrt=False)
def _apply_linear(weights: Array, inputs: Array, outputs: Array) -> None:
    """Four inputs per pass over `outputs` save three quarters of its loads and stores."""
    input_count = len(inputs)
    _copy_vector(weights[input_count], outputs)
    for block in range(input_count // 4):
        index = 4 * block
        value_0 = inputs[index]
        value_1 = inputs[index + 1]
        value_2 = inputs[index + 2]
        value_3 = inputs[index + 3]
        row_0 = weights[index]
        row_1 = weights[index + 1]
        row_2 = weights[index + 2]
        row_3 = weights[index + 3]
        for unit in range(len(outputs)):
            first_pair = value_0 * row_0[unit] + value_1 * row_1[unit]
            outputs[unit] += first_pair + (value_2 * row_2[unit] + value_3 * row_3[unit])
    for index in range(input_count - input_count % 4, input_count):
        value_0 = inputs[index]
        for unit in range(len(outputs)):
            outputs[unit] += value_0 * weights[index, unit]


@njit(forceinline=True, _nrt=False)
def _copy_vector(source: Array, destination: Array) -> None:
    for index in range(len(destination)):
        destination[index] = source[index]


@njit(forceinline=True, error_model="numpy", _nrt=False)
def _apply_silu(values: Array) -> None:
    for index in range(len(values)):
        values[index] *= _compute_sigmoid(values[index])


@njit(forceinline=True, error_model="numpy", _nrt=False)
def _compute_sigmoid(value: np.float32) -> np.float32:
    return _HALF + _HALF * _compute_tanh(_HALF * value)


@njit(forceinline=True, error_model="numpy", _nrt=False)
def _compute_tanh(value: np.float32) -> np.float32:
    """Return the [7/6] Pade approximant, which vectorizes and is within 1e-4 of tanh."""
    value = min(max(value, -_TANH_LIMIT), _TANH_LIMIT)
    square = value * value
    numerator = ((square + np.float32(378)) * square + np.float32(17325)) * square
    denominator = (
        (np.float32(28) * square + np.float32(3150)) * square + np.float32(62370)
    ) * square
    return value * (numerator + np.float32(135135)) / (denominator + np.float32(135135))


@njit(cache=True, nogil=True)
def _update_block(
    weights: EncoderWeights, state: EncoderState, features: Array, logits: Array
) -> None:
    for index in range(len(features)):
        update_network(weights, state, index, features[index], logits[index])


@njit(cache=True, nogil=True)
def _encode_block(
    weights: EncoderWeights, state: EncoderState, member: int, features: Array, encodings: Array
) -> None:
    for index in range(len(features)):
        _encode_row(weights, state, member, index, features[index], encodings[index])


@njit(cache=True, nogil=True, error_model="numpy")
def _add_merged_logits(
    weights: MergerWeights, member: int, stride: int, encodings: Array, logits: Array
) -> None:
    row_count = len(logits)
    width = weights.projection.shape[2]
    merged = np.empty((row_count, width), np.float32)
    both_encodings = np.empty(4 * width, np.float32)
    for index in range(row_count):
        _copy_vector(encodings[0, index], both_encodings[: 2 * width])
        _copy_vector(encodings[1, row_count - 1 - index], both_encodings[2 * width :])
        _apply_linear(weights.projection[member], both_encodings, merged[index])
        _apply_silu(merged[index])
    forward = _run_lstm(weights.forward_lstm[member], stride, merged)
    backward = _run_lstm(weights.backward_lstm[member], stride, merged[::-1].copy())
    merged[:, : width // 2] += forward
    merged[:, width // 2 :] += backward[::-1]
    row_logits = np.empty(logits.shape[1], np.float32)
    for index in range(row_count):
        _apply_linear(weights.head[member], merged[index], row_logits)
        for class_index in range(len(row_logits)):
            logits[index, class_index] += row_logits[class_index]


@njit(cache=True, nogil=True)
def _run_lstm(weights: Array, stride: int, inputs: Array) -> Array:
    row_count, input_width = inputs.shape
    width = weights.shape[1] // 4
    outputs = np.empty((row_count, width), np.float32)
    states = np.zeros((stride, 2, width), np.float32)
    joined = np.empty(input_width + width, np.float32)
    gates = np.empty(4 * width, np.float32)
    for index in range(row_count):
        hidden = states[index % stride, 0]
        _copy_vector(inputs[index], joined[:input_width])
        _copy_vector(hidden, joined[input_width:])
        _update_lstm(weights, joined, gates, hidden, states[index % stride, 1])
        _copy_vector(hidden, outputs[index])
    return outputs
