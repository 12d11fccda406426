"""Paired out-of-fold comparison of two models on a study's development shots."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.config.study import LabelKind
from fusion_core.datasets.dataset import Dataset
from fusion_core.datasets.splits import TRAIN, VALIDATION
from fusion_core.errors import DataError
from fusion_core.leakage.acquisition import AcquisitionRemedy
from fusion_core.lifecycle.results import ModelComparison, PairedDifference
from fusion_core.metrics.bootstrap import BootstrapMetrics, compute_bootstrap_interval
from fusion_core.metrics.estimates import MIN_INTERVAL_SHOT_COUNT, get_data_kind
from fusion_core.models.base import Model
from fusion_core.parallel import map_threaded
from fusion_core.progress import track_progress
from fusion_core.storage.hashing import hash_text
from fusion_core.tasks.base import Task

_MAX_SHOT_COUNT = 600


class OutOfFoldScorer:
    """Scores each development shot with the part of `model` that was not fitted on it.

    `config` is the "train" config whose warning times and horizons define the metrics.
    `remedy` is applied to the model's input, so that it gains nothing from an acquisition leak.
    """

    def __init__(
        self,
        model: Model,
        task: Task[Any, Any],
        dataset: Dataset,
        config: Any,
        remedy: AcquisitionRemedy | None = None,
    ) -> None:
        self.model = model
        self.dataset = dataset.exclude_test_shots()
        self._task = task
        self._config = config
        self._remedy = remedy or AcquisitionRemedy()
        self._results: dict[tuple[int, ...], BootstrapMetrics] = {}

    @cached_property
    def development_shots(self) -> list[int]:
        """A stable sample, which includes the shots that the dataset omits as unusable."""
        assignment = self.dataset.split_assignment
        shots = self.dataset.index.shards.keys() & assignment.list_shots(TRAIN, VALIDATION)
        labeled_shots = self.dataset.exclude_adopted(shots - assignment.inactive_shots)
        # A model of plentiful shots holds out only the validation shots, so they come first.
        validation_shots = set(assignment.list_shots(VALIDATION))
        labeled_shots.sort(key=lambda shot: (shot not in validation_shots, hash_text(shot)))
        return sorted(labeled_shots[:_MAX_SHOT_COUNT])

    @cached_property
    def accepted_shots(self) -> list[int]:
        shots = self.development_shots
        return list(compress(shots, map_threaded(self._is_accepted, shots, "checking shots")))

    @property
    def coverage(self) -> float:
        return round(len(self.accepted_shots) / len(self.development_shots), 4)

    @cached_property
    def scorable_shots(self) -> list[int]:
        assignment = self.dataset.split_assignment
        splits = (VALIDATION,) if assignment.has_explicit_validation else (TRAIN, VALIDATION)
        shots = set(self.accepted_shots).intersection(self.dataset.list_shots(*splits))
        return [shot for shot in sorted(shots) if self.model.select_held_out_model(shot)]

    def compute_metrics(self, shots: Sequence[int]) -> BootstrapMetrics:
        if not shots:
            raise DataError("no development shot is both accepted and held out")
        key = tuple(shots)
        if key not in self._results:
            assignments = (
                (self._select_model(shot), self.dataset.read_native_shot(shot))
                for shot in track_progress(shots, "scoring development shots")
            )
            self._results[key] = self._task.compute_metrics(assignments, self._config)
        return self._results[key]

    def validate_inputs(self) -> None:
        """Raise `DataError` if the model's signals or classes differ from the dataset's."""
        current = self.dataset.data_schema
        trained = self.model.metadata.data_schema
        if self.model.metadata.task != self._task.name:
            raise DataError("the task has changed")
        if self._task.label_kind == LabelKind.STATE and current.classes != trained.classes:
            raise DataError("the classes have changed")
        for name, signal in trained.table_schema.signals.items():
            if name not in current.table_schema.signals:
                raise DataError(f"signal {name} no longer exists")
            column = current.table_schema.columns[name]
            unit = current.table_schema.signals[name].unit
            if (column, unit) != (trained.table_schema.columns[name], signal.unit):
                raise DataError(f"signal {name} has another column or unit")

    def _is_accepted(self, shot: int) -> bool:
        native_shot = self.dataset.read_native_shot(shot)
        try:
            self.model.resample_and_validate(native_shot)
        except DataError:
            return False
        return True

    def _select_model(self, shot: int) -> Model:
        model = self.model.select_held_out_model(shot)
        assert model is not None
        config = self._remedy.apply_to_config(model.metadata.study)
        if config == model.metadata.study:
            return model
        return replace(model, metadata=model.metadata.model_copy(update={"study": config}))


@dataclass(frozen=True)
class PairedMetrics:
    """Two models' metrics on the same shots, under the same bootstrap resamples."""

    first: BootstrapMetrics
    second: BootstrapMetrics
    summary: ModelComparison

    def get_differences(self, metric: str) -> FloatArray:
        """Return second minus first: the observed value, and then each resample's."""
        return self.second.resamples[metric] - self.first.resamples[metric]


def compare_out_of_fold(
    first: OutOfFoldScorer, second: OutOfFoldScorer, excluded_shots: Sequence[int] = ()
) -> PairedMetrics:
    """Compare on the shots that both models can score. Raise `DataError` if there are none."""
    first.validate_inputs()
    second.validate_inputs()
    shots = sorted(
        set(first.scorable_shots).intersection(second.scorable_shots) - {*excluded_shots}
    )
    first_metrics = first.compute_metrics(shots)
    second_metrics = second.compute_metrics(shots)
    names = dict.fromkeys([*second_metrics.headline_metrics, *second_metrics.resamples])
    summary = ModelComparison(
        data=get_data_kind(second.dataset.data_schema.simulated),
        shot_count=len(shots),
        first_coverage=first.coverage,
        second_coverage=second.coverage,
        metrics={
            name: _summarize_difference(name, first_metrics, second_metrics, len(shots))
            for name in names
            if name in second_metrics.resamples and name in second_metrics.estimates
        },
    )
    return PairedMetrics(first_metrics, second_metrics, summary)


def _summarize_difference(
    name: str, first: BootstrapMetrics, second: BootstrapMetrics, shot_count: int
) -> PairedDifference:
    differences = second.resamples[name] - first.resamples[name]
    is_defined = not np.isnan(differences[0])
    has_interval = is_defined and shot_count >= MIN_INTERVAL_SHOT_COUNT
    low, high = compute_bootstrap_interval(differences[1:], shot_count, is_difference=True)
    return PairedDifference(
        first=first.estimates[name],
        second=second.estimates[name],
        difference=round(differences[0], 4) if is_defined else None,
        low=round(low, 4) if has_interval else None,
        high=round(high, 4) if has_interval else None,
    )
