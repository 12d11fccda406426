"""From a shot's scored rows to its smoothed scores and their explanation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.disruption.alarms import ScoreSeries
from fusion_core.disruption.classifiers.base import Classifier, SupportsContributions
from fusion_core.disruption.classifiers.registry import AUTO, get_window_shape
from fusion_core.disruption.config import DisruptionTrainingConfig
from fusion_core.disruption.ensemble_kernels import EnsembleState
from fusion_core.disruption.features import FeatureExtractor, FeatureStream
from fusion_core.disruption.scorers import (
    CompiledScorer,
    EnsembleTables,
    GenericScorer,
    RowScorer,
    compile_classifier,
    count_memory_rows,
)
from fusion_core.disruption.targets import LabeledShot

_MAX_PERIOD = 10


@dataclass(frozen=True)
class PredictorDesign:
    """What a study's settings fix before fitting.

    Each tree is evaluated once in `period` rows, and `lags` counts periods. The score is then
    averaged exponentially with a time constant of `smoothing_steps` rows.
    """

    extractor: FeatureExtractor
    period: int
    lags: tuple[int, ...]
    smoothing_steps: float

    @classmethod
    def from_config(cls, config: DisruptionTrainingConfig, signal_names: Sequence[str]) -> Self:
        extractor = FeatureExtractor.from_config(
            config, signal_names, get_window_shape(config.model)
        )
        smoothing_steps = max(1.0, round(config.smooth_s / config.dt_s, 9))
        if config.model != AUTO:
            return cls(extractor, 1, (0,), smoothing_steps)
        period = min(int(smoothing_steps), _MAX_PERIOD)
        lags = {0, *(max(1, round(steps / period)) for steps in extractor.window_steps)}
        return cls(extractor, period, tuple(sorted(lags)), smoothing_steps - period + 1)

    def extract_rows(self, rows: FloatArray, positions: IntArray) -> FloatArray:
        """Return the classifier's input at `positions`: the features at each of `lags`."""
        lagged = np.maximum(positions[:, None] - self.period * np.array(self.lags), 0)
        features = self.extractor.extract_rows(rows, lagged)
        return features.reshape(len(positions), len(self.lags) * features.shape[-1])


@dataclass(frozen=True)
class Predictor:
    """Its methods take the scored rows of one shot, in order."""

    design: PredictorDesign
    classifier: Classifier

    @cached_property
    def _tables(self) -> EnsembleTables | None:
        return compile_classifier(self.classifier, self.design.period)

    @property
    def has_contributions(self) -> bool:
        return isinstance(self.classifier, SupportsContributions)

    def create_ensemble_state(self) -> EnsembleState | None:
        """Return the initial state of the scoring kernels, or None if they do not apply."""
        extractor = self.design.extractor
        if self._tables is None:
            return None
        counts = (len(extractor.feature_names), len(extractor.channels))
        return self._tables.create_state(self.design.smoothing_steps, *counts)

    def create_scorer(self) -> RowScorer:
        if state := self.create_ensemble_state():
            return CompiledScorer(state)
        channel_count = len(self.design.extractor.channels)
        return GenericScorer(self.classifier, self.design.smoothing_steps, channel_count)

    def compute_outputs(self, rows: FloatArray) -> FloatArray:
        """Return the unclipped scores, and any further columns of `RowScorer.push`."""
        blocks = FeatureStream(self.design.extractor).generate_blocks(rows)
        return np.concatenate(list(map(self.create_scorer().push, blocks)))

    def compute_score_series(self, shot: LabeledShot) -> ScoreSeries:
        scores = self.compute_outputs(shot.rows)[:, 0].clip(0, 1)
        return ScoreSeries(scores, shot.time_to_disruption_s, shot.is_disruptive)

    def explain(self, rows: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the unclipped scores, and the contributions (rows, channels) to them."""
        blocks = FeatureStream(self.design.extractor).generate_blocks(rows)
        results = map(self.create_scorer().push_and_explain, blocks)
        scores, contributions = map(np.concatenate, zip(*results, strict=True))
        return scores, contributions

    def explain_last_row(self, rows: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the last row's contributions by channel, and its features."""
        design = self.design
        memory_row_count = count_memory_rows(design.smoothing_steps)
        memory_row_count += design.period * (design.lags[-1] + 2)
        # Earlier rows do not affect the result. The start keeps the phase of the staggering.
        start = max(len(rows) - memory_row_count, 0) // design.period * design.period
        features = design.extractor.extract_rows(rows, np.arange(start, len(rows)))
        scorer = self.create_scorer()
        scorer.push(features)
        return scorer.explain_last_row(), features[-1]
