"""Fit a `Decoder` to out-of-fold logits."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.elm.definitions import Definitions
from fusion_core.elm.ensemble.decoding import PATHWAYS, Decoder, compute_path_scores, pool_block
from fusion_core.elm.labels import count_transitions

_PRIOR_WEIGHTS = {"trees": 0.5, "network": 0.5, "physics": 0.2, "retrieval": 0.2}
# Rows of one shot are strongly correlated, so the prior's strength is relative to the shot count.
_PRIOR_STRENGTH = 10.0
_MAX_FITTING_ROW_COUNT = 30_000
_TRANSITION_COSTS = (0, 0.25, 0.5, 1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128)
# The kappa that is given up per factor of 2 between the predicted and the labeled transitions.
_TRANSITION_PENALTY = 0.03
_GRAPH_COST_FRACTION = 0.25


class ShotLogits(NamedTuple):
    """`logits` has the shape (rows, pathways, classes)."""

    logits: FloatArray
    labels: IntArray


def fit_decoder(
    shots: Sequence[ShotLogits],
    pathways: Collection[str],
    graph_costs: FloatArray,
    causal: bool,
) -> Decoder:
    """Fit the weights of `pathways`. With "graph" among them, transitions cost `graph_costs`."""
    class_count = len(graph_costs)
    labels = np.concatenate([shot.labels for shot in shots])
    rows = np.flatnonzero(labels >= 0)
    rows = rows[:: len(rows) // _MAX_FITTING_ROW_COUNT + 1]
    strength = _PRIOR_STRENGTH / len(shots)
    logits = np.concatenate([shot.logits for shot in shots])[rows]
    weights, biases = _fit_pooling(logits, labels[rows], pathways, strength)
    relative_costs = graph_costs if "graph" in pathways else 1 - np.eye(class_count)
    decoder = Decoder(weights, biases, relative_costs, np.array([1.0, 0.0]))
    scores = [pool_block(decoder, shot.logits) for shot in shots]

    def compute_paths(cost: float) -> list[FloatArray]:
        return [compute_path_scores(cost * relative_costs, values, causal) for values in scores]

    cost = max(_TRANSITION_COSTS, key=lambda value: _score_paths(shots, compute_paths(value)))
    path_scores = np.concatenate(compute_paths(cost))[rows] / (1 + cost)
    inputs = np.stack([np.concatenate(scores)[rows], path_scores], axis=1)
    output_weights = _fit_softmax(inputs, labels[rows], np.array([1.0, 0.0]), strength / 1000, 0)
    output_weights[1] /= 1 + cost
    return Decoder(weights, biases, cost * relative_costs, output_weights)


def compute_graph_costs(
    definitions: Definitions, classes: Sequence[str], transition_counts: IntArray
) -> FloatArray:
    """Return relative transition costs, about 1, from the state graph and the labeled changes."""
    is_change = 1 - np.eye(len(classes))
    counts = (transition_counts + 1.0) * is_change
    for source, target, weight in definitions.transitions_to:
        if source in classes and target in classes and source != target:
            counts[classes.index(source), classes.index(target)] += len(classes) * weight
    fractions = counts / counts.sum(1, keepdims=True) + np.eye(len(classes))
    costs = 1 - _GRAPH_COST_FRACTION * np.log(fractions * (len(classes) - 1))
    return np.maximum(costs, _GRAPH_COST_FRACTION) * is_change


def _fit_pooling(
    logits: FloatArray, labels: IntArray, pathways: Collection[str], strength: float
) -> tuple[FloatArray, FloatArray]:
    class_count = logits.shape[2]
    indices = [index for index, name in enumerate(PATHWAYS) if name in pathways]
    prior = np.array([_PRIOR_WEIGHTS[PATHWAYS[index]] for index in indices])
    prior = prior / prior.sum()
    indicators = np.broadcast_to(np.eye(class_count), (len(labels), class_count, class_count))
    inputs = np.concatenate([logits[:, indices], indicators], axis=1)
    lower_bounds = np.r_[prior / 10, np.full(class_count, -np.inf)]
    solution = _fit_softmax(
        inputs, labels, np.r_[prior, np.zeros(class_count)], strength, lower_bounds
    )
    weights = np.zeros(len(PATHWAYS))
    weights[indices] = solution[: len(indices)]
    return weights, solution[len(indices) :]


def _fit_softmax(
    inputs: FloatArray,
    labels: IntArray,
    prior: FloatArray,
    strength: float,
    lower_bounds: FloatArray | float,
) -> FloatArray:
    """Return the weights of `inputs` (rows, terms, classes) with the least penalized log loss."""
    terms = np.ascontiguousarray(inputs.transpose(1, 2, 0), float)
    targets = labels == np.arange(inputs.shape[2])[:, None]

    def compute_loss(weights: FloatArray) -> tuple[float, FloatArray]:
        log_probabilities = log_softmax(np.einsum("t,tkn->kn", weights, terms), axis=0)
        gradient = np.einsum("tkn,kn->t", terms, np.exp(log_probabilities) - targets) / len(labels)
        loss = -log_probabilities[targets].mean() + strength * np.sum((weights - prior) ** 2)
        return loss, gradient + 2 * strength * (weights - prior)

    bounds = [(bound, None) for bound in np.broadcast_to(lower_bounds, len(prior))]
    return minimize(compute_loss, prior, jac=True, method="L-BFGS-B", bounds=bounds).x


def _score_paths(shots: Sequence[ShotLogits], path_scores: Sequence[FloatArray]) -> float:
    """Return kappa, less a penalty for predicting more or fewer transitions than are labeled."""
    class_count = path_scores[0].shape[1]
    confusion = np.zeros(class_count**2)
    predicted_count = 1
    labeled_count = 1
    for shot, scores in zip(shots, path_scores, strict=True):
        is_labeled = shot.labels >= 0
        states = np.where(is_labeled, scores.argmax(1), -1)
        cells = (shot.labels.astype(int) * class_count + states)[is_labeled]
        confusion += np.bincount(cells, minlength=class_count**2)
        predicted_count += count_transitions(states)
        labeled_count += count_transitions(shot.labels)
    fractions = confusion.reshape(class_count, class_count) / confusion.sum()
    chance = fractions.sum(0) @ fractions.sum(1)
    kappa = (np.trace(fractions) - chance) / max(1 - chance, 1e-9)
    return float(kappa - _TRANSITION_PENALTY * abs(np.log2(predicted_count / labeled_count)))
