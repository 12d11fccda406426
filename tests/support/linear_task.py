"""A cheap, cross-fitted disruption task on synthetic shots, for tests of the shared machinery."""

from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np
import polars as pl
from pydantic import Field

from fusion_core.config.device import TableSchema
from fusion_core.config.study import LabelKind, ResamplingConfig, SplitConfig
from fusion_core.datasets.cross_fitting import create_training_plan, cross_fit
from fusion_core.datasets.dataset import Dataset, DatasetIndex, Shard
from fusion_core.datasets.splits import SplitAssignment, extend_split_assignment
from fusion_core.metrics.bootstrap import BootstrapMetrics, create_shot_weights
from fusion_core.metrics.estimates import MetricEstimate
from fusion_core.models.base import Model
from fusion_core.models.input_pipeline import InputPipeline
from fusion_core.models.input_profile import InputProfile
from fusion_core.models.metadata import ModelMetadata
from fusion_core.models.streaming import RowStream
from fusion_core.preprocessing.resampling import (
    ResampledShot,
    add_sample_counts,
    compute_grid_times,
)
from fusion_core.shots.shot import Outcome, Shot
from fusion_core.shots.store import DataSchema

SIGNALS = ("ip", "t_e", "li", "z")
DATA_SCHEMA = DataSchema(
    table_schema=TableSchema(signals={name: {} for name in SIGNALS}), classes=(), simulated=True
)
PLASMA_START_INDEX = 20


class LinearConfig(ResamplingConfig):
    """`score_noise` degrades the model, by adding that much of a fixed random number per shot."""

    device: str = "d"
    min_current_a: float = 1e5
    false_alarm_budget: float = 0.1
    score_noise: float = Field(0, ge=0)


@cache
def simulate_shot(number, sample_count=200, separation=1.5):
    """Every third shot is disruptive, and has a higher `li`. Time is in steps of 1 ms."""
    generator = np.random.default_rng(number)
    time_s = np.arange(sample_count) / 1e3
    is_disruptive = number % 3 == 0
    ramp = np.clip((np.arange(sample_count) - PLASMA_START_INDEX + 1) / 5, 0.002, 1)
    noise = 1 + 0.01 * generator.normal(size=(3, sample_count))
    signals = {
        "ip": generator.uniform(1e6, 2e6) * ramp * noise[0],
        "t_e": generator.uniform(2e3, 4e3) * ramp * noise[1],
        "li": (1 + 0.1 * (generator.normal() + separation * is_disruptive)) * noise[2],
        "z": 0.01 * generator.normal(size=sample_count),
    }
    outcome = Outcome(t_disrupt=time_s[-1] if is_disruptive else None, origin="test")
    return Shot(number, time_s, signals, outcome=outcome)


def resample_shot(shot, config):
    pipeline = InputPipeline(config, SIGNALS)
    rows = pipeline.push(shot.time, shot.stack_signals(SIGNALS))
    resampled = ResampledShot(shot.number, pipeline.first_step, rows, shot.outcome)
    return add_sample_counts(resampled, config, shot.time)


class MemoryDataset(Dataset):
    def __getitem__(self, shot):
        return resample_shot(self.read_native_shot(shot), LinearConfig())


def create_memory_dataset(shots, previous=None, **split):
    """Extend the split of the `previous` dataset to `shots`."""
    config = SplitConfig(device="d", split=split)
    assignment = previous.split_assignment if previous else SplitAssignment({}, config=config)
    by_number = {shot.number: shot for shot in shots}
    shards = {
        shot.number: Shard(
            key="",
            sampling_step_s=1e-3,
            outcome=shot.outcome,
            classes=(int(shot.outcome.disruptive),),
            label_hash=str(shot.outcome.t_disrupt),
        )
        for shot in shots
    }
    strata = {number: str(shard.classes) for number, shard in shards.items()}
    assignment = extend_split_assignment(assignment, assignment.rule, strata)
    index = DatasetIndex(data_schema=DATA_SCHEMA, shards=shards)
    return MemoryDataset(None, index, assignment, by_number.__getitem__)


