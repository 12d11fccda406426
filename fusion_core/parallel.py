"""Ordered maps with progress reporting: sequential, threaded, or supplied by a cluster."""

import os
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from fusion_core.progress import track_progress

# Each thread holds a whole shot in memory.
_MAX_THREAD_COUNT = 8


class ParallelMap(Protocol):
    """Applies `function` to `items`, locally or remotely, and returns the results in order."""

    def __call__[Item, Result](
        self, function: Callable[[Item], Result], items: Collection[Item], label: str
    ) -> list[Result]: ...


def count_threads() -> int:
    return min(_MAX_THREAD_COUNT, os.process_cpu_count() or 1)


def map_sequential[Item, Result](
    function: Callable[[Item], Result], items: Collection[Item], label: str
) -> list[Result]:
    """Map in the calling thread, for a `function` that is itself multithreaded."""
    return [function(item) for item in track_progress(items, label)]


def map_threaded[Item, Result](
    function: Callable[[Item], Result], items: Collection[Item], label: str
) -> list[Result]:
    """Map on one thread per available core."""
    with ThreadPoolExecutor(count_threads()) as pool:
        results = pool.map(function, items)
        return [next(results) for _ in track_progress(items, label)]
