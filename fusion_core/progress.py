"""Progress as log records, so that the caller decides whether and where bars are drawn."""

import logging
from collections.abc import Collection, Iterator

log = logging.getLogger("fusion")


def report_progress(label: str, completed_count: int, total_count: int) -> None:
    """Log progress. `total_count=0` means unknown, and `completed_count=1` then ends the bar."""
    log.debug(label, extra={"progress": (completed_count, total_count)})


def track_progress[Item](items: Collection[Item], label: str) -> Iterator[Item]:
    """Yield `items`, reporting progress under `label`."""
    for completed_count, item in enumerate(items):
        report_progress(label, completed_count, len(items))
        yield item
    report_progress(label, len(items) or 1, len(items))
