"""Warnings on real JET shots, beside a LightGBM script: `python -m benchmarks.jet DATA`.

Every model is trained as `fusion run` trains it, without the scored shots. So its blend, its
thresholds and its calibration are fixed in advance. `--ranking-only` skips the inner folds that set
those, keeps the default blend, and takes a sixth of the time.
"""

from argparse import ArgumentParser
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, cached_property, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from joblib import Memory
from sklearn.model_selection import StratifiedKFold

import fusion_core
from benchmarks import jet_baseline
from benchmarks.studies import open_preset_dataset
from fusion_core.arrays import FloatArray
from fusion_core.datasets.cross_fitting import Fold, TrainingPlan
from fusion_core.datasets.dataset import Dataset
from fusion_core.disruption.alarms import ScoreSeries
from fusion_core.disruption.config import DisruptionStudyConfig
from fusion_core.disruption.sample_metrics import count_survival_outcomes
from fusion_core.disruption.shot_metrics import compute_ranking_metrics
from fusion_core.disruption.targets import LabeledShot, get_targets
from fusion_core.disruption.training import TrainingData, train_model
from fusion_core.metrics.bootstrap import compute_bootstrap_interval, create_shot_weights
from fusion_core.storage.hashing import hash_file, hash_text

_BASELINE = "script"
_FOLD_COUNT = 5
_WARNING_TIMES_S = (0.03, 0.1, 0.3)
_FIRST_RECENT_SHOT = 94_000
_CHRONOLOGICAL_TRAINING_FRACTION = 0.7

type Split = tuple[list[int], list[int]]


class ShotSummary(NamedTuple):
    """`warning_s` is NaN without an alarm. `survival` is from `count_survival_outcomes`."""

    peaks: list[float]
    warning_s: float = np.nan
    survival: FloatArray = np.zeros(4)


class Benchmark:
    def __init__(self, directory: Path, exit_stack: ExitStack, is_ranking_only: bool) -> None:
        self.is_ranking_only = is_ranking_only
        self._sample_rows = lru_cache(1)(self._create_training_data)
        self.directory = directory
        self.labels = jet_baseline.read_labels(directory)
        self._exit_stack = exit_stack
        self._load_baseline_shot = cache(
            lambda n: jet_baseline.load_baseline_shot(directory, n, self.labels[n])
        )

    @cached_property
    def study(self) -> tuple[Dataset, DisruptionStudyConfig]:
        dataset, params = self._exit_stack.enter_context(
            open_preset_dataset("jet-alarm", "jet", self.directory)
        )
        return dataset, dataset.apply_leak_remedy(params.studies["jet-alarm"])

    def _create_training_data(self, model_name: str, seed: int) -> TrainingData:
        dataset, config = self.study
        config = config.model_copy(update={"model": model_name, "seed": seed})
        return TrainingData.from_dataset(model_name, dataset, config, list(self.labels))

    def generate_splits(self, shots: Sequence[int], seed: int) -> Iterator[Split]:
        is_disruptive = [self.labels[shot] is not None for shot in shots]
        folds = StratifiedKFold(_FOLD_COUNT, shuffle=True, random_state=seed)
        for training, scored in folds.split(shots, is_disruptive):
            yield [shots[i] for i in training], [shots[i] for i in scored]

    def score_split(self, model_name: str, split: Split, seed: int) -> list[tuple]:
        training_shots, scored_shots = split
        if model_name == _BASELINE:
            booster = jet_baseline.fit_baseline(map(self._load_baseline_shot, training_shots), seed)
            shots = map(self._load_baseline_shot, scored_shots)
            return [(_list_peaks(jet_baseline.score_baseline_shot(booster, s)),) for s in shots]
        dataset, config = self.study
        config = config.model_copy(update={"model": model_name, "seed": seed})
        if self.is_ranking_only:
            data = self._sample_rows(model_name, seed)
            predictor = data.fit_shots(training_shots)
            shots = (data.shots[number] for number in scored_shots)
            return [(_list_peaks(predictor.compute_score_series(shot)),) for shot in shots]
        inner_splits = enumerate(self.generate_splits(training_shots, seed))
        folds = [
            Fold(index, tuple(fit), tuple(held_out)) for index, (fit, held_out) in inner_splits
        ]
        model = train_model(
            model_name, dataset, config, TrainingPlan(tuple(training_shots), tuple(folds))
        )
        summaries = []
        for number in scored_shots:
            shot = LabeledShot.from_resampled(dataset[number], config.dt_s)
            table = model.predict_resampled(shot.shot)[shot.row_indices]
            remaining_s = shot.time_to_disruption_s
            series = ScoreSeries(
                table["score"].to_numpy().clip(0, 1), remaining_s, shot.is_disruptive
            )
            warning_s = model.metadata.alarm.compute_warning_time(series)
            outputs = table.select("probability", "^time_to_disruption.*$").to_numpy()
            survival = count_survival_outcomes(outputs, remaining_s, get_targets(config)[0])
            summaries.append(
                (_list_peaks(series), np.nan if warning_s is None else warning_s, survival)
            )
        return summaries


