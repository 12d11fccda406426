"""Exit when the caller dies. An orphaned stage would keep writing during the next run."""

import os
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from pipelines.logs.forwarding import OWNER_VARIABLE

_POLL_INTERVAL_S = 0.1
_TERMINATION_TIMEOUT_S = 5
_MAX_DVC_DEPTH = 3


def start_watchdog() -> None:
    threading.Thread(target=_exit_with_callers, args=[_find_callers()], daemon=True).start()


def terminate_descendants(process: psutil.Process) -> None:
    """Send SIGTERM to the descendants of `process`, and SIGKILL to those that ignore it."""
    descendants = process.children(recursive=True)
    for descendant in descendants:
        with suppress(psutil.Error):
            descendant.terminate()
    deadline = time.monotonic() + _TERMINATION_TIMEOUT_S
    while any(map(_is_alive, descendants)) and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_S)
    for descendant in filter(_is_alive, descendants):
        with suppress(psutil.Error):
            descendant.kill()


def _find_callers() -> list[psutil.Process]:
    """Return the ancestors up to the session, or else up to DVC, or else the parent alone."""
    ancestors = psutil.Process().parents()
    for index, ancestor in enumerate(ancestors):
        if str(ancestor.pid) == os.environ.get(OWNER_VARIABLE):
            return ancestors[: index + 1]
    for index, ancestor in enumerate(ancestors[:_MAX_DVC_DEPTH]):
        if any(Path(argument).name == "dvc" for argument in ancestor.cmdline()[:3]):
            return ancestors[: index + 1]
    return ancestors[:1]


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def _exit_with_callers(callers: list[psutil.Process]) -> None:
    try:
        while all(map(_is_alive, callers)):
            time.sleep(_POLL_INTERVAL_S)
        terminate_descendants(psutil.Process())
    finally:
        os._exit(1)
