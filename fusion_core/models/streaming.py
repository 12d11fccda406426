"""Live prediction: samples go in as they arrive, and each completed grid step gives a result."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.errors import DataError
from fusion_core.models.base import Model
from fusion_core.models.input_check import STATUS_FIRST_INVALID, STATUS_NAMES
from fusion_core.models.input_checker import InputChecker
from fusion_core.models.input_pipeline import InputPipeline
from fusion_core.models.stream_program import StreamProgram
from fusion_core.preprocessing.resampling import (
    INVALID_TIME_MESSAGE,
    Resampler,
    compute_grid_times,
)

_CLOCK_SAMPLE_COUNT = 8


class PredictionStream[PredictionT](ABC):
    """A prediction is a NamedTuple that starts with `time` and ends with `status`."""

    def __init__(self, model: Model, checker: InputChecker | None = None) -> None:
        self.signals = model.signals
        self.checker = checker or model.create_input_checker()
        signal_configs = model.metadata.data_schema.table_schema.signals
        self._optional_values = {n: np.nan for n, s in signal_configs.items() if s.optional}
        self._time = np.zeros(1)
        self._values = np.zeros((1, len(self.signals)))
        self._sample_count = 0

    def push(self, time: float | FloatArray, values: Any) -> list[PredictionT]:
        """Take one sample or a block: seconds, and SI values by name or in the order of `signals`.

        A missing value is NaN. Samples faster than the grid give no result until a step is full.
        """
        try:
            times_s, samples = self._parse_samples(time, values)
        except (ValueError, TypeError) as error:
            raise DataError(
                f"expected a number for each time and each of {', '.join(self.signals)} ({error})"
            ) from error
        predictions = self._consume_samples(times_s, samples)
        if self._sample_count < _CLOCK_SAMPLE_COUNT:
            self._sample_count += len(times_s)
            if self._sample_count >= _CLOCK_SAMPLE_COUNT:
                self.checker.validate_clock()
        return predictions

    def finish_shot(self) -> list[str]:
        """Return the input warnings, or raise `DataError` if `Model.predict` refuses this shot."""
        self.checker.validate_shot()
        return self.checker.list_warnings()

    @abstractmethod
    def _consume_samples(self, times_s: FloatArray, samples: FloatArray) -> list[PredictionT]:
        """Consume (sample_count, signal_count) float64 samples."""

    def _parse_samples(self, time: Any, values: Any) -> tuple[FloatArray, FloatArray]:
        if not isinstance(values, np.ndarray) and isinstance(values, Mapping):
            values = self._order_by_signal(values)
        if isinstance(time, float) and len(values) == len(self.signals):
            self._time[0] = time
            self._values[0] = values
            return self._time, self._values
        times_s = np.array(time, float).reshape(-1)
        samples = np.array(values, float, order="C", ndmin=2)
        if samples.shape != (len(times_s), len(self.signals)):
            raise ValueError(f"values has shape {samples.shape}")
        return times_s, samples

    def _order_by_signal(self, values: Mapping[str, Any]) -> Any:
        try:
            columns = [values[n] if n in values else self._optional_values[n] for n in self.signals]
        except KeyError as error:
            raise DataError(
                f"values has no signal {error.args[0]}. Pass NaN while it is missing"
            ) from error
        if all(isinstance(column, float) for column in columns):
            return columns
        return np.stack(np.broadcast_arrays(*columns), -1)


class RowStream[PredictionT](PredictionStream[PredictionT]):
    """A stream written in Python, one grid row at a time. This class checks the input."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._dt_s = model.metadata.study.dt_s
        self._pipeline = InputPipeline(model.metadata.study, self.signals)
        self._sample_counter = Resampler(model.metadata.study, ())
        self._row_count = 0

    def _consume_samples(self, times_s: FloatArray, samples: FloatArray) -> list[PredictionT]:
        _, sample_counts = self._sample_counter.push_and_count(times_s, samples)
        rows = self._resample_samples(times_s, samples)
        if not len(rows):
            return []
        statuses = self.checker.push(rows, sample_counts).tolist()
        first_step = self._sample_counter.first_step + self._row_count
        self._row_count += len(rows)
        row_times_s = compute_grid_times(first_step, len(rows), self._dt_s).tolist()
        return [
            self._create_prediction(time_s, row, status)
            for time_s, row, status in zip(row_times_s, rows, statuses, strict=True)
        ]

    def _create_prediction(self, time_s: float, row: FloatArray, status: int) -> PredictionT:
        prediction: Any = self._predict_row(time_s, row)
        if status >= STATUS_FIRST_INVALID:
            prediction = self._empty_outputs(prediction)
        return prediction._replace(status=STATUS_NAMES[status])

    def _resample_samples(self, times_s: FloatArray, samples: FloatArray) -> FloatArray:
        """Return the completed rows, as `Model.resample_shot` computes them."""
        return self._pipeline.push(times_s, samples)

    @abstractmethod
    def _predict_row(self, time_s: float, row: FloatArray) -> PredictionT:
        """Predict the next row, valid or not, with any value in `status`."""

    def _empty_outputs(self, prediction: Any) -> Any:
        return prediction._replace(
            **{
                name: _get_empty_value(value)
                for name, value in prediction._asdict().items()
                if name not in ("time", *Model.latched_columns)
            }
        )


class ProgramStream[PredictionT](PredictionStream[PredictionT]):
    """Runs a `StreamProgram` whose state contains `checker.create_input_state(...)`.

    The program's `step` writes NaN to the outputs of a row whose status is invalid.
    """

    def __init__(self, model: Model, checker: InputChecker, program: StreamProgram) -> None:
        super().__init__(model, checker)
        self._state = program.state
        self._rows = np.empty((program.max_row_count, len(program.columns)))
        # The sample is rejected, so this only compiles the kernel or loads it from the cache.
        program.step(self._state, np.nan, self._values[0], self._rows)
        self._step = program.step

    def _consume_samples(self, times_s: FloatArray, samples: FloatArray) -> list[PredictionT]:
        predictions: list[PredictionT] = []
        for index, time_s in enumerate(times_s.tolist()):
            row_count = self._step(self._state, time_s, samples[index], self._rows)
            if row_count < 0:
                raise DataError(INVALID_TIME_MESSAGE)
            if row_count:
                predictions += map(self._create_prediction, self._rows[:row_count].tolist())
        return predictions

    @abstractmethod
    def _create_prediction(self, outputs: list[float]) -> PredictionT:
        """Convert one row of the program's `columns`."""


def flatten_prediction(prediction: Any, classes: Sequence[str]) -> dict[str, object]:
    """Return values by column name, with None for NaN. A list has one probability per class."""
    cells: dict[str, object] = {}
    for name, value in prediction._asdict().items():
        if isinstance(value, list):
            cells |= {f"p_{label}": p for label, p in zip(classes, value, strict=True)}
        else:
            cells[name] = value
    return {name: None if value != value else value for name, value in cells.items()}


def _get_empty_value(value: object) -> object:
    if isinstance(value, list):
        return [np.nan] * len(value)
    return np.nan if isinstance(value, float) else None
