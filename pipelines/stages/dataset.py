"""Resample a study's labeled shots onto its grid."""

from fusion_core.datasets.selection import ShotSelection
from fusion_core.lifecycle.dataset_building import DatasetBuilder
from fusion_core.storage.hashing import hash_file
from fusion_core.task_registry import get_task
from pipelines.stages.context import load_task_config
from pipelines.workspace.paths import Workspace


def run_stage(workspace: Workspace, study: str, task_name: str) -> None:
    task = get_task(task_name)
    DatasetBuilder(
        study,
        task,
        load_task_config(workspace, task, "dataset", study),
        ShotSelection.load(workspace.get_selection_path(study)),
        workspace.get_split_path(study),
        workspace.stores_directory,
        hash_file(workspace.get_stage_fingerprint_path("dataset", study)),
    ).update_dataset(workspace.get_dataset_directory(study))
