"""A `ParallelMap` over a Dask cluster, as Prefect tasks. The workers must see the same files."""

from collections.abc import Callable, Collection, Iterable
from contextvars import Context
from functools import partial
from itertools import batched
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.context import get_settings_context

from fusion_core.errors import FusionError
from fusion_core.parallel import ParallelMap
from fusion_core.params import Params
from fusion_core.plugins import import_optional_dependency, load_plugin_file
from fusion_core.progress import track_progress

_MAX_TASK_COUNT = 64


def create_dask_map(params: Params) -> ParallelMap | None:
    return partial(_map_outside_flow_context, params) if params.operation.dask_scheduler else None


@task(name="batch", cache_policy=NO_CACHE, persist_result=False)
def _run_batch(job: Callable[[], Iterable[Any]]) -> list[Any]:
    return list(job())


def _map_outside_flow_context[T, R](
    params: Params, function: Callable[[T], R], items: Collection[T], label: str
) -> list[R]:
    """Within the flow's context, Prefect would serialize the flow and its session for Dask."""
    settings_context = get_settings_context().model_copy()

    def map_with_settings() -> list[R]:
        with settings_context:
            return _map_on_cluster(params, function, items, label)

    return Context().run(map_with_settings)


def _map_on_cluster[T, R](
    params: Params, function: Callable[[T], R], items: Collection[T], label: str
) -> list[R]:
    address = params.operation.dask_scheduler
    batch_size = len(items) // _MAX_TASK_COUNT + 1
    # Passed as callables, because Prefect would traverse the items in search of futures.
    jobs = [partial(map, function, batch) for batch in batched(items, batch_size, strict=False)]
    prefect_dask = import_optional_dependency("prefect_dask", "dask")
    with prefect_dask.DaskTaskRunner(address=address) as task_runner:
        try:
            for path in params.plugin_paths:
                task_runner.client.run(load_plugin_file, path)
            futures = [task_runner.submit(_run_batch, {"job": job}) for job in jobs]
        except OSError as error:
            raise FusionError(
                f"the connection to the Dask scheduler at {address} failed. Start it, or remove "
                "operation.dask_scheduler."
            ) from error
        return [result for future in track_progress(futures, label) for result in future.result()]
