"""The steps of a run. Each first brings the earlier ones up to date, as `dvc repro` does."""

from collections.abc import Sequence
from functools import partial

from fusion_core.params import Params
from fusion_core.progress import log
from pipelines.execution.stage_runner import StageRunner
from pipelines.workflow import worker_steps
from pipelines.workflow.context import WorkflowContext
from pipelines.workspace.champions import retire_if_resplit

PREPARATION_STEP = "rebuild-knowledge-base"
STUDY_STEPS = ("split", PREPARATION_STEP, "train", "evaluate")


def run_step(context: WorkflowContext, step: str, names: Sequence[str] | None = None) -> None:
    """Run "ingest" for the devices `names`, or one of `STUDY_STEPS` for the studies `names`.

    No names means all. Only "ingest" queries the sources for new shots.
    """
    params = context.runner.params
    if step == "ingest":
        _discover_and_ingest(context, params.select_devices(names))
        return
    for study in params.select_studies(names):
        if _list_step_stages(context.runner, study, step):
            _advance_study(context, study, step)


def list_required_devices(params: Params, studies: Sequence[str] | None) -> list[str]:
    """Return the devices of `studies`, or all devices if no study is named."""
    configs = [params.studies[study] for study in studies or ()]
    return params.select_devices([name for config in configs for name in config.device_names])


def prefetch_first_steps(runner: StageRunner, step: str, names: Sequence[str]) -> None:
    """Start in the worker what `step`, or "nightly", will ask of it first."""
    if step == "nightly":
        runner.prefetch_status(list_required_devices(runner.params, names))
        runner.session.dvc_worker.prefetch_call(worker_steps.import_dependencies)
    else:
        runner.prefetch_status(runner.params.select_devices(names) if step == "ingest" else ())


def _discover_and_ingest(context: WorkflowContext, devices: Sequence[str]) -> None:
    log.info(f"discovering shots: {', '.join(devices)}")
    for device in devices:
        context.attempt_step("discover", "device", device, context.runner.discover_shots)
        # If a source is unreachable, the shots that are already in its manifest remain in use.
        if context.runner.workspace.get_manifest_path(device).exists():
            context.stopped_subjects.discard(f"device {device}")
    for device in devices:
        _ingest_device(context, device)


def _ingest_device(context: WorkflowContext, device: str) -> None:
    ingest_shots = partial(context.runner.ingest_shots, parallel_map=context.parallel_map)
    context.attempt_step("ingest", "device", device, ingest_shots)


def _advance_study(context: WorkflowContext, study: str, last_step: str) -> None:
    runner = context.runner
    for device in runner.params.studies[study].device_names:
        _ingest_device(context, device)
    if not context.are_devices_ready(study):
        context.stopped_subjects.add(f"study {study}")
    for step in STUDY_STEPS[: STUDY_STEPS.index(last_step) + 1]:
        if stages := _list_step_stages(runner, study, step):
            context.attempt_step(step, "study", study, partial(_update_stages, runner, stages))


def _list_step_stages(runner: StageRunner, study: str, step: str) -> tuple[str, ...]:
    if step == PREPARATION_STEP:
        return runner.params.get_study_task(study).preparation_stages
    return ("split", "dataset") if step == "split" else (step,)


def _update_stages(runner: StageRunner, stages: Sequence[str], study: str) -> None:
    try:
        runner.update_study_stages(study, *stages)
    finally:
        retire_if_resplit(runner.workspace, study)
