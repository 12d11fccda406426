"""Run one of a task's preparation stages, such as the ELM knowledge base."""

from fusion_core.errors import UsageError
from fusion_core.leakage.split_audit import save_access_log
from fusion_core.task_registry import get_task
from pipelines.stages.context import create_stage_context, load_task_config
from pipelines.workspace.paths import Workspace


def run_stage(workspace: Workspace, stage: str, study: str, task_name: str | None = None) -> None:
    if task_name is None:
        params = workspace.load_params()
        task_name = params.get_task_name(*params.select_studies([study]))
    task = get_task(task_name)
    if stage not in task.preparation_stages:
        raise UsageError(f"task {task_name} has no stage {stage}.")
    config = load_task_config(workspace, task, stage, study)
    context = create_stage_context(workspace, task, study)
    context.preparation_directories[stage].mkdir(parents=True, exist_ok=True)
    dataset = workspace.open_dataset(study).exclude_test_shots()
    task.run_preparation(stage, dataset, dataset.apply_leak_remedy(config), context)
    save_access_log(dataset, context.preparation_directories[stage])
