"""Run a stage by the name that `fusion-stage` takes, importing only that stage's module."""

import json
from collections.abc import Callable
from pathlib import Path

from fusion_core.errors import UsageError
from pipelines.workspace.paths import Workspace


def execute_stage(workspace: Workspace, stage: str, *arguments: str) -> None:
    if stage != "code":
        if not arguments:
            raise UsageError(f"stage {stage} needs the name of a device or a study.")
        load_recorded_plugins(workspace)
    if stage_function := import_stage_function(stage):
        stage_function(workspace, *arguments)
    else:
        from pipelines.stages import prepare

        prepare.run_stage(workspace, stage, *arguments)


def load_recorded_plugins(workspace: Workspace) -> None:
    """Load the plugin files that the `code` stage listed."""
    from fusion_core.plugins import load_plugin_file

    if workspace.plugin_list_path.exists():
        for path in json.loads(workspace.plugin_list_path.read_bytes()):
            load_plugin_file(workspace.root / Path(path).expanduser())


def import_stage_function(stage: str) -> Callable[..., None] | None:
    """Return the function of `stage`, or None for a task's preparation stage."""
    match stage:
        case "code":
            from pipelines.stages import fingerprint

            return fingerprint.run_stage
        case "discover":
            from pipelines.stages import discover

            return discover.run_stage
        case "ingest":
            from pipelines.stages import ingest

            return ingest.run_stage
        case "split":
            from pipelines.stages import split

            return split.run_stage
        case "dataset":
            from pipelines.stages import dataset

            return dataset.run_stage
        case "train":
            from pipelines.stages import train

            return train.run_stage
        case "evaluate":
            from pipelines.stages import evaluate

            return evaluate.run_stage
        case "gate":
            from pipelines.stages import promotion_check

            return promotion_check.run_stage
        case "watch":
            from pipelines.stages import drift_check

            return drift_check.run_stage
    return None
