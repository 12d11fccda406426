"""Push recorded runs to the DVC remote and a git remote, and fill a clone from them."""

from pathlib import Path
from tempfile import TemporaryDirectory

from fusion_core.errors import FusionError, UsageError, format_truncated_list
from fusion_core.progress import log, track_progress
from fusion_core.serving.champion import Champion
from fusion_core.storage.hashing import hash_text
from pipelines.execution import artifacts
from pipelines.execution.session import WorkspaceSession, open_session
from pipelines.runs.records import get_study_records, load_run_records
from pipelines.runs.rollback import reinstate_champion
from pipelines.workspace.creation import list_unmodified_initial_files
from pipelines.workspace.paths import Workspace
from pipelines.workspace.run_tags import check_out_run, get_lock_file_ids, push_tags


def push_runs(session: WorkspaceSession, git_remote: str | None) -> None:
    """Upload every run that the default remote is not known to hold, then push the tags."""
    if remote_url := session.dvc_worker.call_function(artifacts.get_remote_url, session.workspace):
        _upload_runs(session, remote_url)
    if git_remote:
        push_tags(session.workspace, git_remote)


def get_collected_marker_path(workspace: Workspace, lock_file_id: str) -> Path:
    """Return the file whose existence means that `fusion gc` removed a run from the cache."""
    return workspace.get_scratch_directory("collected") / lock_file_id


def pull_runs(workspace: Workspace, with_shots: bool) -> dict[str, Champion]:
    """Restore the last run's files that `workspace` lacks, and install the champions."""
    runs = load_run_records(workspace)
    if not runs:
        raise UsageError("there is no run tag here. In a clone of a workspace, `git fetch --tags`.")
    last_run = runs[-1]
    replaceable_paths = list_unmodified_initial_files(workspace)
    check_out_run(workspace, last_run.name, workspace.root, replaceable_paths)
    champions = {}
    with open_session(workspace) as session:
        for study in dict.fromkeys(name for run in runs for name in run.studies):
            records = get_study_records(runs, study)
            recorded = next(iter(records.values())).champion
            current = workspace.find_champion(study)
            if recorded and not (current and (current.pinned or current == recorded)):
                reinstate_champion(session, study, recorded, records.get(recorded.run))
            if champion := workspace.find_champion(study):
                champions[study] = champion
        for device in last_run.devices if with_shots else ():
            _restore_store(session, last_run.name, device)
    return champions


def _upload_runs(session: WorkspaceSession, remote_url: str) -> None:
    workspace = session.workspace
    marker_directory = workspace.get_scratch_directory("uploaded", hash_text(remote_url))
    lock_file_ids = get_lock_file_ids(workspace)
    pending_runs = {
        lock_file_id: run
        for run, lock_file_id in lock_file_ids.items()
        if not (marker_directory / lock_file_id).exists()
        and not get_collected_marker_path(workspace, lock_file_id).exists()
    }
    missing_outputs = {}
    for lock_file_id, run in track_progress(pending_runs.items(), "pushing runs"):
        if paths := session.dvc_worker.call_function(artifacts.upload_run, workspace, run):
            missing_outputs[run] = paths
        else:
            (marker_directory / lock_file_id).touch()
    last_run_paths = missing_outputs.pop(next(reversed(lock_file_ids), ""), None)
    if missing_outputs:
        runs = format_truncated_list(missing_outputs)
        log.warning(f"not pushed completely, because files are missing from DVC's cache: {runs}")
    if last_run_paths:
        paths_text = format_truncated_list(last_run_paths)
        raise FusionError(f"files of {paths_text} are neither in DVC's cache nor on the remote.")


def _restore_store(session: WorkspaceSession, run: str, device: str) -> None:
    workspace = session.workspace
    store_directory = workspace.get_store_directory(device)
    if store_directory.exists():
        return
    with TemporaryDirectory(dir=workspace.get_scratch_directory("snapshots")) as directory:
        download_directory = Path(directory) / device
        path = workspace.get_relative_path(store_directory)
        session.dvc_worker.call_function(
            artifacts.export_output, workspace, run, path, download_directory
        )
        workspace.stores_directory.mkdir(parents=True, exist_ok=True)
        download_directory.replace(store_directory)
