"""The nightly workflow: all steps, then the gate, the record, the report and the push."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from fusion_core.progress import log
from pipelines.execution.stage_runner import open_stage_runner
from pipelines.execution.worker import Worker
from pipelines.logs.console import report_activity
from pipelines.runs.drift import start_study_record
from pipelines.runs.promotion import complete_study_record
from pipelines.runs.recording import create_run_name, record_run
from pipelines.runs.records import RunRecord, StudyRecord, load_run_records
from pipelines.runs.sync import push_runs
from pipelines.workflow import worker_steps
from pipelines.workflow.context import WorkflowContext, WorkflowError
from pipelines.workflow.steps import STUDY_STEPS, list_required_devices, run_step
from pipelines.workspace.champions import promote_model
from pipelines.workspace.paths import Workspace

type StepRunner = Callable[[str, list[str]], object]


def run_workspace(workspace: Workspace, studies: Sequence[str] | None = None) -> RunRecord:
    """Run the nightly workflow without Prefect. The record's `failures` has every failed step."""
    with open_stage_runner(workspace) as runner:
        context = WorkflowContext(runner)
        record = run_nightly(context, studies, partial(run_step, context))
    if record is None:
        raise WorkflowError.from_context(context)
    return record.model_copy(update={"failures": context.failures})


def run_nightly(
    context: WorkflowContext, studies: Sequence[str] | None, step_runner: StepRunner
) -> RunRecord | None:
    """Return the record, or None if recording failed. One study's failure stops no other."""
    runner = context.runner
    study_names = runner.params.select_studies(studies)
    run = _NightlyRun(context, load_run_records(runner.workspace))
    for name in study_names:
        run.studies[name] = StudyRecord(task=runner.params.get_task_name(name))
    step_runner("ingest", list_required_devices(runner.params, studies))
    for study in filter(context.are_devices_ready, study_names):
        context.attempt_step("check drift", "study", study, run.check_drift)
    stale_studies = [
        name
        for name in study_names
        if runner.is_study_stale(name) or not context.are_devices_ready(name)
    ]
    for step in STUDY_STEPS if stale_studies else ():
        step_runner(step, stale_studies)
    for study in study_names:
        context.attempt_step("audit and gate", "study", study, run.decide_promotion)
    # The run is recorded before any promotion, so that every champion names an existing run.
    run_name = create_run_name(run.records, run.start_time)
    if not context.attempt_step("record", "run", run_name, run.write_record):
        return None
    for study in study_names:
        if run.studies[study].status == "promoted":
            context.attempt_step("promote", "study", study, run.promote_study)
    context.attempt_step("report", "report of run", run_name, run.write_report)
    context.attempt_step("push", "push of run", run_name, run.push_artifacts)
    return run.records[-1]


@dataclass
class _NightlyRun:
    """`records` holds the earlier runs, and this one once it is recorded."""

    context: WorkflowContext
    records: list[RunRecord]
    start_time: datetime = field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    studies: dict[str, StudyRecord] = field(default_factory=dict)

    @property
    def workspace(self) -> Workspace:
        return self.context.runner.workspace

    @property
    def worker(self) -> Worker:
        return self.context.runner.session.dvc_worker

    def check_drift(self, study: str) -> None:
        self.studies[study] = start_study_record(self.context.runner, study, self.records)

    def decide_promotion(self, study: str) -> None:
        with report_activity(f"{study}: audit and gate"):
            self.worker.call_function(worker_steps.audit_study, self.workspace, study)
            self.studies[study] = complete_study_record(
                self.context.runner, study, self.studies[study], self.records
            )

    def write_record(self, run_name: str) -> None:
        for study, record in self.studies.items():
            champion = self.workspace.find_champion(study)
            if record.status == "promoted":
                champion = record.to_champion(run_name, self.start_time)
            self.studies[study] = record.model_copy(update={"champion": champion})
            self.context.outcomes[f"study {study}"] = f"{record.outcome} {record.headline}"
        runner = self.context.runner
        self.records.append(
            record_run(runner, self.records, self.start_time, self.studies, self.context.failures)
        )

    def promote_study(self, study: str) -> None:
        if champion := self.studies[study].champion:
            promote_model(self.workspace, study, champion)

    def write_report(self, run_name: str) -> None:
        for study, record in self.studies.items():
            if record.drift and record.drift.drifted_signals:
                signals = ", ".join(map(str, record.drift.drifted_signals))
                self.context.alerts.append(f"{study}: drift detected in signals {signals}.")
        with report_activity("writing the report"):
            messages = self.worker.call_function(worker_steps.write_last_report, self.workspace)
        for message in messages:
            log.warning(message)
        self.context.alerts += messages
        # Of consecutive idle runs only the last keeps its report, since they are all alike.
        if len(self.records) > 2 and _are_runs_idle(self.records[-3:]):
            self.workspace.get_report_path(self.records[-2].name).unlink(missing_ok=True)

    def push_artifacts(self, run_name: str) -> None:
        runner = self.context.runner
        push_runs(runner.session, runner.params.operation.git_remote)


def _are_runs_idle(runs: Sequence[RunRecord]) -> bool:
    """Return whether the runs after the first repeat its models, without any other event."""
    models = [{name: study.model for name, study in run.studies.items()} for run in runs]
    has_event = any(
        run.failures or study.drift or study.status == "promoted"
        for run in runs[1:]
        for study in run.studies.values()
    )
    return not has_event and all(run_models == models[0] for run_models in models)
