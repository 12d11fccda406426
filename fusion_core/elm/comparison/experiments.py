"""Fit and score variants of a study over seeds and folds, caching each result on disk."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, Self

from fusion_core.arrays import FloatArray
from fusion_core.datasets.cross_fitting import Fold
from fusion_core.datasets.dataset import Dataset
from fusion_core.datasets.splits import TEST, TRAIN, VALIDATION
from fusion_core.elm.comparison.baselines import fit_baseline
from fusion_core.elm.config import ElmTrainingConfig
from fusion_core.elm.ensemble.preprocessing import remove_detail_columns
from fusion_core.elm.ensemble.training import fit_on_shots
from fusion_core.elm.kgf.backbones import BACKBONES
from fusion_core.elm.kgf.training import train_kgf_model
from fusion_core.elm.knowledge.knowledge_base import KnowledgeBase
from fusion_core.elm.labels import get_labels
from fusion_core.elm.reference import ReferenceModel
from fusion_core.errors import DataError, UsageError
from fusion_core.metrics.multiclass import ClassificationCounts
from fusion_core.parallel import ParallelMap
from fusion_core.preprocessing.resampling import ResampledShot
from fusion_core.progress import log
from fusion_core.storage.hashing import hash_text
from fusion_core.storage.tensors import load_arrays, save_arrays
from fusion_core.tasks.comparison import ComparisonOptions

# One entry per seed, each over the same shots in the same order.
type SeedResults = list[ClassificationCounts]
# Maps a shot number to the probabilities of each of a model's outputs.
type ShotPredictor = Callable[[int], Iterable[FloatArray]]
type FitFunction = Callable[[ElmTrainingConfig, Fold], ShotPredictor]


@dataclass(frozen=True)
class _KgfDataset(Dataset):
    """An ensemble study's dataset, without the columns that only the ensemble reads."""

    config: ElmTrainingConfig = field(kw_only=True)

    def __getitem__(self, shot: int) -> ResampledShot:
        resampled = super().__getitem__(shot)
        return remove_detail_columns(resampled, self.config, self.data_schema.table_schema)


def create_kgf_view(
    dataset: Dataset, config: ElmTrainingConfig
) -> tuple[Dataset, ElmTrainingConfig]:
    """Return the dataset and configuration with which KGF-ELM trains on any study's shots."""
    if config.model == "kgf":
        return dataset, config
    dataset_fields = {item.name: getattr(dataset, item.name) for item in fields(Dataset)}
    kgf_config = config.model_copy(update={"model": "kgf", "model_params": {}})
    return _KgfDataset(**dataset_fields, config=config), kgf_config


