"""The paper's Table 4 on a study's own shots, and what a split by row would report instead."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fusion_core.arrays import BoolArray, FloatArray, IntArray
from fusion_core.datasets.dataset import Dataset
from fusion_core.datasets.splits import SPLIT_NAMES, TRAIN, VALIDATION
from fusion_core.disruption.alarms import ScoreSeries
from fusion_core.disruption.classifiers.registry import AUTO, CLASSIFIERS, get_window_shape
from fusion_core.disruption.config import DisruptionTrainingConfig
from fusion_core.disruption.predictor import Predictor
from fusion_core.disruption.sample_metrics import (
    compute_histogram,
    compute_shot_histograms,
    estimate_row_metrics,
)
from fusion_core.disruption.shot_metrics import estimate_ranking_metrics
from fusion_core.disruption.targets import LabeledShot, get_targets
from fusion_core.disruption.training import TrainingData
from fusion_core.errors import UsageError, validate_choices
from fusion_core.metrics.estimates import MetricEstimate, get_data_kind
from fusion_core.parallel import ParallelMap, map_sequential, map_threaded
from fusion_core.progress import log
from fusion_core.tasks.comparison import Cell, ComparisonOptions, ComparisonTable

_PAPER_METRICS = ("row_accuracy", "row_precision", "row_recall", "row_f1")
_DEFAULT_FOLD_COUNT = 3


class _ModelResult(NamedTuple):
    by_shot: dict[str, MetricEstimate]
    by_row: dict[str, MetricEstimate]
    fit_time_s: float


@dataclass(frozen=True)
class _CrossValidationJob:
    """It samples rows on first use, so that it is cheap to send to a worker."""

    dataset: Dataset
    config: DisruptionTrainingConfig
    shots: list[int]
    fold_count: int
    repeat_count: int
    _data_by_design: dict[tuple[str, bool], TrainingData] = field(default_factory=dict)

    def evaluate_classifier(self, name: str) -> _ModelResult:
        data = self._load_data(name)
        scored_shots = [data.shots[n] for n in self.dataset.exclude_adopted(self.shots)]
        fit_times_s = list[float]()

        def fit_without(held_out_shots: Sequence[int]) -> Predictor:
            start_s = time.perf_counter()
            predictor = data.fit_shots(set(self.shots) - set(held_out_shots), len(fit_times_s))
            fit_times_s.append(time.perf_counter() - start_s)
            return predictor

        repeats = [
            predict_out_of_fold(
                name, scored_shots, fit_without, self.fold_count, self.config.seed + i
            )
            for i in range(self.repeat_count)
        ]
        target = get_targets(self.config)[0]
        rows = estimate_row_metrics(np.array([compute_shot_histograms(r, target) for r in repeats]))
        by_shot = estimate_ranking_metrics(repeats, self.config.min_warning_s)
        by_shot |= {metric: rows[metric] for metric in (*_PAPER_METRICS, "row_fpr", "row_auc")}
        data_kind = get_data_kind(self.dataset.data_schema.simulated)
        log.info(f"{name}: shot AUC {by_shot['shot_auc'].format_with_interval(data_kind)}")
        by_row = _evaluate_row_split(data, scored_shots, self.fold_count)
        # The median, since the first fit also imports its library.
        return _ModelResult(by_shot, by_row, float(np.median(fit_times_s)))

    def _load_data(self, name: str) -> TrainingData:
        """`model_params` apply to the study's own classifier only."""
        parameters = self.config.model_params if name == self.config.model else {}
        config = self.config.model_copy(update={"model": name, "model_params": parameters})
        key = (get_window_shape(name), name == AUTO)
        if key not in self._data_by_design:
            data = TrainingData.from_dataset("compare", self.dataset, config, self.shots)
            self._data_by_design[key] = data
        return replace(self._data_by_design[key], config=config)


