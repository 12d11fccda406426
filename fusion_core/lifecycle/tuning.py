"""Search a study's settings with Optuna. Trials are scored out of fold, without test shots."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import optuna
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState
from pydantic import ValidationError

from fusion_core.datasets.dataset import Dataset
from fusion_core.errors import DataError, FusionError
from fusion_core.lifecycle.model_comparison import OutOfFoldScorer
from fusion_core.metrics.bootstrap import compute_bootstrap_interval
from fusion_core.parallel import ParallelMap, map_sequential
from fusion_core.plugins import load_plugin_file
from fusion_core.progress import log
from fusion_core.storage.documents import Record
from fusion_core.task_registry import get_task
from fusion_core.tasks.base import StageContext

_RANDOM_TRIAL_COUNT = 8


class TrialResult(Record):
    """`resamples` is the promotion metric's value followed by its bootstrap resamples."""

    settings: dict[str, Any]
    resamples: tuple[float | None, ...] = ()
    shots: tuple[int, ...] = ()
    error_message: str = ""

    @property
    def value(self) -> float | None:
        return self.resamples[0] if self.resamples else None

    def compute_gain_interval(self, reference: TrialResult) -> tuple[float, float] | None:
        """Return the paired 95% interval of the gain, if both were scored on the same shots."""
        if self.value is None or self.shots != reference.shots:
            return None
        gains = np.array(self.resamples, float) - np.array(reference.resamples, float)
        return compute_bootstrap_interval(gains[1:], len(self.shots), is_difference=True)


@dataclass(frozen=True)
class TuningJob:
    """Everything that a trial needs, in a form that can be sent to a worker."""

    task_name: str
    dataset: Dataset
    config: Any
    context: StageContext
    plugin_paths: tuple[Path, ...] = ()

    def run_trial(self, settings: Mapping[str, Any]) -> TrialResult:
        """Train with `settings` in place of the study's. Invalid settings give an error result."""
        for path in self.plugin_paths:
            load_plugin_file(path)
        task = get_task(self.task_name)
        dataset = self.dataset.exclude_test_shots()
        try:
            config = dataset.apply_leak_remedy(merge_settings(self.config, settings))
            with TemporaryDirectory() as directory:
                context = replace(self.context, cache_directory=Path(directory))
                model = task.train_model(dataset, config, context)
            assert model is not None
            scorer = OutOfFoldScorer(model, task, dataset, self.config)
            metrics = scorer.compute_metrics(scorer.scorable_shots)
        except (FusionError, ValidationError) as error:
            return TrialResult(settings=dict(settings), error_message=str(error))
        resamples = metrics.resamples[self.config.promotion.metric]
        return TrialResult(
            settings=dict(settings),
            resamples=[None if np.isnan(value) else value for value in resamples.tolist()],
            shots=scorer.scorable_shots,
        )


def merge_settings(config: Any, settings: Mapping[str, Any]) -> Any:
    """Validate `config` with `settings` in it. A mapping updates the existing one."""
    values = {name: getattr(config, name) for name in config.model_fields_set}
    for name, value in settings.items():
        existing = getattr(config, name, None)
        values[name] = existing | value if isinstance(existing, dict) else value
    return type(config)(**values)


def tune_study(
    job: TuningJob,
    journal_path: Path,
    trial_count: int,
    batch_size: int = 1,
    parallel_map: ParallelMap = map_sequential,
) -> list[TrialResult]:
    """Return the result of the study's own settings, followed by those of all trials.

    Finished trials are read from `journal_path`, and new ones run until there are `trial_count`.
    """
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    storage = JournalStorage(JournalFileBackend(str(journal_path)))
    study = optuna.create_study(
        storage=storage, study_name="tune", direction="maximize", load_if_exists=True
    )
    task = get_task(job.task_name)
    # A task without a search space fails here, before anything is trained.
    task.suggest_settings(optuna.create_study().ask(), job.config)
    reference = _score_own_settings(study, job)
    for interrupted_trial in study.get_trials(states=[TrialState.RUNNING]):
        study.tell(interrupted_trial.number, state=TrialState.FAIL)
    while (finished_count := len(results := _load_results(study.trials))) < trial_count:
        study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=_RANDOM_TRIAL_COUNT, seed=finished_count
        )
        trials = [study.ask() for _ in range(min(batch_size, trial_count - finished_count))]
        batch = [task.suggest_settings(trial, job.config) for trial in trials]
        label = f"trial {finished_count + 1} of {trial_count}"
        for trial, result in zip(trials, parallel_map(job.run_trial, batch, label), strict=True):
            trial.set_user_attr("result", result.model_dump(mode="json"))
            state = TrialState.FAIL if result.value is None else TrialState.COMPLETE
            study.tell(trial, result.value, state)
        log.info(f"{finished_count + len(trials)} of {trial_count} trials are finished.")
    return [reference, *results]


def _score_own_settings(study: optuna.Study, job: TuningJob) -> TrialResult:
    if "reference" not in study.user_attrs:
        result = job.run_trial({})
        if result.value is None:
            reason = result.error_message or f"{job.config.promotion.metric} is undefined."
            raise DataError(f"cannot score the study's own settings: {reason}")
        study.set_user_attr("reference", result.model_dump(mode="json"))
    return TrialResult(**study.user_attrs["reference"])


def _load_results(trials: list[FrozenTrial]) -> list[TrialResult]:
    return [TrialResult(**t.user_attrs["result"]) for t in trials if "result" in t.user_attrs]
