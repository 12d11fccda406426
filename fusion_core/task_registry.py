"""The registry of tasks. No other module imports both built-in tasks."""

from typing import Any

from fusion_core.disruption.task import DisruptionTask
from fusion_core.elm.task import ElmTask
from fusion_core.plugins import Registry
from fusion_core.tasks.base import Task

TASKS = Registry[type[Task[Any, Any]]]("tasks", {"disruption": DisruptionTask, "elm": ElmTask})


def get_task(name: str) -> Task[Any, Any]:
    """Return the task of the `params.yaml` section `name`."""
    return TASKS.get_entry(name)()
