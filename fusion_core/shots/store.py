"""The index of a device's shot store: stored shots, their labels, and the quarantine."""

import math
from pathlib import Path
from typing import Literal

from pydantic import Field

from fusion_core.config.device import TableSchema
from fusion_core.config.study import LabelKind
from fusion_core.shots.shot import Outcome, StateInterval
from fusion_core.storage.documents import Document, Record

INDEX_FILE = "index.json"


class DataSchema(Record):
    """The signals and classes of a device's shots. Datasets and models keep a copy."""

    table_schema: TableSchema = Field(alias="layout")
    classes: tuple[str, ...]
    simulated: bool


class Conversion(Record):
    """The summary of a stored shot, or an `error_message`. `key` identifies source and settings.

    `magnitudes` holds a typical absolute value of each varying signal, also of `noise_signals`.
    `plasma_span` is when current flows. `validation_error` quarantines a shot that is stored.
    `source_error` says why the stored shot was not replaced by what the source now offers.
    """

    key: str
    error_message: str = Field("", alias="problem")
    digest: str = ""
    size: int = 0
    start: float = 0.0
    end: float = 0.0
    step: float = 0.0
    finest_step: float = 0.0
    peak_current: float = 0.0
    plasma_span: tuple[float, float] | None = None
    magnitudes: dict[str, float] = {}
    noise_signals: tuple[str, ...] = ()
    quality_flags: dict[str, str] = Field({}, alias="faults")
    metadata: dict[str, str] = Field({}, alias="facts")
    outcome: Outcome | None = None
    state_counts: tuple[int, ...] = ()
    elm_count: int | None = None
    validation_error: str = ""
    source_error: str = ""

    @property
    def latest_label_time(self) -> float:
        """Records often stop shortly before the disruption, so a label may follow the record."""
        return self.end + 0.25 * (self.end - self.start)


class Detection(Record):
    """The disruption detector's result. `key` identifies the shot file and the settings."""

    key: str = ""
    verdict: Literal["disruptive", "normal", "unsure"]
    time: float | None = None
    reason: str


class EditedShot(Record):
    """The `revision` of a shot's label edits that is in use, and the labels that it overrides."""

    revision: int
    source_outcome: Outcome | None = None
    source_intervals: tuple[StateInterval, ...] | None = None
    source_elm_times: tuple[float, ...] | None = None


class StoreIndex(Document):
    """`intervals` and `elm_times` come from tables and edits, and override a shot file's labels.

    `adopted` lists, by label kind, the shots whose labels a model made, and `assisted` those that
    a person labeled starting from a model's suggestion. `duplicate_pairs` holds every pair of
    shots that was ever found to be one discharge.
    """

    data_schema: DataSchema = Field(alias="origin")
    conversions: dict[int, Conversion] = {}
    outcomes: dict[int, Outcome] = {}
    detections: dict[int, Detection] = {}
    intervals: dict[int, tuple[StateInterval, ...]] = {}
    elm_times: dict[int, tuple[float, ...]] = {}
    adopted: dict[str, tuple[int, ...]] = {}
    assisted: dict[str, tuple[int, ...]] = {}
    edited_shots: dict[int, EditedShot] = {}
    metadata: dict[int, dict[str, str]] = {}
    quarantine: dict[str, str] = {}
    excluded: dict[int, str] = {}
    duplicate_pairs: tuple[tuple[int, int], ...] = ()
    skipped_files: dict[str, str] = {}
    warnings: tuple[str, ...] = ()

    @property
    def usable_shots(self) -> dict[int, Conversion]:
        """The shots that studies may use, sorted by number."""
        return {
            shot: conversion
            for shot, conversion in sorted(self.conversions.items())
            if str(shot) not in self.quarantine and shot not in self.excluded
        }

    def is_labeled(self, shot: int, label_kind: LabelKind) -> bool:
        if label_kind == LabelKind.EVENT:
            return shot in self.outcomes
        return any(self.count_state_samples(shot))

    def count_state_samples(self, shot: int) -> tuple[int, ...]:
        """Return the approximate number of samples labeled with each class."""
        record = self.conversions[shot]
        if shot not in self.intervals:
            return record.state_counts
        counts = [0] * len(self.data_schema.classes)
        for start, end, state in self.intervals[shot]:
            if state >= 0 and (overlap := min(end, record.end) - max(start, record.start)) > 0:
                counts[state] += math.ceil(overlap / record.step)
        return tuple(counts)

    def get_equivalent_shots(self, shot: int) -> tuple[int, ...]:
        """Return the other numbers under which the discharge of `shot` was ever stored."""
        group = {shot}
        while neighbors := {n for p in self.duplicate_pairs if group & set(p) for n in p} - group:
            group |= neighbors
        return tuple(sorted(group - {shot}))


def get_shot_path(store_directory: Path, shot: int) -> Path:
    return store_directory / f"{shot}.parquet"
