"""The DVC outputs of recorded runs, in the cache and on the remote. Runs in the worker."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fusion_core.errors import FusionError
from fusion_core.progress import track_progress
from pipelines.execution.dvc_commands import open_repository
from pipelines.workspace.paths import Workspace
from pipelines.workspace.run_tags import TAG_PREFIX


def get_remote_url(workspace: Workspace) -> str | None:
    """Return the URL of the default remote, or None if there is none."""
    with open_repository(workspace) as repository:
        name = repository.config["core"].get("remote")
        return name and repository.config["remote"].get(name, {}).get("url", name)


def upload_run(workspace: Workspace, run: str) -> list[str]:
    """Upload the outputs of `run`, and return those that are still incomplete on the remote."""
    from dvc_data.hashfile.transfer import transfer

    with open_repository(workspace) as repository:
        cache = repository.cache.local
        remote = repository.cloud.get_remote_odb()
        objects = _list_run_objects(repository, run)
        result = transfer(cache, remote, set().union(*objects.values()))
        if result.failed:
            raise FusionError(f"{len(result.failed)} files of run {run} could not be uploaded.")
        return _find_incomplete_outputs(remote, objects)


def list_unpushed_outputs(workspace: Workspace, run: str) -> list[str]:
    """Return the outputs of `run` that the remote lacks in whole or in part."""
    with open_repository(workspace) as repository:
        remote = repository.cloud.get_remote_odb()
        return _find_incomplete_outputs(remote, _list_run_objects(repository, run))


def list_uncached_outputs(workspace: Workspace, run: str) -> list[str]:
    """Return the outputs of `run` that the local cache lacks in whole or in part."""
    with open_repository(workspace) as repository:
        return _find_incomplete_outputs(repository.cache.local, _list_run_objects(repository, run))


def export_output(workspace: Workspace, run: str, path: str, destination: Path) -> None:
    """Copy the output directory `path` of `run` to `destination`, from the cache or the remote."""
    from dvc_data.hashfile.tree import Tree

    with open_repository(workspace) as repository:
        cache = repository.cache.local
        directory_id = _list_run_outputs(repository, run).get(path)
        if directory_id is None:
            raise FusionError(f"run {run} recorded no {path}.")
        _fetch_objects(repository, run, {directory_id})
        entries = [(parts, file_id) for parts, _, file_id in Tree.load(cache, directory_id)]
        _fetch_objects(repository, run, {file_id for _, file_id in entries})
        for parts, file_id in track_progress(entries, f"restoring {path}"):
            file_path = destination.joinpath(*parts)
            file_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(cache.oid_to_path(file_id.value), file_path)


def get_cache_directory(workspace: Workspace) -> Path:
    with open_repository(workspace) as repository:
        return Path(repository.cache.local_cache_dir).resolve()


def remove_unused_objects(workspace: Workspace, revisions: Sequence[str]) -> None:
    """Keep in the cache only what the workspace, branches, experiments and `revisions` use."""
    from dvc_data.hashfile.gc import gc as remove_other_objects

    with open_repository(workspace) as repository, repository.lock:
        used_objects = repository.used_objs(
            revs=list(revisions), all_branches=True, all_experiments=True, force=True
        )
        # The run cache would keep referring to the removed objects.
        shutil.rmtree(repository.stage_cache.cache_dir, ignore_errors=True)
        remove_other_objects(repository.cache.local, set().union(*used_objects.values()))


def _list_run_outputs(repository: Any, run: str) -> dict[str, Any]:
    """Return the `HashInfo` of each cached output of `run` by path."""
    with repository.switch(TAG_PREFIX + run):
        return {
            output.def_path: output.hash_info
            for output in repository.index.outs
            if output.use_cache and output.can_push and output.hash_info
        }


def _list_run_objects(repository: Any, run: str) -> dict[str, set[Any]]:
    """Like `_list_run_outputs`, with the files of each directory whose listing is in the cache."""
    from dvc_data.hashfile.tree import Tree

    cache = repository.cache.local
    objects = {}
    for path, object_id in _list_run_outputs(repository, run).items():
        objects[path] = {object_id}
        if object_id.isdir and cache.exists(object_id.value):
            objects[path].update(file_id for _, _, file_id in Tree.load(cache, object_id))
    return objects


def _find_incomplete_outputs(database: Any, objects: Mapping[str, set[Any]]) -> list[str]:
    missing_objects = _find_missing_objects(database, set().union(*objects.values()))
    return [path for path, object_ids in objects.items() if object_ids & missing_objects]


def _find_missing_objects(database: Any, object_ids: Iterable[Any]) -> set[Any]:
    from dvc_data.hashfile.status import status

    return status(database, object_ids).missing


def _fetch_objects(repository: Any, run: str, object_ids: set[Any]) -> None:
    cache = repository.cache.local
    has_remote = bool(repository.config["core"].get("remote"))
    if has_remote and _find_missing_objects(cache, object_ids):
        repository.cloud.pull(object_ids)
    if _find_missing_objects(cache, object_ids):
        remote_state = "nor on the remote" if has_remote else "and no remote is configured"
        raise FusionError(
            f"the files of run {run} are not in DVC's cache, {remote_state}. "
            "`fusion gc` removes those of old runs."
        )
