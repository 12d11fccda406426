"""Decide whether a study's new model replaces its champion."""

from collections.abc import Mapping, Sequence

from fusion_core.errors import FusionError
from fusion_core.lifecycle.results import PromotionDecision
from fusion_core.metrics.estimates import HeadlineMetrics
from fusion_core.progress import log
from fusion_core.serving.champion import Champion, hash_model_directory
from fusion_core.storage.hashing import hash_file, hash_text
from pipelines.execution.stage_runner import StageRunner
from pipelines.runs.records import RunRecord, StudyRecord, get_study_records
from pipelines.runs.run_models import locate_run_model
from pipelines.workspace.champions import read_split_edition


def complete_study_record(
    runner: StageRunner, study: str, record: StudyRecord, earlier_runs: Sequence[RunRecord]
) -> StudyRecord:
    """Complete the record of an evaluated study with its status and the gate's decision."""
    workspace = runner.workspace
    model_hash = hash_model_directory(workspace.get_model_directory(study))
    champion = workspace.find_champion(study)
    records = get_study_records(earlier_runs, study)
    status = "unchanged"
    cache_key = ""
    decision = None
    if champion is None or champion.model != model_hash:
        best_runs = find_best_runs(champion, records)
        cache_key = hash_text(
            model_hash,
            champion and champion.model,
            best_runs,
            hash_file(workspace.get_selection_path(study)),
            runner.params.studies[study].promotion.model_dump_json(),
        )
        cached = (r.decision for r in records.values() if r.decision_cache_key == cache_key)
        decision = next(cached, None) or _run_gate(runner, study, champion, best_runs, records)
        status = "promoted" if decision.promote else "rejected"
    return record.model_copy(
        update={
            "status": "pinned" if decision and champion and champion.pinned else status,
            "shots": workspace.open_dataset(study).count_shots_by_split(),
            "model": model_hash,
            "edition": read_split_edition(workspace, study),
            "metrics": HeadlineMetrics.load(workspace.get_report_directory(study) / "metrics.json"),
            "decision_cache_key": cache_key,
            "decision": decision,
        }
    )


def find_best_runs(champion: Champion | None, records: Mapping[str, StudyRecord]) -> dict[str, str]:
    """Return the earlier champions that were better than `champion`, by criterion.

    There are none after a rollback, which is the user's statement of which model is best.
    """
    record = records.get(champion.run) if champion else None
    if not (champion and record and record.decision and record.champion):
        return {}
    is_from_gate = record.status == "promoted" and record.champion.since == champion.since
    return record.decision.best_runs if is_from_gate else {}


def _run_gate(
    runner: StageRunner,
    study: str,
    champion: Champion | None,
    best_runs: Mapping[str, str],
    records: Mapping[str, StudyRecord],
) -> PromotionDecision:
    workspace = runner.workspace
    arguments = []
    if champion:
        directory = workspace.get_champion_directory(study) / champion.run
        arguments.append(f"champion={champion.run}={directory}")
    for criterion, run in best_runs.items():
        try:
            directory = locate_run_model(workspace, study, run, records[run], runner.session)
        except (FusionError, KeyError) as error:
            log.warning(f"{study}: the gate cannot load the best champion, of run {run}: {error}")
        else:
            arguments.append(f"{criterion}={run}={directory}")
    output = runner.session.run_stage("gate", study, *arguments)
    return PromotionDecision.parse_json(output, "the gate's output")
