"""Score a study's shots with models that were not fitted on them, and with the reference model."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.datasets.dataset import Dataset
from fusion_core.elm.ensemble.model import EnsembleModel
from fusion_core.elm.events.metrics import EventCounts, count_event_matches
from fusion_core.elm.events.tables import create_elm_table
from fusion_core.elm.labels import get_labels
from fusion_core.elm.metrics import StateCounts, count_prior_baseline, estimate_state_metrics
from fusion_core.elm.reference import ReferenceModel
from fusion_core.elm.roles import map_roles_to_signals
from fusion_core.errors import DataError
from fusion_core.metrics.bootstrap import BootstrapMetrics
from fusion_core.metrics.estimates import MetricEstimate
from fusion_core.models.input_check import STATUS_FIRST_INVALID
from fusion_core.parallel import map_threaded
from fusion_core.preprocessing.resampling import ResampledShot
from fusion_core.progress import log
from fusion_core.shots.shot import UNLABELED, Shot

if TYPE_CHECKING:
    from fusion_core.elm.kgf.model import KgfModel

type StateModel = EnsembleModel | KgfModel

GATE_METRICS = ("macro_f1", "accuracy")


@dataclass(frozen=True)
class ShotScorer:
    """`models` has each shot's held-out model, and `labels` the labels of its valid rows."""

    study_name: str
    model: StateModel
    dataset: Dataset
    models: Mapping[int, StateModel]
    labels: Mapping[int, IntArray]

    @classmethod
    def from_shots(
        cls, study_name: str, model: StateModel, dataset: Dataset, shots: Iterable[int]
    ) -> ShotScorer:
        """Keep the shots that have a held-out model, pass the input check and have labels."""
        models = {}
        labels_by_shot = {}
        for number in dataset.exclude_adopted(shots):
            if (held_out_model := model.select_held_out_model(number)) is None:
                continue
            try:
                labels = get_valid_labels(model, dataset[number])
            except DataError as error:
                log.warning(f"{study_name} does not score shot {number}: {error}.")
                continue
            if (labels >= 0).any():
                models[number] = held_out_model
                labels_by_shot[number] = labels
        return cls(study_name, model, dataset, models, labels_by_shot)

    def count_shot(self, number: int, probabilities: FloatArray) -> StateCounts:
        dt_ms = self.model.metadata.study.dt_ms
        return StateCounts.from_predictions(self.labels[number], probabilities, dt_ms)

    def count_model(self, causal: bool) -> dict[int, StateCounts]:
        def predict_and_count(shot: int) -> StateCounts:
            probabilities = self.models[shot].predict_probabilities(self.dataset[shot], causal)
            return self.count_shot(shot, probabilities)

        shots = list(self.models)
        label = f"{self.study_name}: {'causal' if causal else 'offline'} scores"
        return dict(zip(shots, map_threaded(predict_and_count, shots, label), strict=True))

    def count_baseline(self, shots: Iterable[int]) -> StateCounts:
        class_counts = self.model.metadata.class_counts
        return StateCounts.from_shot_counts(
            count_prior_baseline(self.labels[shot], class_counts) for shot in shots
        )

    def count_reference(self, causal: bool, seed: int | None = None) -> dict[int, StateCounts]:
        """Fit the reference model on the training shots of each held-out model."""
        all_shots = list_training_shots(self.model)
        config = self.model.metadata.study
        reference = ReferenceModel.from_shots(self.dataset, config, all_shots, causal)
        rows_by_shot = reference.load_training_rows(all_shots)
        groups = defaultdict(list)
        for shot, model in self.models.items():
            groups[list_training_shots(model)].append(shot)

        def count_group(training_shots: tuple[int, ...]) -> dict[int, StateCounts]:
            shots = groups[training_shots]
            predictions = reference.fit_and_predict(rows_by_shot, training_shots, shots, seed)
            return {shot: self.count_shot(shot, predictions[shot]) for shot in shots}

        results = map_threaded(count_group, groups, f"{self.study_name}: LightGBM reference")
        return {shot: counts for result in results for shot, counts in result.items()}

    def count_elm_events(self) -> dict[int, tuple[EventCounts, EventCounts]]:
        """Return the model's and the label-free detector's counts for shots with ELM times."""
        config = self.model.metadata.study
        signals_by_role = map_roles_to_signals(config, self.model.signals)
        if (signal_name := signals_by_role.get(config.definitions.burst_role)) is None:
            return {}
        counts = {}
        for number, model in self.models.items():
            shot = self.dataset.read_native_shot(number)
            if shot.elm_times is None:
                continue
            predictions = model.predict_resampled(self.dataset[number])
            try:
                table = model.predict_event_table("elms", shot, predictions)
            except DataError:
                continue
            label_free_table = create_elm_table(shot, signal_name)
            counts[number] = (
                count_event_matches(table["time"].to_numpy(), shot.elm_times),
                count_event_matches(label_free_table["time"].to_numpy(), shot.elm_times),
            )
        return counts

    def estimate_metrics(
        self,
        shots: Sequence[int],
        counts: Mapping[int, StateCounts],
        reference_counts: Mapping[int, StateCounts] | None = None,
    ) -> dict[str, MetricEstimate]:
        reference = join_counts(reference_counts, shots) if reference_counts else None
        baseline = self.count_baseline(shots)
        return estimate_state_metrics(join_counts(counts, shots), baseline, reference)


def join_counts(counts_by_shot: Mapping[int, StateCounts], shots: Iterable[int]) -> StateCounts:
    return StateCounts.from_shot_counts(counts_by_shot[shot] for shot in shots)


def get_valid_labels(model: StateModel, shot: ResampledShot) -> IntArray:
    """Unlabel the rows that `predict` leaves empty. Raise `DataError` if it refuses the shot."""
    return np.where(model.check_shot(shot) < STATUS_FIRST_INVALID, get_labels(shot), UNLABELED)


def list_training_shots(model: StateModel) -> tuple[int, ...]:
    if isinstance(model, EnsembleModel):
        return tuple(sorted(model.list_case_shots(None)))
    return tuple(sorted({shot for shots in model.metadata.fitted_on.values() for shot in shots}))


def compute_gate_metrics(assignments: Iterable[tuple[StateModel, Shot]]) -> BootstrapMetrics:
    shot_counts = []
    baseline_counts = []
    for model, shot in assignments:
        resampled = model.resample_and_validate(shot)
        labels = get_valid_labels(model, resampled)
        probabilities = model.predict_probabilities(resampled)
        dt_ms = model.metadata.study.dt_ms
        shot_counts.append(StateCounts.from_predictions(labels, probabilities, dt_ms))
        baseline_counts.append(count_prior_baseline(labels, model.metadata.class_counts))
    counts = StateCounts.from_shot_counts(shot_counts)
    estimates = estimate_state_metrics(counts, StateCounts.from_shot_counts(baseline_counts))
    resamples = counts.compute_resampled_metrics()
    return BootstrapMetrics(estimates, resamples, GATE_METRICS, len(counts))
