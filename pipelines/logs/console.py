"""Show the platform's log on stderr, with progress bars if that is a terminal."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from fusion_core.progress import log, report_progress


class _ProgressBarHandler(logging.Handler):
    """Draws a bar for each label of `report_progress`, and prints other records above the bars."""

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        super().__init__()
        self.display = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self.bar_ids: dict[str, progress.TaskID] = {}

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        if not hasattr(record, "progress"):
            self.display.console.print(
                message, markup=False, highlight=False, emoji=False, soft_wrap=True
            )
            return
        completed_count, total_count = record.progress
        if message not in self.bar_ids:
            self.bar_ids[message] = self.display.add_task(message, total=total_count or None)
            self.display.start()
        self.display.update(self.bar_ids[message], completed=completed_count)
        if completed_count >= max(total_count, 1):
            self.display.remove_task(self.bar_ids.pop(message))
        if not self.bar_ids:
            self.display.stop()

    def close(self) -> None:
        if self.bar_ids:
            self.display.stop()
        super().close()


@contextmanager
def attach_log_handler(handler: logging.Handler) -> Iterator[None]:
    log.setLevel(logging.DEBUG)
    log.propagate = False
    log.addHandler(handler)
    try:
        yield
    finally:
        log.removeHandler(handler)
        handler.close()


@contextmanager
def show_progress() -> Iterator[None]:
    handler: logging.Handler
    if sys.stderr.isatty():
        handler = _ProgressBarHandler()
    else:
        handler = logging.StreamHandler()
        handler.addFilter(lambda record: not hasattr(record, "progress"))
    with attach_log_handler(handler):
        yield


@contextmanager
def report_activity(label: str) -> Iterator[None]:
    """Show an indeterminate progress bar while the block runs."""
    report_progress(label, 0, 0)
    try:
        yield
    finally:
        report_progress(label, 1, 0)
