"""Run flows from a command. Prefect's own log, with its tracebacks, goes only to its UI."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from fusion_core.config.secrets import redact_urls
from fusion_core.errors import FusionError
from fusion_core.parallel import ParallelMap
from fusion_core.params import Params
from pipelines.execution.process_map import open_process_map
from pipelines.execution.stage_runner import open_stage_runner
from pipelines.workflow.context import WorkflowError
from pipelines.workflow.steps import prefetch_first_steps
from pipelines.workspace.paths import Workspace


@contextmanager
def handle_prefect_errors() -> Iterator[None]:
    """Silence Prefect, which must be first imported in the block, and explain connection errors."""
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    import httpx

    try:
        yield
    except (RuntimeError, httpx.HTTPError) as error:
        from prefect.settings import get_current_settings

        if isinstance(error, RuntimeError) and "Failed to reach API" not in str(error):
            raise
        if url := get_current_settings().api.url:
            raise FusionError(
                f"a request to the Prefect server at {redact_urls(url)} failed. Check the server, "
                "or unset PREFECT_API_URL to use the embedded one."
            ) from error
        raise FusionError("Prefect's server has failed. Check for free disk space.") from error


def run_flow(workspace: Workspace, flow_name: str, names: list[str]) -> int:
    """Run a flow for the studies or devices `names`, and return the exit code."""
    with open_stage_runner(workspace) as runner, handle_prefect_errors():
        # The worker does the flow's first steps while this process starts Prefect.
        prefetch_first_steps(runner, flow_name, names)
        from flows.nightly import FLOWS
        from flows.server import open_prefect_api

        with open_prefect_api():
            try:
                FLOWS[flow_name](str(workspace.root), names)
            except WorkflowError:
                return 1
    return 0


@contextmanager
def open_dask_map(params: Params) -> Iterator[ParallelMap | None]:
    """Yield a map over the cluster of `operation.dask_scheduler`, or None if that is unset."""
    if not params.operation.dask_scheduler:
        yield None
        return
    with handle_prefect_errors():
        from flows.dask_map import create_dask_map
        from flows.server import open_prefect_api

        with open_prefect_api():
            yield create_dask_map(params)


@contextmanager
def open_parallel_map(params: Params, study: str) -> Iterator[ParallelMap]:
    """Yield a map for the fits of `study`: over its Dask cluster, or else over local processes."""
    params.select_studies([study])
    gpu_count = params.get_study_task(study).count_gpus(params.studies[study])
    with (
        open_dask_map(params) as dask_map,
        open_process_map(params.plugin_paths, gpu_count) as process_map,
    ):
        yield dask_map or process_map
