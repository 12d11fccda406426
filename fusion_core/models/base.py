"""The base class of trained models, which applies the input check around a task's predictions."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import polars as pl

from fusion_core.arrays import IntArray
from fusion_core.errors import DataError, UsageError
from fusion_core.models.input_check import STATUS_FIRST_INVALID, STATUS_NAMES
from fusion_core.models.input_checker import InputChecker
from fusion_core.models.input_profile import InputProfile
from fusion_core.models.metadata import ModelMetadata
from fusion_core.models.stream_program import StreamProgram
from fusion_core.preprocessing.resampling import ResampledShot, add_sample_counts
from fusion_core.readers.shot_loading import (
    ShotReadResult,
    add_shot_column,
    predict_each_shot,
    read_shots_from_file,
    read_shots_from_frame,
)
from fusion_core.shots.shot import Shot

if TYPE_CHECKING:
    from fusion_core.models.streaming import PredictionStream


@dataclass(frozen=True)
class OnnxExport:
    """A serialized graph, and the Markdown that defines its inputs and outputs."""

    graph: bytes
    documentation: str


@dataclass(frozen=True)
class ShotPrediction:
    """A shot's table, the rows that it was computed from, and what is suspect about them."""

    shot: Shot
    table: pl.DataFrame
    resampled: ResampledShot
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class Model(ABC):
    metadata: ModelMetadata
    input_profile: InputProfile

    # Output columns that describe the shot so far, and so stay filled in an invalid row.
    latched_columns: ClassVar[tuple[str, ...]] = ("alarm", "causes")

    @property
    def signals(self) -> tuple[str, ...]:
        return tuple(self.metadata.data_schema.table_schema.signals)

    @property
    def input_names(self) -> tuple[str, ...]:
        """The names of the first columns of a resampled shot."""
        return *self.signals, *self.metadata.study.derived_signals

    def predict(
        self, shot: Shot | pl.DataFrame, causal: bool = False, explain: bool = False
    ) -> pl.DataFrame:
        """Return a row for each grid step, or raise `DataError` if a shot is refused.

        A DataFrame has the device's columns and units, and gives the result of `predict_file`.
        """
        if isinstance(shot, Shot):
            return self.predict_shot(shot, causal, explain).table
        schema = self.metadata.data_schema.table_schema
        shots = read_shots_from_frame(pl.DataFrame(shot), schema)
        return self._predict_all("the table", shots, causal, explain)

    def predict_file(
        self, path: str | Path, causal: bool = False, explain: bool = False
    ) -> pl.DataFrame:
        """Return the table of `predict` for every shot in a file, with a `shot` column."""
        shots = read_shots_from_file(Path(path), self.metadata.data_schema.table_schema)
        return self._predict_all(str(path), shots, causal, explain)

    def predict_each(
        self, location: str, shots: Iterable[ShotReadResult], causal: bool, explain: bool
    ) -> Iterator[ShotPrediction | DataError]:
        """Yield each shot's prediction, or its error with `location` and its number added."""
        return predict_each_shot(location, shots, lambda s: self.predict_shot(s, causal, explain))

    def _predict_all(
        self, location: str, shots: Iterable[ShotReadResult], causal: bool, explain: bool
    ) -> pl.DataFrame:
        tables = []
        for result in self.predict_each(location, shots, causal, explain):
            if isinstance(result, DataError):
                raise result
            tables.append(add_shot_column(result.shot.number, result.table))
        return pl.concat(tables)

    def predict_shot(
        self, shot: Shot, causal: bool = False, explain: bool = False
    ) -> ShotPrediction:
        """Check and predict one shot. The outputs of invalid rows are null."""
        resampled = add_sample_counts(self.resample_shot(shot), self.metadata.study, shot.time)
        checker = self.create_input_checker()
        statuses = checker.push(resampled.values, resampled.sample_counts)
        checker.validate_shot()
        table = self._add_statuses(self.predict_resampled(resampled, causal, explain), statuses)
        return ShotPrediction(shot, table, resampled, tuple(checker.list_warnings()))

    def predict_with_status(
        self, shot: ResampledShot, causal: bool = False, explain: bool = False
    ) -> pl.DataFrame:
        """Return the table of `predict` for a resampled shot, even for one that it refuses."""
        statuses = self.create_input_checker().push(shot.values, shot.sample_counts)
        return self._add_statuses(self.predict_resampled(shot, causal, explain), statuses)

    def _add_statuses(self, table: pl.DataFrame, statuses: IntArray) -> pl.DataFrame:
        if (is_invalid := statuses >= STATUS_FIRST_INVALID).any():
            outputs = pl.exclude("time", *self.latched_columns)
            table = table.with_columns(pl.when(pl.Series(~is_invalid)).then(outputs).name.keep())
        return table.with_columns(status=pl.Series(STATUS_NAMES).gather(statuses))

    def check_shot(self, shot: ResampledShot) -> IntArray:
        """Return each row's status, or raise `DataError` where `predict` refuses the shot."""
        checker = self.create_input_checker()
        statuses = checker.push(shot.values, shot.sample_counts)
        checker.validate_shot()
        return statuses

    def resample_and_validate(self, shot: Shot) -> ResampledShot:
        """Resample a shot, or raise `DataError` where `predict` refuses it."""
        resampled = add_sample_counts(self.resample_shot(shot), self.metadata.study, shot.time)
        self.check_shot(resampled)
        return resampled

    def create_input_checker(self) -> InputChecker:
        return InputChecker(self.input_profile, self.metadata.study, self.signals)

    def stream(self, shot: int | None = None) -> PredictionStream[Any]:
        """Start a live prediction for one shot. Pass its number if it may be a training shot."""
        raise UsageError(f"task {self.metadata.task} does not implement streaming.")

    def create_stream_program(self) -> StreamProgram:
        """Return the live predictor as kernels, in its initial state, for translation to C."""
        raise UsageError("this model has no single-sample kernel")

    def export_onnx(self) -> OnnxExport:
        raise UsageError("this model has no ONNX form")

    def predict_event_table(self, name: str, shot: Shot, predictions: pl.DataFrame) -> pl.DataFrame:
        """Return the table of `fusion predict --<name>`, derived from one shot's `predictions`."""
        raise UsageError(f"--{name} is not available for task {self.metadata.task}.")

    def select_held_out_model(self, shot_number: int) -> Self | None:
        """Return a model that was not fitted on the shot, or None if there is none.

        A cross-fitted model overrides this to return the fold model for a development shot.
        Shots that choose an epoch count as fitted on.
        """
        shot_lists = self.metadata.fitted_on.values()
        return None if any(shot_number in shots for shots in shot_lists) else self

    @abstractmethod
    def save(self, model_directory: Path) -> None:
        """Write the metadata, the input profile and the fitted arrays."""

    @abstractmethod
    def resample_shot(self, shot: Shot) -> ResampledShot:
        """Return rows that start with the columns `input_names`, as from `InputPipeline`."""

    @abstractmethod
    def predict_resampled(
        self, shot: ResampledShot, causal: bool = False, explain: bool = False
    ) -> pl.DataFrame:
        """Return `time` and the task's output columns for each row, without the input check."""
