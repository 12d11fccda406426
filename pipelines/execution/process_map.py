"""A `ParallelMap` over local processes: one for each GPU, or else one for each core."""

import os
import pickle
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from queue import SimpleQueue
from typing import Any

import cloudpickle

from fusion_core.errors import FusionError
from fusion_core.parallel import count_threads, map_sequential, map_threaded
from fusion_core.plugins import load_plugin_file
from pipelines.stages.watchdog import start_watchdog


@contextmanager
def open_process_map(plugin_paths: Sequence[Path], gpu_count: int) -> Iterator[ProcessMap]:
    """A process starts with its first item, and serves every map of the block."""
    with ExitStack() as stack:
        executors = [
            stack.enter_context(
                ProcessPoolExecutor(
                    1, get_context("spawn"), _initialize_worker, (environment, plugin_paths)
                )
            )
            for environment in list_worker_environments(gpu_count)
        ]
        yield ProcessMap(executors)


def list_worker_environments(gpu_count: int) -> list[dict[str, str]]:
    """Divide the cores, and the GPUs that this process may use, among the workers."""
    worker_count = gpu_count or count_threads()
    thread_count = max(1, (os.process_cpu_count() or 1) // worker_count)
    variables = {"OMP_NUM_THREADS": str(thread_count)}
    if not gpu_count:
        return [variables] * worker_count
    devices = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(gpu_count))))
    return [variables | {"CUDA_VISIBLE_DEVICES": name} for name in devices.split(",")[:gpu_count]]


class ProcessMap:
    def __init__(self, executors: Sequence[Executor]) -> None:
        self._worker_count = len(executors)
        self._idle_executors = SimpleQueue[Executor]()
        for executor in executors:
            self._idle_executors.put(executor)

    def __call__[Item, Result](
        self, function: Callable[[Item], Result], items: Collection[Item], label: str
    ) -> list[Result]:
        if min(len(items), self._worker_count) < 2:
            return map_sequential(function, items, label)
        return map_threaded(partial(self._call_in_worker, function), items, label)

    def _call_in_worker(self, function: Callable[[Any], Any], item: Any) -> Any:
        executor = self._idle_executors.get()
        try:
            # Unlike pickle, cloudpickle serializes closures.
            request = cloudpickle.dumps(partial(function, item))
            return executor.submit(_execute_request, request).result()
        except BrokenExecutor as error:
            raise FusionError("a worker process was killed. Check the free memory.") from error
        finally:
            self._idle_executors.put(executor)


def _initialize_worker(environment: dict[str, str], plugin_paths: Sequence[Path]) -> None:
    os.environ.update(environment)
    start_watchdog()
    for path in plugin_paths:
        load_plugin_file(path)


def _execute_request(request: bytes) -> Any:
    return pickle.loads(request)()
