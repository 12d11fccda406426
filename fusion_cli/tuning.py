"""Prepare the search of `fusion tune`, and report its trials."""

import json
from collections.abc import Sequence
from pathlib import Path

import polars as pl

from fusion_cli.output import print_table
from fusion_core.lifecycle.tuning import TrialResult, TuningJob, merge_settings
from fusion_core.metrics.estimates import get_data_kind
from fusion_core.shots.store import INDEX_FILE
from fusion_core.storage.hashing import hash_file, hash_text
from fusion_core.tasks.evaluation import write_csv
from pipelines.execution.stage_runner import StageRunner
from pipelines.stages.context import create_stage_context
from pipelines.workspace.paths import Workspace

_PRINTED_TRIAL_COUNT = 5


def create_tuning_job(runner: StageRunner, study: str) -> TuningJob:
    """Bring the stages before training up to date."""
    params = runner.params
    workspace = runner.workspace
    params.select_studies([study])
    task = params.get_study_task(study)
    runner.update_dataset(study)
    if task.preparation_stages:
        runner.update_study_stages(study, *task.preparation_stages)
    return TuningJob(
        params.get_task_name(study),
        workspace.open_dataset(study),
        params.studies[study],
        create_stage_context(workspace, task, study),
        tuple(workspace.root / path for path in params.plugins),
    )


def get_journal_path(workspace: Workspace, job: TuningJob) -> Path:
    """Name it by the hash of all inputs, so that only comparable trials are resumed."""
    study = job.context.study_name
    input_paths = (
        workspace.get_fingerprint_path(job.task_name),
        workspace.get_stage_fingerprint_path("train", study),
        workspace.get_dataset_directory(study) / INDEX_FILE,
        workspace.get_split_path(study),
    )
    input_hash = hash_text(job.config.model_dump_json(), *map(hash_file, input_paths))
    return workspace.get_scratch_directory("tune", study, input_hash) / "journal.log"


def report_results(workspace: Workspace, job: TuningJob, results: Sequence[TrialResult]) -> None:
    """Write all trials, and print the best ones. `results[0]` has the study's own settings."""
    study = job.context.study_name
    metric = job.config.promotion.metric
    data = get_data_kind(job.dataset.data_schema.simulated)
    table = _create_trial_table(results, metric).with_columns(data=pl.lit(data))
    path = workspace.get_report_directory(study) / "tune" / "trials.csv"
    write_csv(table, path)
    ranked = table.drop_nulls(metric).sort(metric, descending=True, maintain_order=True)
    shown = ranked.filter((pl.int_range(pl.len()) < _PRINTED_TRIAL_COUNT) | (pl.col("trial") == 0))
    rows = [
        [
            str(index or "current"),
            f"{value:.4f}",
            "" if low is None else f"{low:+.4f} to {high:+.4f}",
        ]
        for index, value, low, high in shown.select("trial", metric, "gain_low", "gain_high").rows()
    ]
    title = f"{study}: {metric} out of fold, on {len(results[0].shots)} {data} development shots"
    print_table(["trial", metric, "gain, 95% interval"], rows, title=title)
    if errors := [result.error_message for result in results if result.error_message]:
        print(f"{len(errors)} trials failed. The first: {errors[0]}")
    _print_recommendation(job, results[ranked["trial"][0]], ranked["gain_low"][0])
    print(f"All trials are in {path}.")


def _create_trial_table(results: Sequence[TrialResult], metric: str) -> pl.DataFrame:
    rows = []
    for index, result in enumerate(results):
        interval = result.compute_gain_interval(results[0]) if index else None
        settings = json.dumps(result.settings)
        rows.append(
            (index, result.value, *(interval or (None, None)), settings, result.error_message)
        )
    numbers = dict.fromkeys([metric, "gain_low", "gain_high"], float)
    return pl.DataFrame(
        rows, {"trial": int, **numbers, "settings": str, "error": str}, orient="row"
    )


def _print_recommendation(job: TuningJob, best: TrialResult, gain_low: float | None) -> None:
    if not best.settings:
        print("No trial beats the current settings.")
        return
    if gain_low is None or gain_low <= 0:
        print("The best trial's gain is within the noise of these shots.")
    print(f"To use the best trial, set under {job.task_name}.{job.context.study_name}:")
    merged = merge_settings(job.config, best.settings).model_dump(mode="json")
    for name in best.settings:
        print(f"  {name}: {json.dumps(merged[name])}")
