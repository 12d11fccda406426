"""Exclusive file locks that child processes can inherit."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import lock_descriptor

from fusion_core.progress import log


@contextmanager
def acquire_file_lock(path: Path, waiting_message: str = "") -> Iterator[int]:
    """Lock `path` and yield its file descriptor. Log `waiting_message` if the call blocks.

    The lock is released by closing the descriptor, so it stays held until every process that
    inherited the descriptor has exited.
    """
    with path.open("w") as file:
        if not lock_descriptor(file.fileno(), blocking=False):
            if waiting_message:
                log.info(waiting_message)
            lock_descriptor(file.fileno())
        yield file.fileno()
