"""Combine the pathways' logits per row, suppress flicker, and output calibrated probabilities.

A class's path score is the best sum of row scores, less transition costs, over the state sequences
that end in it (causal) or pass through it (offline, which makes the states the Viterbi path).
"""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from fusion_core.arrays import Array, FloatArray

PATHWAYS = ("trees", "network", "physics", "retrieval")
_TIE_MARGIN = 1e-3


class Decoder(NamedTuple):
    """`pathway_weights` follow `PATHWAYS`. `transition_costs[j, k]` is for a change from j to k.

    The output logits are `output_weights` times (row scores, path scores).
    """

    pathway_weights: FloatArray
    class_biases: FloatArray
    transition_costs: FloatArray
    output_weights: FloatArray


def decode_probabilities(decoder: Decoder, logits: FloatArray, causal: bool) -> FloatArray:
    """Map logits of shape (rows, pathways, classes) to (rows, classes) probabilities."""
    scores = pool_block(decoder, logits)
    path_scores = compute_path_scores(decoder.transition_costs, scores, causal)
    probabilities = np.empty_like(scores)
    _calibrate_block(decoder, scores, path_scores, probabilities)
    return probabilities.astype(np.float32)


def compute_path_scores(costs: FloatArray, scores: FloatArray, causal: bool) -> FloatArray:
    forward = _update_path_block(costs, scores)
    if causal:
        return forward
    backward = _update_path_block(costs.T.copy(), scores[::-1].copy())[::-1]
    return forward + backward - scores


@njit(cache=True, nogil=True, _nrt=False)
def pool_logits(decoder: Decoder, logits: Array, scores: Array) -> None:
    for class_index in range(len(scores)):
        score = decoder.class_biases[class_index]
        for pathway in range(len(decoder.pathway_weights)):
            score += decoder.pathway_weights[pathway] * logits[pathway, class_index]
        scores[class_index] = score


@njit(cache=True, nogil=True, _nrt=False)
def update_path_scores(costs: Array, scores: Array, previous: Array, path_scores: Array) -> None:
    """Advance `previous` by one row. The best of the new `path_scores` is 0."""
    best_score = -np.inf
    for target in range(len(scores)):
        best_arrival = -np.inf
        for source in range(len(scores)):
            best_arrival = max(best_arrival, previous[source] - costs[source, target])
        path_scores[target] = best_arrival + scores[target]
        best_score = max(best_score, path_scores[target])
    for target in range(len(scores)):
        path_scores[target] -= best_score


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def calibrate_row(decoder: Decoder, scores: Array, path_scores: Array, output: Array) -> int:
    """Write the probabilities and return the state, which always has the highest probability."""
    state = 0
    best_logit = -np.inf
    for index in range(len(scores)):
        output[index] = decoder.output_weights[0] * scores[index]
        output[index] += decoder.output_weights[1] * path_scores[index]
        best_logit = max(best_logit, output[index])
        if path_scores[index] > path_scores[state]:
            state = index
    output[state] = best_logit + _TIE_MARGIN
    total = 0.0
    for index in range(len(scores)):
        output[index] = math.exp(output[index] - best_logit)
        total += output[index]
    for index in range(len(scores)):
        output[index] /= total
    return state


@njit(cache=True, nogil=True)
def pool_block(decoder: Decoder, logits: Array) -> Array:
    scores = np.empty((len(logits), logits.shape[2]))
    for index in range(len(logits)):
        pool_logits(decoder, logits[index], scores[index])
    return scores


@njit(cache=True, nogil=True)
def _update_path_block(costs: Array, scores: Array) -> Array:
    path_scores = np.zeros((len(scores) + 1, scores.shape[1]))
    for index in range(len(scores)):
        update_path_scores(costs, scores[index], path_scores[index], path_scores[index + 1])
    return path_scores[1:]


@njit(cache=True, nogil=True)
def _calibrate_block(decoder: Decoder, scores: Array, path_scores: Array, output: Array) -> None:
    for index in range(len(scores)):
        calibrate_row(decoder, scores[index], path_scores[index], output[index])
