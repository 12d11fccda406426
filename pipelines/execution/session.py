"""Exclusive write access to a workspace, with the worker processes that act on it."""

import json
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

from fusion_core.storage.atomic import write_atomically
from pipelines.execution.worker import Worker
from pipelines.stages.dispatch import execute_stage
from pipelines.workspace.creation import ensure_repository_files
from pipelines.workspace.locking import acquire_file_lock
from pipelines.workspace.paths import Workspace
from pipelines.workspace.redaction import Redactor

_WAITING_MESSAGE = "waiting for another run in this workspace to end"


@dataclass(frozen=True)
class WorkspaceSession:
    """`model_worker` loads models, whose libraries must not alter the environment of stages."""

    workspace: Workspace
    redactor: Redactor
    dvc_worker: Worker
    model_worker: Worker

    def run_stage(self, stage: str, *arguments: str) -> str:
        """Run a stage that DVC does not track, such as "gate". Return its last line on stdout."""
        return self.model_worker.call_function(
            _capture_stage_output, self.workspace, stage, *arguments
        )

    def update_lock_file[**P, R](
        self, function: Callable[P, R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Call a DVC operation that rewrites dvc.lock in place. A failure restores the old file."""
        lock_path = self.workspace.root / "dvc.lock"
        backup_path = _get_lock_backup_path(self.workspace)
        with write_atomically(backup_path) as temporary_path:
            temporary_path.write_bytes(lock_path.read_bytes() if lock_path.exists() else b"")
        try:
            result = self.dvc_worker.call_function(function, *args, **kwargs)
            backup_path.unlink()
            return result
        finally:
            _repair_dvc_files(self.workspace)


@contextmanager
def open_session(workspace: Workspace) -> Iterator[WorkspaceSession]:
    """Wait for the workspace lock, and repair what an interrupted session left behind."""
    scratch_directory = workspace.get_scratch_directory()
    with (
        acquire_file_lock(scratch_directory / "lock", _WAITING_MESSAGE) as lock_descriptor,
        (scratch_directory / "dvc.log").open("w", buffering=1, encoding="utf-8") as log_file,
    ):
        _repair_dvc_files(workspace)
        ensure_repository_files(workspace)
        redactor = Redactor.from_workspace(workspace)
        with (
            closing(Worker(workspace, lock_descriptor, log_file, redactor)) as dvc_worker,
            closing(Worker(workspace, lock_descriptor, log_file, redactor)) as model_worker,
        ):
            yield WorkspaceSession(workspace, redactor, dvc_worker, model_worker)


def _capture_stage_output(workspace: Workspace, stage: str, *arguments: str) -> str:
    with redirect_stdout(StringIO()) as stdout:
        execute_stage(workspace, stage, *arguments)
    return stdout.getvalue().rstrip().rpartition("\n")[2]


def _repair_dvc_files(workspace: Workspace) -> None:
    """Repair the two files that DVC writes in place and cannot parse if they are truncated."""
    claims_path = workspace.root / ".dvc" / "tmp" / "rwlock"
    try:
        json.loads(claims_path.read_bytes())
    except FileNotFoundError, ValueError:
        claims_path.unlink(missing_ok=True)
    backup_path = _get_lock_backup_path(workspace)
    if backup_path.exists():
        lock_path = backup_path.replace(workspace.root / "dvc.lock")
        if lock_path.stat().st_size == 0:
            lock_path.unlink()


def _get_lock_backup_path(workspace: Workspace) -> Path:
    return workspace.get_scratch_directory() / "dvc.lock.before"
