from dataclasses import dataclass

import numpy as np
import polars as pl

from fusion_core.metrics.bootstrap import (
    BootstrapMetrics,
    compute_bootstrap_interval,
    create_shot_weights,
)
from fusion_core.metrics.estimates import MetricEstimate
from fusion_core.models.base import Model
from fusion_core.models.input_pipeline import InputPipeline
from fusion_core.models.input_profile import InputProfile
from fusion_core.models.metadata import METADATA_FILE, ModelMetadata
from fusion_core.preprocessing.resampling import ResampledShot, compute_grid_times

from .config import ScreeningTrainingConfig

METRIC = "balanced_accuracy"


class ScreeningMetadata(ModelMetadata):
    study: ScreeningTrainingConfig
    threshold: float


@dataclass(frozen=True)
class ScreeningModel(Model):
    @classmethod
    def load(cls, model_directory):
        metadata = ScreeningMetadata.load(model_directory / METADATA_FILE)
        return cls(metadata, InputProfile.load(model_directory))

    def save(self, model_directory):
        self.metadata.save(model_directory / METADATA_FILE)
        self.input_profile.save(model_directory)

    def resample_shot(self, shot):
        return resample_shot(shot, self.metadata.study, self.signals)

    def predict_resampled(self, shot, causal=False, explain=False):
        config = self.metadata.study
        peaks = compute_running_peak(shot, self.signals.index(config.signal))
        times = compute_grid_times(shot.first_step, len(peaks), config.dt_s)
        return pl.DataFrame({"time": times, "flag": (peaks > self.metadata.threshold).astype(int)})


def resample_shot(shot, config, signal_names):
    pipeline = InputPipeline(config, signal_names)
    rows = pipeline.push(shot.time, shot.stack_signals(signal_names))
    return ResampledShot(shot.number, pipeline.first_step, rows, shot.outcome)


def compute_running_peak(shot, column):
    return np.fmax.accumulate(np.abs(shot.values[:, column]))


def compute_balanced_accuracy(flags, labels, weights):
    with np.errstate(invalid="ignore"):
        recalls = [
            (weights * mask * (flags == labels)).sum() / (weights * mask).sum()
            for mask in (labels, ~labels)
        ]
    return np.mean(recalls)


def compute_metrics(assignments):
    """Score each (model, resampled shot) pair by the shot's final flag."""
    pairs = [
        (model.predict_resampled(shot)["flag"][-1], shot.outcome.disruptive)
        for model, shot in assignments
    ]
    flags, labels = np.array(pairs, bool).T
    all_weights = create_shot_weights(len(labels))
    values = np.array(
        [compute_balanced_accuracy(flags, labels, weights) for weights in all_weights]
    )
    interval = compute_bootstrap_interval(values[1:], len(labels))
    estimate = MetricEstimate.from_interval(values[0], interval, len(labels), baseline=0.5)
    min_class_size = int(min(labels.sum(), (~labels).sum()))
    return BootstrapMetrics({METRIC: estimate}, {METRIC: values}, (METRIC,), min_class_size)
