"""Free the disk space of old runs, never removing the only copy of a run that is to be pushed."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fusion_core.errors import FusionError
from fusion_core.progress import log, track_progress
from pipelines.execution import artifacts
from pipelines.execution.session import WorkspaceSession, open_session
from pipelines.logs.console import report_activity
from pipelines.runs.records import load_run_records
from pipelines.runs.sync import get_collected_marker_path
from pipelines.workspace.git import run_git
from pipelines.workspace.paths import Workspace
from pipelines.workspace.run_tags import TAG_PREFIX, get_lock_file_ids


@dataclass(frozen=True)
class CollectionResult:
    """The kept runs are either `complete_runs` or `incomplete_runs`, each oldest first."""

    freed_bytes: int
    complete_runs: list[str]
    incomplete_runs: list[str]
    unpushed_runs: list[str]
    shared_cache_directory: Path | None


def collect_garbage(workspace: Workspace, recent_run_count: int) -> CollectionResult:
    """Remove cached outputs and reports, except for recent, unpushed and champions' runs."""
    with open_session(workspace) as session:
        initial_size = _measure_size(workspace)
        shutil.rmtree(workspace.get_scratch_directory("snapshots"))
        lock_file_ids = get_lock_file_ids(workspace)
        kept_runs = {*list(lock_file_ids)[-recent_run_count:], *_list_champion_runs(workspace)}
        kept_ids = {lock_file_ids[run] for run in kept_runs if run in lock_file_ids}
        old_runs = {run: id_ for run, id_ in lock_file_ids.items() if id_ not in kept_ids}
        unpushed_runs = _find_unpushed_runs(session, old_runs)
        kept_runs.update(unpushed_runs)
        kept_ids_by_run = {run: id_ for run, id_ in lock_file_ids.items() if run in kept_runs}
        cache_directory = session.dvc_worker.call_function(artifacts.get_cache_directory, workspace)
        is_cache_private = cache_directory.is_relative_to(workspace.root.resolve())
        if is_cache_private:
            _clean_cache(session, lock_file_ids, kept_ids_by_run)
        for run in lock_file_ids.keys() - kept_runs:
            workspace.get_report_path(run).unlink(missing_ok=True)
        incomplete_runs = _find_incomplete_runs(session, kept_ids_by_run)
        return CollectionResult(
            freed_bytes=max(0, initial_size - _measure_size(workspace)),
            complete_runs=[run for run in kept_ids_by_run if run not in incomplete_runs],
            incomplete_runs=incomplete_runs,
            unpushed_runs=unpushed_runs,
            shared_cache_directory=None if is_cache_private else cache_directory,
        )


def _list_champion_runs(workspace: Workspace) -> list[str]:
    studies = {study for run in load_run_records(workspace) for study in run.studies}
    return [champion.run for champion in map(workspace.find_champion, studies) if champion]


def _select_distinct_runs(lock_file_ids: Mapping[str, str]) -> dict[str, str]:
    """Return one run per lock file id. Runs with equal ids have the same outputs."""
    return {lock_file_id: run for run, lock_file_id in lock_file_ids.items()}


def _find_unpushed_runs(session: WorkspaceSession, lock_file_ids: Mapping[str, str]) -> list[str]:
    """Query the remote itself, since it may have lost files after a successful push."""
    workspace = session.workspace
    if not session.dvc_worker.call_function(artifacts.get_remote_url, workspace):
        return []
    candidates = {
        lock_file_id: run
        for lock_file_id, run in _select_distinct_runs(lock_file_ids).items()
        if not get_collected_marker_path(workspace, lock_file_id).exists()
    }
    unpushed_ids = set(candidates)
    try:
        for lock_file_id, run in track_progress(candidates.items(), "checking the remote"):
            if not session.dvc_worker.call_function(
                artifacts.list_unpushed_outputs, workspace, run
            ):
                unpushed_ids.remove(lock_file_id)
    except FusionError as error:
        log.warning(f"the remote cannot be queried, so the unverified runs are kept: {error}")
    return [run for run, lock_file_id in lock_file_ids.items() if lock_file_id in unpushed_ids]


def _clean_cache(
    session: WorkspaceSession, lock_file_ids: Mapping[str, str], kept_ids_by_run: Mapping[str, str]
) -> None:
    workspace = session.workspace
    tags = run_git(workspace, "for-each-ref", "--format=%(refname)", "refs/tags").split()
    revisions = [tag for tag in tags if not tag.startswith(TAG_PREFIX)]
    revisions += [TAG_PREFIX + run for run in _select_distinct_runs(kept_ids_by_run).values()]
    with report_activity("cleaning DVC's cache"):
        session.dvc_worker.call_function(artifacts.remove_unused_objects, workspace, revisions)
    for lock_file_id in set(lock_file_ids.values()) - set(kept_ids_by_run.values()):
        get_collected_marker_path(workspace, lock_file_id).touch()


def _find_incomplete_runs(session: WorkspaceSession, lock_file_ids: Mapping[str, str]) -> list[str]:
    incomplete_ids = {
        lock_file_id
        for lock_file_id, run in _select_distinct_runs(lock_file_ids).items()
        if session.dvc_worker.call_function(artifacts.list_uncached_outputs, session.workspace, run)
    }
    return [run for run, lock_file_id in lock_file_ids.items() if lock_file_id in incomplete_ids]


def _measure_size(workspace: Workspace) -> int:
    directories = (workspace.root / ".dvc" / "cache", workspace.root / "reports")
    return sum(path.lstat().st_size for directory in directories for path in directory.rglob("*"))
