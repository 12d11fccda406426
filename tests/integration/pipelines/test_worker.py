"""Failures in the worker and in stages state their cause, and never release the lock early."""

import os
import signal
import subprocess
import sys
from math import sqrt

import psutil
import pytest
from filelock import FileLock, Timeout

from fusion_core.errors import FusionError
from pipelines.execution import dvc_commands
from pipelines.execution.session import open_session
from pipelines.workspace.creation import create_workspace
from tests.support.processes import kill_remaining_processes

# Opens a session, prints the process id of its worker, and waits.
SESSION_SCRIPT = """
import os, pathlib, sys
from pipelines.execution.session import open_session
from pipelines.workspace.paths import Workspace
with open_session(Workspace(pathlib.Path(sys.argv[1]))) as session:
    print(session.dvc_worker.call_function(os.getpid), flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def workspace(tmp_path):
    return create_workspace(tmp_path)


def test_worker_is_reused_and_restarts_after_a_crash(workspace):
    with open_session(workspace) as session:
        worker = session.dvc_worker
        process_id = worker.call_function(os.getpid)
        with pytest.raises(FusionError, match="ValueError: expected a nonnegative input"):
            worker.call_function(sqrt, -1)
        assert worker.call_function(os.getpid) == process_id != os.getpid()
        with pytest.raises(FusionError, match="killed by SIGKILL"):
            worker.call_function(os.kill, process_id, signal.SIGKILL)
        assert worker.call_function(sqrt, 4) == 2
    assert "Traceback" in (workspace.root / ".fusion" / "dvc.log").read_text()


def test_prefetched_call_runs_once_and_is_discarded_if_overtaken(workspace):
    with open_session(workspace) as session:
        worker = session.dvc_worker
        worker.prefetch_call(os.mkdir, "first")
        worker.prefetch_call(os.mkdir, "second")
        worker.call_function(os.mkdir, "first")
        assert worker.call_function(os.path.isdir, "second")
        with pytest.raises(FusionError, match="second: File exists"):
            worker.call_function(os.mkdir, "second")


def test_failed_stage_names_the_cause_and_not_the_command(workspace):
    (workspace.root / "dvc.yaml").write_text(
        "stages:\n  killed: {cmd: kill -KILL $$}\n  failed: {cmd: fusion-stage split absent elm}\n"
    )
    with open_session(workspace) as session:
        with pytest.raises(FusionError, match=r"^stage killed was killed by SIGKILL.* memory"):
            session.update_lock_file(dvc_commands.reproduce_stages, workspace, ["killed"])
        with pytest.raises(FusionError, match=r"absent\.json: No such file or directory\.$"):
            session.update_lock_file(dvc_commands.reproduce_stages, workspace, ["failed"])


def test_surviving_worker_holds_the_lock(workspace):
    lock = FileLock(workspace.get_scratch_directory() / "lock")
    command = [sys.executable, "-c", SESSION_SCRIPT, workspace.root]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as owner:
        worker = psutil.Process(int(owner.stdout.readline()))
        worker.suspend()
        owner.kill()
        owner.wait()
        try:
            with pytest.raises(Timeout):
                lock.acquire(timeout=0.2)
        finally:
            worker.resume()
    assert kill_remaining_processes([worker]) == []
    with lock.acquire(timeout=5):
        assert lock.is_locked
