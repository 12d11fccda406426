"""Find the model files of a recorded run."""

from contextlib import nullcontext
from pathlib import Path

from fusion_core.errors import FusionError, UsageError
from pipelines.execution import artifacts
from pipelines.execution.session import WorkspaceSession, open_session
from pipelines.runs.records import StudyRecord
from pipelines.workspace.champions import has_model
from pipelines.workspace.paths import Workspace


def locate_run_model(
    workspace: Workspace,
    study: str,
    run_name: str,
    record: StudyRecord | None,
    session: WorkspaceSession | None = None,
) -> Path:
    """Return a directory with the run's model, which is exported from DVC if none has it."""
    if record is None or not record.model:
        raise UsageError(f"run {run_name} trained no model for {study}. See `fusion runs`.")
    model_directory = workspace.get_model_directory(study)
    exported_directory = workspace.get_scratch_directory("snapshots") / record.model
    champion_directory = workspace.get_champion_directory(study) / run_name
    for directory in (champion_directory, model_directory, exported_directory):
        if has_model(directory, record.model):
            return directory
    exported_directory.mkdir(exist_ok=True)
    path = workspace.get_relative_path(model_directory)
    with nullcontext(session) if session else open_session(workspace) as active_session:
        active_session.dvc_worker.call_function(
            artifacts.export_output, workspace, run_name, path, exported_directory
        )
    if not has_model(exported_directory, record.model):
        raise FusionError(f"the stored model of run {run_name} differs from its record.")
    return exported_directory