class LinearPrediction(NamedTuple):
    time: float
    probability: float
    status: str = ""


class LinearStream(RowStream):
    def _predict_row(self, time_s, row):
        return LinearPrediction(time_s, float(np.nan_to_num(row[2])) / 100)


@dataclass(frozen=True)
class LinearModel(Model):
    """A shot's score is `weight` times its mean `li`. Each row's probability is low."""

    weight: float = 1.0
    threshold: float = 0.0
    fold_models: dict = field(default_factory=dict)

    def score_shot(self, shot):
        noise = np.random.default_rng([1, shot.number]).normal()
        return self.weight * shot.signals["li"].mean() + self.metadata.study.score_noise * noise

    def select_held_out_model(self, shot_number):
        return self.fold_models.get(shot_number) or super().select_held_out_model(shot_number)

    def resample_shot(self, shot):
        return resample_shot(shot, self.metadata.study)

    def predict_resampled(self, shot, causal=False, explain=False):
        time_s = compute_grid_times(shot.first_step, len(shot.values), self.metadata.study.dt_s)
        probability = np.nan_to_num(shot.values[:, 2]).astype(float) / 100
        return pl.DataFrame({"time": time_s, "probability": probability})

    def stream(self, shot=None):
        return LinearStream(self)

    def save(self, model_directory):
        self.input_profile.save(model_directory)


def train_linear_model(dataset, input_profile=None, **settings):
    """Pass an earlier model's `input_profile` to save the time of fitting one."""
    dataset = dataset.exclude_test_shots()
    config = LinearConfig(**settings)
    plan = create_training_plan(dataset)
    required = np.array([name == "ip" for name in SIGNALS])
    profile = input_profile or InputProfile.from_dataset(
        dataset, plan.training_shots, config, required
    )

    def fit_model(numbers):
        shots = [dataset.read_native_shot(number) for number in numbers]
        is_disruptive = np.array([shot.outcome.disruptive for shot in shots])
        levels = np.array([shot.signals["li"].mean() for shot in shots])
        weight = np.sign(levels[is_disruptive].mean() - levels[~is_disruptive].mean())
        metadata = ModelMetadata(
            task="linear", origin=DATA_SCHEMA, fitted_on={"w": numbers}, tuned_on={}, study=config
        )
        model = LinearModel(metadata, profile, weight)
        normal_scores = [model.score_shot(shot) for shot in shots if not shot.outcome.disruptive]
        return replace(model, threshold=np.quantile(normal_scores, 1 - config.false_alarm_budget))

    models = cross_fit(lambda fold: fit_model(fold.training_shots), plan.folds)
    fold_models = {shot: models[index] for shot, index in plan.fold_indices.items()}
    return replace(fit_model(plan.training_shots), fold_models=fold_models)


class LinearTask:
    """The part of `Task` that the gate uses."""

    name = "linear"
    label_kind = LabelKind.EVENT

    def compute_metrics(self, assignments, config):
        rows = [(m.score_shot(s), m.threshold, s.outcome.disruptive) for m, s in assignments]
        scores, thresholds, labels = np.transpose(rows)
        weights = create_shot_weights(len(rows))
        positives = weights * labels
        negatives = weights * (1 - labels)
        with np.errstate(invalid="ignore"):
            ordered_pairs = ((positives @ (scores[:, None] > scores)) * negatives).sum(1)
            resamples = {
                "shot_auc": ordered_pairs / (positives.sum(1) * negatives.sum(1)),
                "caught": positives @ (scores > thresholds) / positives.sum(1),
                "false_alarm": negatives @ (scores > thresholds) / negatives.sum(1),
            }
        estimates = {
            name: MetricEstimate.from_interval(values[0], (0, 1), len(rows), 0.5)
            for name, values in resamples.items()
        }
        min_stratum_size = int(min(labels.sum(), (1 - labels).sum()))
        return BootstrapMetrics(estimates, resamples, tuple(resamples), min_stratum_size)
