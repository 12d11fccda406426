"""The physics and retrieval pathways, which read the evidence of `definitions.yaml` per row.

Physics is a logistic regression on evidence scores and prototype activations. Retrieval is a vote
of the nearest cases: labeled rows of the training shots, never of the shot that is predicted.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.elm.definitions import Definitions

_PROTOTYPE_TOLERANCE = 0.35
_VOTE_COUNT = 25
_PRIOR_VOTE_COUNT = 1.0
_PHYSICS_REGULARIZATION = 10.0


class CaseMemory(NamedTuple):
    """A key is a row's centered evidence and then its normalized `key_features`.

    `evidence_ranges` has each evidence score's raw values at 0 and at 1, in two rows.
    """

    keys: FloatArray
    labels: IntArray
    shot_numbers: IntArray
    times_s: FloatArray
    evidence_ranges: FloatArray
    key_features: IntArray


@dataclass(frozen=True)
class Knowledge:
    """`physics_weights` has the shape (members, inputs + 1, classes), with the bias last."""

    definitions: Definitions
    cases: CaseMemory
    physics_weights: FloatArray

    def scale_evidence(self, raw_evidence: FloatArray) -> FloatArray:
        return scale_evidence(self.cases.evidence_ranges, raw_evidence)

    def predict_physics_logits(self, evidence: FloatArray) -> FloatArray:
        weights = self.physics_weights.mean(0)
        inputs = compute_physics_inputs(self.definitions, evidence)
        return np.einsum("ni,ik->nk", inputs, weights[:-1]) + weights[-1]

    def find_cases(
        self, evidence: FloatArray, features: FloatArray, allowed_shots: Collection[int], count: int
    ) -> tuple[IntArray, FloatArray]:
        """Return the nearest cases of `allowed_shots` and their similarities, padded by -1, 0."""
        import faiss

        is_allowed = np.isin(self.cases.shot_numbers, list(allowed_shots))
        keys = compute_keys(evidence, features[:, self.cases.key_features])
        distances, positions = faiss.knn(keys, self.cases.keys[is_allowed], count)
        indices = np.r_[np.flatnonzero(is_allowed), -1][positions]
        return indices, np.exp(-distances) * (positions >= 0)

    def predict_retrieval_logits(
        self, evidence: FloatArray, features: FloatArray, allowed_shots: Collection[int]
    ) -> FloatArray:
        cases, _ = self.find_cases(evidence, features, allowed_shots, _VOTE_COUNT)
        labels = np.where(cases >= 0, self.cases.labels[cases], -1)
        votes = [(labels == label).sum(1) for label in range(self.physics_weights.shape[2])]
        return np.log(np.stack(votes, axis=1) + _PRIOR_VOTE_COUNT)


def scale_evidence(evidence_ranges: FloatArray, raw_evidence: FloatArray) -> FloatArray:
    """Return scores in [0, 1]. A score is NaN if its signal is missing or if it never varied."""
    low, high = evidence_ranges
    return np.clip((raw_evidence - low) / np.where(high > low, high - low, np.nan), 0, 1)


def compute_prototype_activations(definitions: Definitions, evidence: FloatArray) -> FloatArray:
    """Return each row's match with each prototype over the available evidence, or else 0."""
    names = list(definitions.evidence)
    activations = np.zeros((len(evidence), len(definitions.prototypes)), np.float32)
    for index, prototype in enumerate(definitions.prototypes.values()):
        columns = [names.index(name) for name in prototype.pattern]
        errors = (evidence[:, columns] - list(prototype.pattern.values())) / _PROTOTYPE_TOLERANCE
        counts = np.count_nonzero(~np.isnan(errors), axis=1)
        activations[:, index] = np.exp(-np.nansum(errors**2, 1) / np.maximum(counts, 1))
        activations[counts == 0, index] = 0
    return activations


def compute_physics_inputs(definitions: Definitions, evidence: FloatArray) -> FloatArray:
    activations = compute_prototype_activations(definitions, evidence)
    return np.hstack([np.nan_to_num(2 * evidence - 1), activations])


def compute_keys(evidence: FloatArray, key_features: FloatArray) -> FloatArray:
    parts = np.nan_to_num(4 * evidence - 2), key_features
    return np.hstack([part / part.shape[1] ** 0.5 for part in parts], dtype=np.float32)


def fit_physics_weights(
    inputs: FloatArray, labels: IntArray, class_count: int, row_masks: Sequence[np.ndarray]
) -> FloatArray:
    """Fit a member to each mask's rows. One row of zeros per class keeps absent classes defined."""
    from sklearn.linear_model import LogisticRegression

    weights = np.zeros((len(row_masks), inputs.shape[1] + 1, class_count), np.float32)
    for member_weights, mask in zip(weights, row_masks, strict=True):
        regression = LogisticRegression(alpha=_PHYSICS_REGULARIZATION, max_iter=500).fit(
            np.vstack([inputs[mask], np.zeros((class_count, inputs.shape[1]))]),
            np.r_[labels[mask], np.arange(class_count)],
        )
        # With two classes, scikit-learn returns only the second class's coefficients.
        coefficients = np.vstack([regression.coef_.T, regression.intercept_])
        member_weights[:, -coefficients.shape[1] :] = coefficients
    return weights
