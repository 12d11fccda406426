"""A trained disruption model: its metadata, its classifier and those of its folds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from fusion_core.arrays import Array, FloatArray, IntArray
from fusion_core.disruption.alarms import AlarmRule
from fusion_core.disruption.classifiers.components import encode_component_header, select_tensors
from fusion_core.disruption.classifiers.registry import CLASSIFIERS
from fusion_core.disruption.config import DisruptionTrainingConfig
from fusion_core.disruption.features import FeatureExtractor
from fusion_core.disruption.output_kernels import (
    MAX_CAUSE_COUNT,
    format_causes,
    list_cause_labels,
    predict_survival_block,
    select_causes,
)
from fusion_core.disruption.predictor import Predictor, PredictorDesign
from fusion_core.disruption.preprocessing import (
    get_all_missing_mask,
    get_scored_mask,
    resample_shot,
)
from fusion_core.disruption.survival import SurvivalModel, create_identity_table
from fusion_core.errors import DataError
from fusion_core.models.base import Model, OnnxExport
from fusion_core.models.input_profile import InputProfile
from fusion_core.models.metadata import METADATA_FILE, ModelMetadata
from fusion_core.models.stream_program import StreamProgram
from fusion_core.preprocessing.resampling import ResampledShot, compute_grid_times
from fusion_core.shots.shot import Shot
from fusion_core.storage.documents import Record
from fusion_core.storage.tensors import load_arrays, save_arrays

if TYPE_CHECKING:
    from fusion_core.disruption.streaming import DisruptionPrediction
    from fusion_core.models.streaming import PredictionStream

TIME_COLUMNS = ("time_to_disruption_s", "time_to_disruption_low_s", "time_to_disruption_high_s")
_TENSOR_FILE = "scorer.safetensors"
_FORMAT_1_NEIGHBOR_COUNT = 5


class _Format1Component(Record):
    kind: str
    weight: float
    logistic: bool


class DisruptionMetadata(ModelMetadata):
    """A model of format 1 has `parts`, and neither a `survival` model nor folds."""

    study: DisruptionTrainingConfig
    alarm: AlarmRule
    survival: SurvivalModel | None = None
    fold_indices: dict[int, int] = {}
    blend_weights: dict[str, float] = {}
    parts: tuple[_Format1Component, ...] = ()


@dataclass(frozen=True)
class DisruptionModel(Model):
    """`fold_predictors[metadata.fold_indices[shot]]` was not fitted on `shot`."""

    metadata: DisruptionMetadata
    predictor: Predictor
    fold_predictors: Sequence[Predictor] = ()

    def save(self, model_directory: Path) -> None:
        predictors = {f"fold{index}.": p for index, p in enumerate(self.fold_predictors)}
        predictors["" if self.metadata.parts else "served."] = self.predictor
        tensors = {
            prefix + name: tensor
            for prefix, predictor in predictors.items()
            for name, tensor in predictor.classifier.to_tensors().items()
        }
        save_arrays(model_directory / _TENSOR_FILE, tensors)
        self.input_profile.save(model_directory)
        self.metadata.save(model_directory / METADATA_FILE)

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        metadata = DisruptionMetadata.load(model_directory / METADATA_FILE)
        tensors = load_arrays(model_directory / _TENSOR_FILE)
        signal_names = tuple(metadata.data_schema.table_schema.signals)
        design = PredictorDesign.from_config(metadata.study, signal_names)
        if metadata.parts:
            tensors = _migrate_tensors(tensors, metadata.parts)
            design = _migrate_design(design, metadata.study)
        classifier_type = CLASSIFIERS.get_entry(metadata.study.model)
        fold_count = max(metadata.fold_indices.values(), default=-1) + 1
        try:
            served, *folds = (
                Predictor(design, classifier_type.from_tensors(select_tensors(tensors, prefix)))
                for prefix in ["served.", *(f"fold{index}." for index in range(fold_count))]
            )
        except KeyError as error:
            raise DataError(f"{model_directory / _TENSOR_FILE} has no tensor {error}.") from error
        return cls(metadata, InputProfile.load(model_directory), served, folds)

    @property
    def channels(self) -> tuple[str, ...]:
        return self.predictor.design.extractor.channels

    @property
    def direction_window_count(self) -> int:
        """The window count for `select_causes`. In format 1, causes have no direction."""
        return 0 if self.metadata.parts else len(self.predictor.design.extractor.window_steps)

    @cached_property
    def survival_table(self) -> FloatArray:
        survival = self.metadata.survival
        return survival.create_table() if survival else create_identity_table()

    def select_held_out_model(self, shot_number: int) -> Self | None:
        if (index := self.metadata.fold_indices.get(shot_number)) is None:
            return super().select_held_out_model(shot_number)
        return replace(self, predictor=self.fold_predictors[index])

    def stream(self, shot: int | None = None) -> PredictionStream[DisruptionPrediction]:
        from fusion_core.disruption.streaming import create_stream

        return create_stream(self)

    def create_stream_program(self) -> StreamProgram:
        from fusion_core.disruption.stream_kernels import create_stream_program

        return create_stream_program(self, self.create_input_checker())

    def export_onnx(self) -> OnnxExport:
        from fusion_core.disruption.onnx_export import export_onnx

        return export_onnx(self)

    def resample_shot(self, shot: Shot) -> ResampledShot:
        return resample_shot(shot, self.metadata.study, self.metadata.data_schema.table_schema)

    def predict_resampled(
        self, shot: ResampledShot, causal: bool = False, explain: bool = False
    ) -> pl.DataFrame:
        """Return the output columns on the study's grid. They are always causal.

        An alarm stays raised. Without plasma, `probability` is 0 and `score` is empty. With
        `explain`, `base` and each channel's contribution are added, which sum to `score`.
        """
        row_count = len(shot.values)
        indices = np.flatnonzero(get_scored_mask(shot))
        rows = shot.values[indices]
        if explain:
            scores, contributions = self.predictor.explain(rows)
        else:
            scores = self.predictor.compute_outputs(rows)[:, 0]
        clipped_scores = scores.clip(0, 1)
        alarm_index = self.metadata.alarm.find_first_alarm(clipped_scores)
        causes = None if alarm_index is None else self.find_causes(rows[: alarm_index + 1])
        alarm_index = len(rows) if alarm_index is None else alarm_index
        survival = predict_survival_block(self.survival_table, clipped_scores, alarm_index)
        probability, *times_s = _scatter_rows(survival, indices, row_count).T
        probability[(shot.values[:, -1] == 0) & ~get_all_missing_mask(shot)] = 0
        is_alarmed = np.arange(row_count) >= np.r_[indices, row_count][alarm_index]
        columns = {
            "time": compute_grid_times(shot.first_step, row_count, self.metadata.study.dt_s),
            "probability": probability,
            "alarm": is_alarmed.astype(np.int8),
            "causes": pl.Series([None, causes], dtype=pl.String).gather(
                is_alarmed.astype(np.uint32)
            ),
            "score": _scatter_rows(scores, indices, row_count),
            **dict(zip(TIME_COLUMNS, times_s, strict=True)),
        }
        if explain:
            columns["base"] = _scatter_rows(scores - contributions.sum(1), indices, row_count)
            by_channel = _scatter_rows(contributions, indices, row_count).T
            columns |= {f"from_{n}": c for n, c in zip(self.channels, by_channel, strict=True)}
        return pl.DataFrame(columns, nan_to_null=True)

    def find_causes(self, rows: FloatArray) -> str | None:
        """Name the channels that raise the score of the last of a shot's scored `rows` most."""
        return self.describe_causes(*self.predictor.explain_last_row(rows))

    def describe_causes(self, contributions: FloatArray, features: FloatArray) -> str | None:
        if not self.predictor.has_contributions:
            return None
        causes = np.empty(2 * MAX_CAUSE_COUNT)
        select_causes(contributions, features, self.direction_window_count, causes)
        return format_causes(causes.tolist(), list_cause_labels(self.channels))


def _scatter_rows(values: FloatArray, indices: IntArray, row_count: int) -> FloatArray:
    scattered = np.full((row_count, *values.shape[1:]), np.nan)
    scattered[indices] = values
    return scattered


def _migrate_tensors(
    tensors: Mapping[str, Array], parts: Sequence[_Format1Component]
) -> dict[str, Array]:
    """Format 1 has one classifier, and describes its components in the metadata."""
    migrated = dict(tensors)
    for index, part in enumerate(parts):
        header = encode_component_header(part.kind, part.weight, part.logistic)
        header["neighbor_count"] = np.array(_FORMAT_1_NEIGHBOR_COUNT)
        migrated |= {f"{index}.{name}": tensor for name, tensor in header.items()}
    return {f"served.{name}": tensor for name, tensor in migrated.items()}


def _migrate_design(design: PredictorDesign, config: DisruptionTrainingConfig) -> PredictorDesign:
    """Format 1 has exponential windows for every classifier, and ratios of raw samples."""
    signal_names = design.extractor.input_names
    extractor = FeatureExtractor.from_config(config, signal_names, "exponential")
    return replace(design, extractor=replace(extractor, denominator_steps=1))
