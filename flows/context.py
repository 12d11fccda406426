"""Run `pipelines.workflow` inside Prefect: steps become tasks, and log records reach the UI."""

import logging
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any

from prefect import Flow, flow, get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext, TaskRunContext
from prefect.states import Completed

from flows.dask_map import create_dask_map
from flows.notifications import notify_of_failure, send_notification
from flows.server import last_task_run_ids
from pipelines.execution.stage_runner import open_stage_runner
from pipelines.logs.console import attach_log_handler
from pipelines.workflow.context import WorkflowContext, WorkflowError
from pipelines.workspace.paths import Workspace

_current_context: ContextVar[WorkflowContext] = ContextVar("workflow_context")


class _PrefectLogHandler(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.INFO)
        self.run_logger = get_run_logger()

    def emit(self, record: logging.LogRecord) -> None:
        self.run_logger.log(record.levelno, record.getMessage())


def get_workflow_context() -> WorkflowContext:
    return _current_context.get()


def create_workspace_flow(name: str) -> Callable[[Callable[..., Any]], Flow[..., Any]]:
    """Return a decorator for a flow that shares its parent's context, or else opens one."""

    def decorate_function(function: Callable[..., Any]) -> Flow[..., Any]:
        @wraps(function)
        def run_in_context(workspace: str = ".", *args: Any, **kwargs: Any) -> Any:
            if _current_context.get(None):
                return function(workspace, *args, **kwargs)
            return _run_root_flow(
                name,
                Workspace.find_enclosing(workspace),
                lambda: function(workspace, *args, **kwargs),
            )

        hooks: Any = [notify_of_failure]
        decorator = flow(name=name, on_failure=hooks, on_crashed=hooks, persist_result=False)
        return decorator(run_in_context)

    return decorate_function


def _run_root_flow(name: str, workspace: Workspace, function: Callable[[], Any]) -> Any:
    with open_stage_runner(workspace) as runner:
        if _is_run_superseded(workspace, name):
            return Completed(name="Skipped", message="A later run has done this run's work.")
        context = WorkflowContext(runner, _execute_as_task, create_dask_map(runner.params))
        with _current_context.set(context), attach_log_handler(_PrefectLogHandler()):
            result = function()
    create_table_artifact(context.create_summary(), f"{name}-summary")
    if context.alerts:
        send_notification(workspace, f"the {name} run needs attention", context.alerts)
    if context.failures:
        raise WorkflowError.from_context(context)
    return result


def _execute_as_task(step: str, name: str, function: Callable[[], None]) -> None:
    decorator = task(
        name=step, task_run_name=f"{step} {name}", cache_policy=NO_CACHE, persist_result=False
    )

    # A closure, because Prefect would traverse task parameters in search of futures.
    def run_task() -> None:
        if task_context := TaskRunContext.get():
            last_task_run_ids.append(task_context.task_run.id)
        function()

    decorator(run_task)()


def _is_run_superseded(workspace: Workspace, name: str) -> bool:
    """Of several late scheduled runs, the first to start does the work of all."""
    flow_run = getattr(FlowRunContext.get(), "flow_run", None)
    if flow_run is None or not flow_run.auto_scheduled or flow_run.expected_start_time is None:
        return False
    marker_path = workspace.get_scratch_directory("started") / name
    scheduled_time = flow_run.expected_start_time.timestamp()
    if marker_path.exists() and marker_path.stat().st_mtime >= scheduled_time:
        return True
    marker_path.touch()
    return False
