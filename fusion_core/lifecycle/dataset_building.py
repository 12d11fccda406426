"""Build a study's dataset, with the acquisition leaks of its development shots removed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fusion_core.config.study import LabelKind, ResamplingConfig
from fusion_core.datasets.dataset import Dataset, build_dataset
from fusion_core.datasets.selection import ShotSelection
from fusion_core.datasets.splits import TRAIN, VALIDATION, SplitAssignment
from fusion_core.errors import UsageError, format_suggestion
from fusion_core.leakage.acquisition import (
    ACQUISITION_FILE,
    AcquisitionRemedy,
    AcquisitionReport,
    ShotAcquisition,
    find_acquisition_remedy,
    load_acquisition_report,
    measure_acquisition,
)
from fusion_core.leakage.label_leakage import MAX_SHOT_COUNT, detect_state_acquisition_leakage
from fusion_core.parallel import map_threaded
from fusion_core.preprocessing.resampling import ResampledShot, add_sample_counts
from fusion_core.shots.shot import Shot
from fusion_core.storage.hashing import hash_text
from fusion_core.tasks.base import Task


@dataclass(frozen=True)
class DatasetBuilder:
    """`config` is the task's "dataset" config, and `code_fingerprint` identifies the code."""

    study_name: str
    task: Task[Any, Any]
    config: ResamplingConfig
    selection: ShotSelection
    split_path: Path
    stores_directory: Path
    code_fingerprint: str = ""

    def update_dataset(self, directory: Path) -> Dataset:
        """Bring the dataset in `directory` up to date, reading only new and changed shots."""
        self._validate_signal_names()
        report = AcquisitionReport()
        if self.task.label_kind == LabelKind.EVENT:
            report = self._examine_acquisition(load_acquisition_report(directory).shots)
        config = report.remedy.apply_to_config(self.config)
        schema = self.selection.data_schema.table_schema

        def preprocess_shot(shot: Shot) -> ResampledShot:
            resampled = self.task.preprocess_shot(shot, config, schema)
            return add_sample_counts(resampled, config, shot.time)

        fingerprint = hash_text(self.code_fingerprint, config.model_dump_json(), *schema.signals)
        build_dataset(
            self.study_name,
            directory,
            self.stores_directory,
            self.selection,
            preprocess_shot,
            fingerprint,
            config,
        )
        shot_reader = partial(self.selection.read_shot, self.stores_directory)
        dataset = Dataset.from_directory(directory, self.split_path, shot_reader)
        if self.task.label_kind == LabelKind.STATE:
            findings = tuple(detect_state_acquisition_leakage(dataset.exclude_test_shots()))
            report = AcquisitionReport(remedy=AcquisitionRemedy(findings=findings))
        report.save(directory / ACQUISITION_FILE)
        return dataset

    def _validate_signal_names(self) -> None:
        signal_names = self.selection.data_schema.table_schema.signals
        for name in (*self.config.hold_ms, *self.config.ignored_signals):
            if name not in signal_names:
                raise UsageError(
                    f"hold_ms and ignored_signals name signals, and there is no signal {name}. "
                    f"{format_suggestion(name, signal_names)}"
                )

    def _examine_acquisition(self, previous: Mapping[int, ShotAcquisition]) -> AcquisitionReport:
        config = self.config
        all_names = self.selection.data_schema.table_schema.signals
        names = [name for name in all_names if name not in config.ignored_signals]

        def measure_shot(number: int) -> ShotAcquisition:
            selected = self.selection.shots[number]
            inputs = (selected.digest, selected.label_hash, config.dt_ms, config.max_gap_steps)
            key = hash_text(self.code_fingerprint, *inputs, *names)
            if number in previous and previous[number].key == key:
                return previous[number]
            shot = selected.read_shot(self.stores_directory)
            signals = {name: measure_acquisition(shot, name, config) for name in names}
            return ShotAcquisition(key=key, signals=signals)

        shots = self._sample_development_shots()
        results = map_threaded(measure_shot, shots, f"{self.study_name}: checking sampling rates")
        statistics = {name: [result.signals[name] for result in results] for name in names}
        is_disruptive = np.array([self.selection.shots[shot].classes == (1,) for shot in shots])
        return AcquisitionReport(
            remedy=find_acquisition_remedy(statistics, is_disruptive, config.dt_ms),
            shots=dict(zip(shots, results, strict=True)),
        )

    def _sample_development_shots(self) -> list[int]:
        assignment = SplitAssignment.load(self.split_path)
        shots = self.selection.shots.keys() & assignment.list_shots(TRAIN, VALIDATION)
        shots -= assignment.inactive_shots.union(self.selection.adopted)
        return sorted(sorted(shots, key=hash_text)[:MAX_SHOT_COUNT])