@dataclass(frozen=True)
class Experiments:
    """`dataset` and `config` are the KGF-ELM view of `study_dataset` and `study_config`."""

    study_dataset: Dataset
    study_config: ElmTrainingConfig
    dataset: Dataset
    config: ElmTrainingConfig
    options: ComparisonOptions
    folds: list[Fold]
    cache_directory: Path
    parallel_map: ParallelMap

    @classmethod
    def from_options(
        cls,
        dataset: Dataset,
        config: ElmTrainingConfig,
        options: ComparisonOptions,
        cache_directory: Path,
        parallel_map: ParallelMap,
    ) -> Self:
        # Under DDP, every process would run the whole comparison.
        config = ElmTrainingConfig.from_subclass(dataset.apply_leak_remedy(config))
        config = config.model_copy(update={"devices": 1, "nodes": 1})
        folds = create_comparison_folds(dataset, options)
        kgf_view = create_kgf_view(dataset, config)
        return cls(dataset, config, *kgf_view, options, folds, cache_directory, parallel_map)

    @property
    def shot_count(self) -> int:
        return sum(len(fold.held_out_shots) for fold in self.folds)

    def score_network(self, before_knowledge: bool = False, **overrides: Any) -> SeedResults:
        """Score KGF-ELM with the study keys in `overrides` replaced."""
        changes = {k: v for k, v in overrides.items() if getattr(self.config, k) != v}
        label = ", ".join(f"{key} {value}" for key, value in changes.items()) or "KGF-ELM"
        dataset = self.dataset

        def fit_network(config: ElmTrainingConfig, fold: Fold) -> ShotPredictor:
            knowledge = KnowledgeBase.from_shots(label, dataset, fold.training_shots, config)
            model = train_kgf_model(label, dataset, knowledge, config, fold.training_shots)
            assert model is not None
            return lambda shot: model.predict_with_and_without_knowledge(dataset[shot])

        config = self.config.model_copy(update=changes)
        cache_name = f"network {BACKBONES.compute_fingerprint(config.backbone)}"
        return self._run_trials(label, cache_name, config, fit_network, int(before_knowledge))

    def score_ensemble(self) -> SeedResults:
        """Score the study's own `model: ensemble`."""
        dataset = self.study_dataset

        def fit_ensemble(config: ElmTrainingConfig, fold: Fold) -> ShotPredictor:
            model = fit_on_shots("ensemble", dataset, config, fold.training_shots)
            return lambda shot: [model.predict_probabilities(dataset[shot])]

        return self._run_trials("ensemble", "ensemble", self.study_config, fit_ensemble)

    def score_reference(self) -> SeedResults:
        """Score the LightGBM script that evaluation shows beside each metric."""
        dataset = self.dataset

        def fit_reference(config: ElmTrainingConfig, fold: Fold) -> ShotPredictor:
            reference = ReferenceModel.from_shots(
                dataset, config, fold.training_shots, causal=False
            )
            rows_by_shot = reference.load_training_rows(fold.training_shots)
            probabilities = reference.fit_and_predict(
                rows_by_shot, fold.training_shots, fold.held_out_shots, config.seed
            )
            return lambda shot: [probabilities[shot]]

        return self._run_trials("reference", "reference", self.config, fit_reference)

    def score_baseline(self, name: str) -> SeedResults:
        dataset = self.dataset

        def fit_rows(config: ElmTrainingConfig, fold: Fold) -> ShotPredictor:
            shots = [dataset[shot] for shot in fold.training_shots]
            predict = fit_baseline(name, shots, dataset.data_schema, config.seed)
            return lambda shot: [predict(dataset[shot])]

        return self._run_trials(name, name, self.config, fit_rows)

    def _run_trials(
        self,
        label: str,
        cache_name: str,
        config: ElmTrainingConfig,
        fit: FitFunction,
        output_index: int = 0,
    ) -> SeedResults:
        seeds = range(config.seed, config.seed + self.options.repeats)
        trials = list(product([config.model_copy(update={"seed": s}) for s in seeds], self.folds))
        paths = [self._get_cache_path(cache_name, *trial) for trial in trials]
        log.info(f"comparing: {label}")
        jobs = [(*t, path) for t, path in zip(trials, paths, strict=True) if not path.exists()]
        self.parallel_map(partial(_run_trial, self.dataset, fit), jobs, label)
        names = [item.name for item in fields(ClassificationCounts)]
        results = [
            ClassificationCounts(*(arrays[f"{output_index}.{name}"] for name in names))
            for arrays in map(load_arrays, paths)
        ]
        return [
            ClassificationCounts.from_shot_counts(results[start : start + len(self.folds)])
            for start in range(0, len(results), len(self.folds))
        ]

    def _get_cache_path(self, cache_name: str, config: ElmTrainingConfig, fold: Fold) -> Path:
        shots = (*fold.training_shots, *fold.held_out_shots)
        shard_keys = [self.dataset.index.shards[shot].key for shot in shots]
        arrival_order = self.dataset.sort_by_arrival(fold.training_shots)
        key = hash_text(cache_name, config.model_dump_json(), fold, arrival_order, shard_keys)
        return self.cache_directory / key


def _run_trial(
    dataset: Dataset, fit: FitFunction, job: tuple[ElmTrainingConfig, Fold, Path]
) -> None:
    """Fit on a fold's training shots, and save the counts of its held-out shots."""
    config, fold, path = job
    predict = fit(config, fold)
    counts_by_shot = []
    for shot in fold.held_out_shots:
        labels = get_labels(dataset[shot])
        counts = [ClassificationCounts.from_predictions(labels, p) for p in predict(shot)]
        counts_by_shot.append(counts)
    counts_by_output = map(ClassificationCounts.from_shot_counts, zip(*counts_by_shot, strict=True))
    arrays = {
        f"{output_index}.{name}": array
        for output_index, counts_of_output in enumerate(counts_by_output)
        for name, array in vars(counts_of_output).items()
    }
    save_arrays(path, arrays)


def create_comparison_folds(dataset: Dataset, options: ComparisonOptions) -> list[Fold]:
    """Return the folds for `options`. Adopted shots are trained on, and never scored."""
    split_names = (TRAIN, VALIDATION, TEST) if options.test else (TRAIN, VALIDATION)
    shots = dataset.list_shots(*split_names)
    if options.folds is None:
        groups = [dataset.exclude_adopted(dataset.list_shots(split_names[-1]))]
        if not groups[0]:
            raise DataError(f"there is no {split_names[-1]} shot to score. Use --folds.")
    else:
        scored_shots = sorted(dataset.exclude_adopted(shots), key=hash_text)
        if options.folds > len(scored_shots):
            raise UsageError(
                f"--folds {options.folds} is more than the {len(scored_shots)} shots that can be "
                "scored. Lower it."
            )
        groups = [scored_shots[index :: options.folds] for index in range(options.folds)]
    return [
        Fold(index, tuple(sorted(set(shots) - set(group))), tuple(sorted(group)))
        for index, group in enumerate(groups)
    ]
