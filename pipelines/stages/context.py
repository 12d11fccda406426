"""The settings and resources that a stage passes to its task."""

from pathlib import Path
from typing import Any

from fusion_core.tasks.base import StageContext, Task
from pipelines.workspace.paths import Workspace


def load_task_config(workspace: Workspace, task: Task[Any, Any], stage: str, study: str) -> Any:
    """Return the settings of `stage`, or None if `task` declares none for it."""
    config_type = task.stage_config_types.get(stage)
    return config_type and workspace.load_stage_config(config_type, stage, study)


def create_stage_context(
    workspace: Workspace, task: Task[Any, Any], study: str, cache_directory: Path | None = None
) -> StageContext:
    preparation_directories = {
        stage: workspace.get_preparation_directory(stage, study)
        for stage in task.preparation_stages
    }
    return StageContext(study, cache_directory, preparation_directories)
