"""Fit an ELM detector to labeled ELM times."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.optimize import minimize
from scipy.special import expit

from fusion_core.arrays import BoolArray, FloatArray
from fusion_core.elm.events.candidates import Candidates
from fusion_core.elm.events.detector import (
    create_features,
    find_elm_candidates,
    load_default_detector,
)
from fusion_core.elm.events.metrics import MATCH_TOLERANCE_S
from fusion_core.elm.events.parameters import ElmDetector
from fusion_core.shots.shot import Shot

# The precision of the Gaussian prior about the default coefficients.
_PRIOR_PRECISION = 8.0
_INTERCEPT_PRECISION_FACTOR = 0.1
_MAX_CANDIDATE_COUNT = 200_000


class LabeledCandidates(NamedTuple):
    features: Mapping[str, FloatArray]
    is_elm: BoolArray
    weights: FloatArray


def fit_elm_detector(
    examples: Iterable[tuple[Shot, pl.DataFrame | None]], signal_name: str
) -> ElmDetector | None:
    """Adapt the default detector, or return None if no shot has a labeled ELM.

    An example is a shot and its out-of-fold state predictions, if any. Shots without `elm_times`
    are skipped, and no shot is read after `_MAX_CANDIDATE_COUNT` candidates.
    """
    parts = []
    candidate_count = 0
    for shot, predictions in examples:
        if shot.elm_times is None or signal_name not in shot.signals:
            continue
        candidates = find_elm_candidates(shot.time, shot.signals[signal_name])
        is_elm = label_candidates(candidates, shot.elm_times)
        features = create_features(candidates, predictions)
        parts.append(LabeledCandidates(features, is_elm, np.ones(len(is_elm))))
        candidate_count += len(is_elm)
        if candidate_count >= _MAX_CANDIDATE_COUNT:
            break
    if not any(part.is_elm.any() for part in parts):
        return None
    return fit_coefficients(parts, load_default_detector(), _PRIOR_PRECISION)


def label_candidates(candidates: Candidates, elm_times: FloatArray) -> BoolArray:
    """For each of `elm_times`, mark the largest unmarked candidate within the match tolerance."""
    is_elm = np.zeros(len(candidates.peak_times), bool)
    starts = np.searchsorted(candidates.peak_times, elm_times - MATCH_TOLERANCE_S)
    stops = np.searchsorted(candidates.peak_times, elm_times + MATCH_TOLERANCE_S)
    for start, stop in zip(starts, stops, strict=True):
        indices = start + np.flatnonzero(~is_elm[start:stop])
        if len(indices):
            is_elm[indices[candidates.sizes[indices].argmax()]] = True
    return is_elm


def fit_coefficients(
    parts: list[LabeledCandidates],
    prior: ElmDetector,
    prior_precision: float,
    initial: ElmDetector | None = None,
) -> ElmDetector:
    """Return the maximum a posteriori detector over the features that all `parts` have.

    A feature that `prior` lacks has prior mean 0 and is centered on the labeled ELMs.
    """
    names = [name for name in parts[0].features if all(name in part.features for part in parts)]
    matrix = np.column_stack([np.concatenate([p.features[name] for p in parts]) for name in names])
    is_elm = np.concatenate([part.is_elm for part in parts])
    is_new = np.array([name not in prior.coefficients for name in names])
    centers = np.where(is_new, np.median(matrix[is_elm], axis=0), 0)
    objective = _Objective(
        np.column_stack([np.ones(len(matrix)), matrix - centers]),
        is_elm,
        np.concatenate([part.weights for part in parts]),
        _flatten_coefficients(prior, names),
        prior_precision * np.repeat([_INTERCEPT_PRECISION_FACTOR, *[1] * len(names)], 2),
    )
    result = minimize(
        objective.compute_loss_and_gradient,
        _flatten_coefficients(initial or prior, names),
        method="trust-exact",
        jac=True,
        hess=objective.compute_fisher_matrix,
        options={"maxiter": 40, "gtol": 0.02},
    )
    intercepts, *coefficients = result.x.reshape(-1, 2).round(4)
    return ElmDetector(
        intercepts=(intercepts - centers @ coefficients).round(4).tolist(),
        coefficients=dict(zip(names, np.array(coefficients).tolist(), strict=True)),
    )


def _flatten_coefficients(detector: ElmDetector, names: list[str]) -> FloatArray:
    coefficients = [detector.coefficients.get(name, (0.0, 0.0)) for name in names]
    return np.ravel([detector.intercepts, *coefficients])


class _Objective(NamedTuple):
    """The negative log-posterior of the flattened (feature, score) coefficients."""

    matrix: FloatArray
    is_elm: BoolArray
    weights: FloatArray
    prior_means: FloatArray
    prior_precisions: FloatArray

    def compute_loss_and_gradient(self, coefficients: FloatArray) -> tuple[float, FloatArray]:
        scores, jacobian = self._compute_scores(coefficients)
        deviations = coefficients - self.prior_means
        loss = self.weights @ (np.logaddexp(0, scores) - self.is_elm * scores)
        gradient = jacobian.T @ (self.weights * (expit(scores) - self.is_elm))
        penalty_gradient = self.prior_precisions * deviations
        return float(loss + penalty_gradient @ deviations / 2), gradient + penalty_gradient

    def compute_fisher_matrix(self, coefficients: FloatArray) -> FloatArray:
        scores, jacobian = self._compute_scores(coefficients)
        curvatures = self.weights * expit(scores) * expit(-scores)
        return (jacobian.T * curvatures) @ jacobian + np.diag(self.prior_precisions)

    def _compute_scores(self, coefficients: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the log-odds, and their derivatives with respect to `coefficients`."""
        linear_scores = self.matrix @ coefficients.reshape(-1, 2)
        scores = np.logaddexp(linear_scores[:, 0], linear_scores[:, 1])
        responsibilities = np.exp(linear_scores - scores[:, None])
        jacobian = self.matrix[:, :, None] * responsibilities[:, None]
        return scores, jacobian.reshape(len(scores), -1)
