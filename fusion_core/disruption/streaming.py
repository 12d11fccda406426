"""Disruption predictions sample by sample, from the same kernels as those of a whole shot."""

from typing import NamedTuple

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.disruption.alarms import update_alarm_counter
from fusion_core.disruption.features import FeatureStream
from fusion_core.disruption.model import DisruptionModel
from fusion_core.disruption.output_kernels import format_causes, list_cause_labels, predict_survival
from fusion_core.disruption.stream_kernels import (
    ALARM,
    FIRST_CAUSE,
    PROBABILITY,
    SCORE,
    STATUS,
    TIME,
    create_stream_program,
)
from fusion_core.models.input_check import STATUS_NAMES
from fusion_core.models.streaming import PredictionStream, ProgramStream, RowStream
from fusion_core.preprocessing.plasma_mask import PlasmaMask


class DisruptionPrediction(NamedTuple):
    """A row of `DisruptionModel.predict`, with NaN for an empty number."""

    time: float
    probability: float
    alarm: int
    causes: str | None
    score: float
    time_to_disruption_s: float
    time_to_disruption_low_s: float
    time_to_disruption_high_s: float
    status: str


def create_stream(model: DisruptionModel) -> PredictionStream[DisruptionPrediction]:
    if model.metadata.study.features or model.predictor.create_ensemble_state() is None:
        return PythonStream(model)
    return KernelStream(model)


class KernelStream(ProgramStream[DisruptionPrediction]):
    def __init__(self, model: DisruptionModel) -> None:
        checker = model.create_input_checker()
        super().__init__(model, checker, create_stream_program(model, checker))
        self._cause_labels = list_cause_labels(model.channels)
        self._causes: str | None = None

    def _create_prediction(self, outputs: list[float]) -> DisruptionPrediction:
        if outputs[ALARM] and self._causes is None:
            self._causes = format_causes(outputs[FIRST_CAUSE:], self._cause_labels)
        return DisruptionPrediction._make(
            (
                outputs[TIME],
                outputs[PROBABILITY],
                int(outputs[ALARM]),
                self._causes,
                *outputs[SCORE:STATUS],
                STATUS_NAMES[int(outputs[STATUS])],
            )
        )


class PythonStream(RowStream[DisruptionPrediction]):
    """Serves plugin features, and classifiers that the scoring kernels do not cover."""

    def __init__(self, model: DisruptionModel) -> None:
        super().__init__(model)
        config = model.metadata.study
        self._model = model
        self._plasma_mask = PlasmaMask(config, model.signals, config.min_current_a)
        self._features = FeatureStream(model.predictor.design.extractor)
        self._scorer = model.predictor.create_scorer()
        self._counter = 0
        self._is_alarmed = False
        self._causes: str | None = None

    def _predict_row(self, time_s: float, row: FloatArray) -> DisruptionPrediction:
        score = np.nan
        survival = np.array([0.0, np.nan, np.nan, np.nan])
        if self._plasma_mask.push(row[None])[0] and not np.isnan(row).all():
            features = self._features.push(row[None])
            score = self._scorer.push(features).item(0)
            clipped_score = min(max(score, 0.0), 1.0)
            self._update_alarm(clipped_score, features[0])
            predict_survival(self._model.survival_table, clipped_score, self._is_alarmed, survival)
        probability, *times_s = survival.tolist()
        return DisruptionPrediction._make(
            (time_s, probability, int(self._is_alarmed), self._causes, score, *times_s, "")
        )

    def _update_alarm(self, score: float, features: FloatArray) -> None:
        rule = self._model.metadata.alarm
        self._counter = update_alarm_counter(self._counter, score, rule.high, rule.low)
        if self._counter > rule.hold and not self._is_alarmed:
            self._is_alarmed = True
            self._causes = self._model.describe_causes(self._scorer.explain_last_row(), features)
