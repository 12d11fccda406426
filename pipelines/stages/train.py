"""Fit a study's model."""

import shutil
from pathlib import Path

from fusion_core.leakage.split_audit import save_access_log
from fusion_core.shots.store import INDEX_FILE
from fusion_core.storage.hashing import hash_file, hash_text
from fusion_core.task_registry import get_task
from pipelines.stages.context import create_stage_context, load_task_config
from pipelines.stages.launcher import delegate_to_launcher
from pipelines.workspace.paths import Workspace


def run_stage(workspace: Workspace, study: str, task_name: str) -> None:
    task = get_task(task_name)
    config = load_task_config(workspace, task, "train", study)
    if delegate_to_launcher(config, study, task_name):
        return
    checkpoint_directory = _create_checkpoint_directory(workspace, study)
    context = create_stage_context(workspace, task, study, checkpoint_directory)
    dataset = workspace.open_dataset(study).exclude_test_shots()
    if model := task.train_model(dataset, dataset.apply_leak_remedy(config), context):
        model.save(workspace.get_model_directory(study))
        save_access_log(dataset, workspace.get_model_directory(study))
        shutil.rmtree(checkpoint_directory.parent)


def _create_checkpoint_directory(workspace: Workspace, study: str) -> Path:
    """Name it by the hash of all inputs, so that only an identical training is resumed."""
    input_paths = (
        workspace.get_stage_fingerprint_path("train", study),
        workspace.get_stage_config_path("train", study),
        workspace.get_dataset_directory(study) / INDEX_FILE,
        workspace.get_split_path(study),
        workspace.get_split_path(study).with_suffix(".json"),
    )
    input_hash = hash_text(*map(hash_file, input_paths))
    return workspace.get_scratch_directory("checkpoints", study, input_hash)