def compare_models(
    dataset: Dataset,
    config: DisruptionTrainingConfig,
    options: ComparisonOptions,
    parallel_map: ParallelMap = map_sequential,
) -> list[ComparisonTable]:
    names = validate_choices("model", options.models, CLASSIFIERS.list_names())
    fold_count = options.folds or _DEFAULT_FOLD_COUNT
    shots = dataset.list_shots(*(SPLIT_NAMES if options.test else (TRAIN, VALIDATION)))
    scored_count = len(dataset.exclude_adopted(shots))
    if fold_count > scored_count:
        raise UsageError(f"--folds {fold_count} is more than the {scored_count} shots. Lower it.")
    job = _CrossValidationJob(dataset, config, shots, fold_count, options.repeats)
    results = dict(
        zip(names, parallel_map(job.evaluate_classifier, names, "comparing models"), strict=True)
    )
    data = get_data_kind(dataset.data_schema.simulated)
    scope = (
        f"{scored_count} {data} shots, the test shots {'included' if options.test else 'left out'}"
    )
    shot_title = (
        f"Split by shot: {options.repeats} x {fold_count} folds of {scope}. Shot scores at "
        f"{1e3 * config.min_warning_s:g} ms warning, row scores at 0.5; 95% intervals over shots."
    )
    row_title = f"LEAKY, do not quote: a split by row of the same {scope}. row_f1 is by shot."
    return [
        ComparisonTable(
            "by_shot", shot_title, data, _list_shot_rows(results), ("shot_auc", "row_f1")
        ),
        ComparisonTable(
            "leaky_by_row", row_title, data, _list_leaky_rows(results), ("leaky_row_f1", "row_f1")
        ),
    ]


def assign_stratified_folds(is_disruptive: BoolArray, fold_count: int, seed: int) -> IntArray:
    """Shuffle each class, and assign its shots to the folds round-robin."""
    shuffled = np.random.default_rng(seed).permutation(len(is_disruptive))
    order = shuffled[np.argsort(is_disruptive[shuffled], kind="stable")]
    return np.argsort(order) % fold_count


def predict_out_of_fold(
    label: str,
    shots: Sequence[LabeledShot],
    fit_without: Callable[[Sequence[int]], Predictor],
    fold_count: int,
    seed: int,
) -> list[ScoreSeries]:
    """Score each shot with the predictor that `fit_without` returns for its fold's shots."""
    folds = assign_stratified_folds(np.array([s.is_disruptive for s in shots]), fold_count, seed)
    series_by_number = dict[int, ScoreSeries]()
    for fold in np.unique(folds):
        held_out = [shots[index] for index in np.flatnonzero(folds == fold).tolist()]
        numbers = [shot.number for shot in held_out]
        predictor = fit_without(numbers)
        results = map_threaded(
            predictor.compute_score_series, held_out, f"{label}, fold {fold + 1}"
        )
        series_by_number |= dict(zip(numbers, results, strict=True))
    return [series_by_number[shot.number] for shot in shots]


def _evaluate_row_split(
    data: TrainingData, shots: Sequence[LabeledShot], fold_count: int
) -> dict[str, MetricEstimate]:
    """Hold out one row in `fold_count` at random, and fit on the others."""
    max_row_count = max(len(shot.row_indices) for shot in data.shots.values())
    is_held_out = np.random.default_rng(data.config.seed).random(max_row_count) < 1 / fold_count
    predictor = data.fit_rows(data.sample.select_rows(~is_held_out[data.sample.positions]))
    target = get_targets(data.config)[0]

    def count_rows(shot: LabeledShot) -> FloatArray:
        positions = np.flatnonzero(is_held_out[: len(shot.row_indices)])
        features = predictor.design.extract_rows(shot.rows, positions)
        scores = predictor.classifier.predict_scores(features) if len(positions) else np.empty(0)
        is_positive = target.is_positive(shot.time_to_disruption_s[positions])
        return compute_histogram(np.clip(scores, 0, 1), is_positive)

    histograms = map_threaded(count_rows, shots, f"{data.config.model}, split by row")
    return estimate_row_metrics(np.array([histograms]))


def _list_shot_rows(results: dict[str, _ModelResult]) -> list[dict[str, Cell]]:
    rows: list[dict[str, Cell]] = [
        {
            "model": name,
            **result.by_shot,
            "fit_s": result.fit_time_s,
            "what": getattr(CLASSIFIERS.get_entry(name), "description", ""),
        }
        for name, result in results.items()
    ]
    baselines = {name: e.baseline for name, e in next(iter(results.values())).by_shot.items()}
    description = "random scores for shots; all or none positive for rows"
    return [*rows, {"model": "trivial", **baselines, "what": description}]


def _list_leaky_rows(results: dict[str, _ModelResult]) -> list[dict[str, Cell]]:
    return [
        {
            "model": name,
            **{f"leaky_{metric}": result.by_row[metric] for metric in _PAPER_METRICS},
            "row_f1": result.by_shot["row_f1"],
        }
        for name, result in results.items()
    ]