def _list_peaks(series: ScoreSeries) -> list[float]:
    return [series.get_peak_score(warning_s) for warning_s in _WARNING_TIMES_S]


def _score_split(benchmark: Benchmark, name: str, split: Split, seed: int, code_hash: str) -> list:
    """The cached function. `code_hash` is part of its key."""
    return benchmark.score_split(name, split, seed)


def _hash_code(model_name: str, is_ranking_only: bool) -> str:
    paths = [Path(jet_baseline.__file__)]
    if model_name != _BASELINE:
        root = Path(fusion_core.__file__).parent
        paths += sorted([*root.glob("disruption/**/*.py"), *root.glob("trees/*.py")])
    return hash_text(is_ranking_only and model_name != _BASELINE, *map(hash_file, paths))


def print_scenario(
    title: str,
    repeats: Sequence[Sequence[Split]],
    model_names: Sequence[str],
    labels: dict[int, float | None],
    score_split: Callable[[str, Split, int], list[tuple]],
) -> None:
    shots = sorted(shot for _, scored_shots in repeats[0] for shot in scored_shots)
    is_disruptive = np.array([labels[shot] is not None for shot in shots])
    weights = create_shot_weights(len(shots))
    print(f"{title}: {len(shots)} scored shots, {is_disruptive.sum()} disruptive")
    resamples = {}
    for name in (_BASELINE, *model_names):
        summaries = []
        for seed, splits in enumerate(repeats):
            by_shot = {}
            for split in splits:
                by_shot |= dict(zip(split[1], score_split(name, split, seed), strict=True))
            summaries.append([ShotSummary(*by_shot[shot]) for shot in shots])
        peaks = np.array([[summary.peaks for summary in repeat] for repeat in summaries])
        for warning_s, by_repeat in zip(_WARNING_TIMES_S, np.moveaxis(peaks, 2, 0), strict=True):
            auc, tpr = np.mean(
                [compute_ranking_metrics(p, is_disruptive, weights) for p in by_repeat], 0
            )
            gains = auc - resamples.setdefault(warning_s, auc)
            low, high = compute_bootstrap_interval(gains[1:], len(shots), is_difference=True)
            paired = (
                "" if name == _BASELINE else f", gain {gains[0]:+.4f} ({low:+.4f} to {high:+.4f})"
            )
            print(
                f"  {name:13} {1e3 * warning_s:3.0f} ms: TPR at 5% {tpr[0]:.2f}, "
                f"AUC {auc[0]:.4f}{paired}"
            )
        if any(summary.survival.any() for summary in summaries[0]):
            _print_served_metrics(name, summaries, is_disruptive)


def _print_served_metrics(
    name: str, summaries: Sequence[Sequence[ShotSummary]], is_disruptive: np.ndarray
) -> None:
    warnings_s = np.array([[summary.warning_s for summary in repeat] for repeat in summaries])
    caught = [f"{(warnings_s[:, is_disruptive] >= w - 1e-6).mean():.2f}" for w in _WARNING_TIMES_S]
    false_alarm_rate = np.isinf(warnings_s[:, ~is_disruptive]).mean()
    error, likely_count, covered_count, timed_count = sum(s.survival for r in summaries for s in r)
    print(
        f"  {name:13} fixed in advance: caught {' / '.join(caught)}, false alarms "
        f"{false_alarm_rate:.3f}; probability minus observed rate {error / likely_count:+.3f}; "
        f"80% interval covers {covered_count / timed_count:.2f}",
        flush=True,
    )


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the directory that contains jet/")
    parser.add_argument("--models", nargs="+", default=["auto"])
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--ranking-only", action="store_true")
    parser.add_argument("--cache", type=Path, help="keep each fold's result in this directory")
    arguments = parser.parse_args()
    is_ranking_only = arguments.ranking_only
    cached_function = Memory(arguments.cache, verbose=0).cache(_score_split, ignore=["benchmark"])
    with ExitStack() as exit_stack:
        directory = Path(exit_stack.enter_context(TemporaryDirectory()))
        jet_baseline.equalize_update_rates(arguments.data / "jet", directory)
        benchmark = Benchmark(directory, exit_stack, is_ranking_only)
        shots = list(benchmark.labels)
        recent = sorted(shot for shot in shots if shot > _FIRST_RECENT_SHOT)
        boundary = round(_CHRONOLOGICAL_TRAINING_FRACTION * len(recent))
        seeds = range(arguments.repeats)
        scenarios = {
            "All shots": [list(benchmark.generate_splits(shots, seed)) for seed in seeds],
            "Above 94000, at random": [list(benchmark.generate_splits(recent, s)) for s in seeds],
            "Above 94000, chronologically": [
                [(recent[:boundary], recent[boundary:])] for _ in seeds
            ],
        }
        for title, repeats in scenarios.items():
            print_scenario(
                title,
                repeats,
                arguments.models,
                benchmark.labels,
                lambda name, *key: cached_function(
                    benchmark, name, *key, _hash_code(name, is_ranking_only)
                ),
            )


if __name__ == "__main__":
    main()
