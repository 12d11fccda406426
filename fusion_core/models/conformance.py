"""Checks that any task's trained model must pass. Each raises `AssertionError`."""

from dataclasses import replace

import numpy as np
import polars as pl
from polars.testing import assert_frame_equal

from fusion_core.errors import DataError, UsageError
from fusion_core.models.base import Model
from fusion_core.models.streaming import flatten_prediction
from fusion_core.shots.shot import Shot


def check_model(model: Model, shot: Shot, tolerance: float = 1e-4) -> None:
    """Check causality, streaming and the input check on a `shot` that the model accepts."""
    expected = model.predict(shot, causal=True)
    prefix = model.predict(_truncate_shot(shot, 2 * len(shot.time) // 3), causal=True)
    assert_frame_equal(prefix, expected.head(len(prefix)), abs_tol=tolerance)
    if (streamed := _stream_shot(model, shot)) is not None:
        columns = [name for name in streamed.columns if name in expected.columns]
        streamed = streamed.select(pl.col(name).cast(expected[name].dtype) for name in columns)
        assert_frame_equal(streamed, expected.select(columns), abs_tol=tolerance)
    scaled_signals = {name: 1e6 * values for name, values in shot.signals.items()}
    _check_refusal(model, replace(shot, signals=scaled_signals), "signals 1e6 times too large")
    _check_refusal(model, replace(shot, time=1e3 * shot.time), "times 1,000 times too large")


def _truncate_shot(shot: Shot, sample_count: int) -> Shot:
    signals = {name: values[:sample_count] for name, values in shot.signals.items()}
    return Shot(shot.number, shot.time[:sample_count], signals)


def _stream_shot(model: Model, shot: Shot) -> pl.DataFrame | None:
    """Return the stream's results as a table, or None if the model has no stream."""
    try:
        stream = model.stream(shot.number)
    except UsageError:
        return None
    samples = shot.stack_signals(model.signals)
    classes = model.metadata.data_schema.classes
    rows = [
        flatten_prediction(prediction, classes)
        for indices in np.array_split(np.arange(len(samples)), 7)
        for prediction in stream.push(shot.time[indices], samples[indices])
    ]
    return pl.DataFrame(rows, infer_schema_length=None)


def _check_refusal(model: Model, shot: Shot, description: str) -> None:
    """Batch prediction must raise, and a stream must raise or empty every output."""
    try:
        model.predict(shot)
    except DataError:
        pass
    else:
        raise AssertionError(f"predict accepts a shot with {description}")
    try:
        streamed = _stream_shot(model, shot)
    except DataError:
        return
    if streamed is not None:
        outputs = streamed.select(pl.exclude("time", "status", *model.latched_columns))
        invalid_outputs = outputs.filter(streamed["status"] == "out_of_range")
        if invalid_outputs.is_empty() or any(column.count() for column in invalid_outputs):
            raise AssertionError(f"the stream gives outputs for a shot with {description}")
