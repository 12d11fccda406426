"""Cross-fit a disruption model, and calibrate it on the out-of-fold scores."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.datasets.cross_fitting import TrainingPlan, create_training_plan
from fusion_core.datasets.dataset import Dataset
from fusion_core.disruption.alarms import AlarmRule, ScoreSeries, WarningTimeWindow
from fusion_core.disruption.blending import (
    COMPONENT_NAMES,
    create_blended_series,
    select_blend_weights,
)
from fusion_core.disruption.classifiers.base import TrainingSet
from fusion_core.disruption.classifiers.registry import AUTO, BuiltinClassifier, create_classifier
from fusion_core.disruption.config import DisruptionTrainingConfig
from fusion_core.disruption.model import DisruptionMetadata, DisruptionModel
from fusion_core.disruption.predictor import Predictor, PredictorDesign
from fusion_core.disruption.sampling import RowSample
from fusion_core.disruption.survival import SurvivalModel
from fusion_core.disruption.targets import LabeledShot, get_targets
from fusion_core.disruption.thresholds import calibrate_alarm_rule, compute_minimum_shot_count
from fusion_core.models.input_profile import InputProfile
from fusion_core.parallel import map_sequential, map_threaded
from fusion_core.progress import log

# The served model's highest score is estimated on at most this many disruptive shots.
_MAX_PROBED_SHOT_COUNT = 50


@dataclass(frozen=True)
class TrainingData:
    """Shots of a study with their sampled rows, ready to fit on any subset."""

    config: DisruptionTrainingConfig
    shots: Mapping[int, LabeledShot]
    sample: RowSample

    @classmethod
    def from_dataset(
        cls, label: str, dataset: Dataset, config: DisruptionTrainingConfig, shots: Sequence[int]
    ) -> Self:
        design = PredictorDesign.from_config(
            config, tuple(dataset.data_schema.table_schema.signals)
        )
        labeled_shots = [LabeledShot.from_resampled(dataset[shot], config.dt_s) for shot in shots]
        sample = RowSample.from_shots(f"{label}: features", labeled_shots, design, config)
        return cls(config, dict(zip(shots, labeled_shots, strict=True)), sample)

    def fit_shots(self, shots: Collection[int], seed_offset: int = 0) -> Predictor:
        return self.fit_rows(self.sample.select_shots(shots), seed_offset)

    def fit_rows(self, training_set: TrainingSet, seed_offset: int = 0) -> Predictor:
        classifier = create_classifier(self.config.model, self.config.model_params)
        classifier.fit(training_set, seed=self.config.seed + seed_offset)
        return Predictor(self.sample.design, classifier)


def train_model(
    study_name: str,
    dataset: Dataset,
    config: DisruptionTrainingConfig,
    plan: TrainingPlan | None = None,
) -> DisruptionModel:
    """Fit one predictor per fold of `plan`, and the served one on all its training shots."""
    plan = plan or create_training_plan(dataset)
    data = TrainingData.from_dataset(study_name, dataset, config, plan.training_shots)
    shot_lists = [plan.training_shots, *(fold.training_shots for fold in plan.folds)]
    # LightGBM runs on one thread here. Other classifiers use all cores, or are not thread-safe.
    parallel_map = map_threaded if config.model in (AUTO, "lightgbm") else map_sequential
    predictors = parallel_map(data.fit_shots, shot_lists, f"{study_name}: fitting")
    held_out = [LabeledShot.from_resampled(dataset[n], config.dt_s) for n in plan.held_out_shots]
    fold_indices = plan.fold_indices
    outputs = map_threaded(
        lambda shot: predictors[1 + fold_indices[shot.number]].compute_outputs(shot.rows),
        held_out,
        f"{study_name}: out-of-fold scores",
    )
    blend_weights: dict[str, float] = {}
    if config.model == AUTO:
        outputs = [columns[:, 1:] for columns in outputs]
        weights = select_blend_weights(held_out, outputs, _get_weights(predictors[0]), config)
        predictors = [_reweight_predictor(predictor, weights) for predictor in predictors]
        blend_weights = dict(zip(COMPONENT_NAMES, weights.round(6).tolist(), strict=False))
    else:
        outputs = [columns[:, :1] for columns in outputs]
        weights = np.ones(1)
    all_series = create_blended_series(held_out, outputs, weights)
    labeled_shots = [data.shots[n] for n in dataset.exclude_adopted(plan.training_shots)]
    rule, survival = _calibrate_outputs(
        study_name, all_series, predictors[0], labeled_shots, config
    )
    metadata = DisruptionMetadata(
        task="disruption",
        data_schema=dataset.data_schema,
        fitted_on={"classifier, its scaler and its folds": plan.training_shots},
        tuned_on={"alarm thresholds, calibration and blend": plan.held_out_shots},
        study=DisruptionTrainingConfig.from_subclass(config),
        alarm=rule,
        survival=survival,
        fold_indices=fold_indices,
        blend_weights=blend_weights,
    )
    is_current = np.array(list(dataset.data_schema.table_schema.signals)) == "ip"
    profile = InputProfile.from_dataset(dataset, plan.training_shots, config, is_current)
    return DisruptionModel(metadata, profile, predictors[0], predictors[1:])


def _calibrate_outputs(
    study_name: str,
    all_series: Sequence[ScoreSeries],
    served: Predictor,
    training_shots: Sequence[LabeledShot],
    config: DisruptionTrainingConfig,
) -> tuple[AlarmRule, SurvivalModel]:
    budget = config.false_alarm_budget
    normal_count = sum(not series.is_disruptive for series in all_series)
    if 0 < normal_count < compute_minimum_shot_count(budget):
        log.warning(
            f"{study_name}: false_alarm_budget={budget:g} requires "
            f"{compute_minimum_shot_count(budget)} normal shots. With {normal_count}, expect a "
            f"false-alarm rate of {1 / (normal_count + 1):.0%}."
        )
    disruptive_shots = [shot for shot in training_shots if shot.is_disruptive]
    fitted_series = map_threaded(
        served.compute_score_series,
        disruptive_shots[:_MAX_PROBED_SHOT_COUNT],
        f"{study_name}: score range",
    )
    target = get_targets(config)[0]
    if not any(target.is_positive(series.time_to_disruption_s).any() for series in all_series):
        log.warning(
            f"{study_name}: no disruptive shot can be held out, so probability is calibrated on "
            "training shots and is too high. Add disruptive shots."
        )
        all_series = [*all_series, *fitted_series]
    max_score = max((float(series.scores.max(initial=0)) for series in fitted_series), default=1.0)
    window = WarningTimeWindow(config.min_warning_s, config.max_warning_s)
    rule = calibrate_alarm_rule(all_series, window, budget, max_score)
    return rule, SurvivalModel.fit(all_series, target, config.dt_s)


def _get_weights(predictor: Predictor) -> FloatArray:
    assert isinstance(predictor.classifier, BuiltinClassifier)
    return np.array([component.weight for component in predictor.classifier.scorer.components])


def _reweight_predictor(predictor: Predictor, weights: FloatArray) -> Predictor:
    classifier = predictor.classifier
    assert isinstance(classifier, BuiltinClassifier)
    return replace(
        predictor, classifier=classifier.from_scorer(classifier.scorer.replace_weights(weights))
    )
