"""Stateful scorers of one shot's feature rows: compiled for ensembles, generic for the rest."""

from typing import Protocol

import numpy as np
from numba import njit

from fusion_core.arrays import Array, FloatArray
from fusion_core.disruption.classifiers.base import Classifier, SupportsContributions
from fusion_core.disruption.classifiers.components import Network, Scorer
from fusion_core.disruption.classifiers.registry import BuiltinClassifier
from fusion_core.disruption.ensemble_kernels import (
    COMPONENT_DTYPE,
    COUNTERS_DTYPE,
    EnsembleState,
    explain_latest_rows,
    update_score_block,
)
from fusion_core.disruption.network_kernels import (
    HIDDEN_SIZE,
    NetworkWeights,
    create_network_state,
)
from fusion_core.errors import DataError
from fusion_core.trees.ensemble import Forest

# After this many time constants, a row's weight in the exponential mean is below 1e-8.
_MEMORY_TIME_CONSTANTS = 20


class RowScorer(Protocol):
    def push(self, features: FloatArray) -> FloatArray:
        """Return each row's smoothed score in the first column."""

    def push_and_explain(self, features: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the smoothed scores, and the contributions (rows, channels) to them."""

    def explain_last_row(self) -> FloatArray:
        """Return each channel's contribution to the latest score."""


class EnsembleTables:
    """The constant arrays of `EnsembleState`, which all shots share."""

    def __init__(self, scorer: Scorer, period: int) -> None:
        cores = [component.core for component in scorer.components]
        forests = [core for core in cores if isinstance(core, Forest)]
        self.network = cores[-1].weights if isinstance(cores[-1], Network) else _EMPTY_NETWORK
        self.forest = Forest.from_forests(forests or [_EMPTY_FOREST])
        tree_counts = np.array([len(forest.roots) for forest in forests], int)
        forest_indices = np.repeat(np.arange(len(forests)), tree_counts)
        groups = forest_indices * period + np.arange(len(forest_indices)) % period
        order = np.argsort(groups, kind="stable")
        self.roots = self.forest.roots[order].astype(np.uint32)
        first_groups = period * np.arange(len(forests))[:, None]
        self.group_starts = np.searchsorted(groups[order], first_groups + np.arange(period + 1))
        self.components = np.array(
            [
                (component.weight, component.is_logistic, core.base_value, 0.0)
                for component in scorer.components
                if isinstance(core := component.core, Forest | Network)
            ],
            COMPONENT_DTYPE,
        )

    def create_state(
        self, smoothing_steps: float, feature_count: int, channel_count: int
    ) -> EnsembleState:
        period = self.group_starts.shape[1] - 1
        memory_row_count = period + count_memory_rows(smoothing_steps)
        return EnsembleState(
            smoothing_rate=1 / smoothing_steps,
            trees=self.forest.create_state(),
            roots=self.roots,
            group_starts=self.group_starts,
            network=create_network_state(self.network, memory_row_count // period + 2),
            components=self.components.copy(),
            counters=np.zeros(1, COUNTERS_DTYPE),
            features=np.zeros((memory_row_count, feature_count), np.float32),
            group_outputs=np.zeros((len(self.components), period)),
            feature_contributions=np.zeros(feature_count),
            group_contributions=np.zeros((len(self.components), period, channel_count)),
            contributions=np.zeros(channel_count),
        )


class CompiledScorer:
    """`push` also returns each component's smoothed output, after the score."""

    def __init__(self, state: EnsembleState) -> None:
        self._state = state

    def push(self, features: FloatArray) -> FloatArray:
        return self._score(features, explained_row_count=0)[0]

    def push_and_explain(self, features: FloatArray) -> tuple[FloatArray, FloatArray]:
        outputs, contributions = self._score(features, len(features))
        return outputs[:, 0], contributions

    def explain_last_row(self) -> FloatArray:
        explain_latest_rows(self._state, len(self._state.features), False)
        return self._state.contributions

    def _score(self, features: FloatArray, explained_row_count: int) -> tuple[Array, Array]:
        outputs = np.empty((len(features), 1 + len(self._state.components)))
        contributions = np.empty((explained_row_count, len(self._state.contributions)))
        update_score_block(self._state, features, outputs, contributions)
        return outputs, contributions


class GenericScorer:
    """Calls any `Classifier`. Without `SupportsContributions`, the contributions are NaN."""

    def __init__(self, classifier: Classifier, smoothing_steps: float, channel_count: int) -> None:
        self._classifier = classifier
        self._rate = 1 / smoothing_steps
        self._memory_row_count = 1 + count_memory_rows(smoothing_steps)
        self._mean = np.full(1, np.nan)
        self._mean_contributions = np.full(channel_count, np.nan)
        self._recent_features: list[FloatArray] = []

    def push(self, features: FloatArray) -> FloatArray:
        if not len(features):
            return np.empty((0, 1))
        self._recent_features.extend(features[-self._memory_row_count :].copy())
        del self._recent_features[: -self._memory_row_count]
        scores = np.array(self._classifier.predict_scores(features), float)
        if scores.shape != (len(features),) or not np.isfinite(scores).all():
            raise DataError(
                f"{type(self._classifier).__name__}.predict_scores must return one finite score "
                f"for each of {len(features)} rows, also where features are NaN."
            )
        return _smooth_columns(scores[:, None], self._rate, self._mean)

    def push_and_explain(self, features: FloatArray) -> tuple[FloatArray, FloatArray]:
        return self.push(features)[:, 0], self._explain(features, self._mean_contributions)

    def explain_last_row(self) -> FloatArray:
        initial_means = np.full(len(self._mean_contributions), np.nan)
        return self._explain(np.array(self._recent_features), initial_means)[-1]

    def _explain(self, features: FloatArray, means: FloatArray) -> FloatArray:
        if not len(features) or not isinstance(self._classifier, SupportsContributions):
            return np.full((len(features), len(means)), np.nan)
        contributions = self._classifier.compute_contributions(features)[1]
        by_channel = contributions.reshape(len(features), len(means), -1).sum(2, dtype=float)
        return _smooth_columns(by_channel, self._rate, means)


def compile_classifier(classifier: Classifier, period: int) -> EnsembleTables | None:
    """Return the tables of a sum of forests and a network on raw features, and otherwise None."""
    if isinstance(classifier, BuiltinClassifier) and all(
        isinstance(component.core, Forest | Network) and component.standardization is None
        for component in classifier.scorer.components
    ):
        return EnsembleTables(classifier.scorer, period)
    return None


def count_memory_rows(smoothing_steps: float) -> int:
    """Return how many earlier rows influence an exponential mean."""
    return int(_MEMORY_TIME_CONSTANTS * smoothing_steps) if smoothing_steps > 1 else 0


@njit(cache=True, nogil=True)
def _smooth_columns(values: Array, rate: float, means: Array) -> Array:
    """Replace `values` by their exponential means, which continue from `means` unless NaN."""
    for i in range(len(values)):
        for j in range(len(means)):
            is_first = np.isnan(means[j])
            means[j] = values[i, j] if is_first else means[j] + rate * (values[i, j] - means[j])
            values[i, j] = means[j]
    return values


_EMPTY_FOREST = Forest(
    roots=np.zeros(0, np.int32),
    feature=np.zeros(0, np.int32),
    threshold=np.zeros(0),
    left=np.zeros(0, np.int32),
    share=np.zeros(0),
    value=np.zeros((0, 1)),
)
_EMPTY_NETWORK = NetworkWeights(
    centers=np.zeros(0, np.float32),
    scales=np.zeros(0, np.float32),
    lags=np.zeros(0, np.int64),
    encoder_weight=np.zeros((0, HIDDEN_SIZE), np.float32),
    encoder_bias=np.zeros(0, np.float32),
    convolution_weight=np.zeros((0, HIDDEN_SIZE, HIDDEN_SIZE), np.float32),
    convolution_bias=np.zeros(0, np.float32),
    output_weight=np.zeros(0, np.float32),
    output_bias=np.zeros(0, np.float32),
)
