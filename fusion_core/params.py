"""params.yaml as a whole: plugins, devices, and one section of studies per task."""

from collections import Counter
from collections.abc import Collection, Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Self, cast

from pydantic import (
    ModelWrapValidatorHandler,
    ValidationInfo,
    create_model,
    field_validator,
    model_validator,
)

from fusion_core.config.base import Config, Name
from fusion_core.config.device import DeviceConfig
from fusion_core.config.expressions import compile_expressions
from fusion_core.config.operation import OperationConfig, ScheduleConfig
from fusion_core.config.study import LabelKind
from fusion_core.errors import UsageError, format_suggestion
from fusion_core.plugins import load_plugin_file
from fusion_core.task_registry import TASKS, get_task
from fusion_core.tasks.base import Task


class Params(Config):
    """The validated file. Validation returns a subclass with one field per task section."""

    task_names: ClassVar[tuple[str, ...]] = ()

    plugins: tuple[str, ...] = ()
    devices: dict[Name, DeviceConfig]
    schedule: ScheduleConfig = ScheduleConfig()
    operation: OperationConfig = OperationConfig()
    _plugin_paths: tuple[Path, ...] = ()

    @property
    def plugin_paths(self) -> tuple[Path, ...]:
        """The absolute paths of `plugins`."""
        return self._plugin_paths

    @property
    def studies(self) -> dict[str, Any]:
        """The studies of all tasks by name. Each is an instance of its task's `config_type`."""
        return {
            name: study for task in self.task_names for name, study in getattr(self, task).items()
        }

    def get_task_name(self, study: str) -> str:
        return next(task for task in self.task_names if study in getattr(self, task))

    def get_study_task(self, study: str) -> Task[Any, Any]:
        return get_task(self.get_task_name(study))

    def select_studies(self, names: Sequence[str] | None) -> list[str]:
        """Return `names` after validation, or all study names if it is empty."""
        return _select_names("study", names, self.studies)

    def select_devices(self, names: Sequence[str] | None) -> list[str]:
        """Return `names` after validation, or all device names if it is empty."""
        return _select_names("device", names, self.devices)

    @field_validator("*", mode="before")
    @classmethod
    def _reject_null_section(cls, section: Any, info: ValidationInfo) -> Any:
        if section is None and info.field_name in ("devices", *cls.task_names):
            raise ValueError("DVC cannot read an empty section. Delete the line, or end it with {}")
        return section

    @model_validator(mode="after")
    def _validate_studies(self) -> Self:
        name_counts = Counter(name for task in self.task_names for name in getattr(self, task))
        for name, count in name_counts.items():
            if count > 1:
                tasks = [task for task in self.task_names if name in getattr(self, task)]
                raise ValueError(f"{name} names a study in both {' and '.join(tasks)}. Rename one.")
            try:
                _validate_study(self.get_study_task(name), self.studies[name], self.devices)
            except ValueError as error:
                raise ValueError(f"{self.get_task_name(name)}.{name}: {error}") from error
        return self

    @model_validator(mode="wrap")
    @classmethod
    def _resolve_task_sections(
        cls, content: Any, handler: ModelWrapValidatorHandler[Self], info: ValidationInfo
    ) -> Self:
        """Load the plugins first, since they define valid section names and values."""
        if cls is not Params or not isinstance(content, dict):
            return handler(content)
        plugin_paths = _load_plugins(content.get("plugins", ()), Path(info.context or "."))
        task_names = list(TASKS.builtins)
        if unknown_keys := content.keys() - cls.model_fields.keys() - TASKS.builtins.keys():
            task_names += sorted(unknown_keys.intersection(TASKS.list_names()))
        sections = tuple((name, get_task(name).config_type) for name in task_names)
        params = _create_params_type(sections).model_validate(content, context=info.context)
        params._plugin_paths = plugin_paths
        return cast(Self, params)


@cache
def _create_params_type(sections: tuple[tuple[str, Any], ...]) -> type[Params]:
    fields: dict[str, Any] = {name: (dict[Name, config_type], {}) for name, config_type in sections}  # type: ignore[valid-type]
    params_type = create_model("Params", __base__=Params, **fields)
    params_type.task_names = tuple(fields)
    return params_type


def _load_plugins(paths: Any, directory: Path) -> tuple[Path, ...]:
    if not isinstance(paths, list | tuple) or not all(isinstance(path, str) for path in paths):
        raise ValueError(f"plugins must be a list of files, as in [my_models.py], not {paths}.")
    absolute_paths = tuple((directory / Path(path).expanduser()).resolve() for path in paths)
    for path in absolute_paths:
        load_plugin_file(path)
    return absolute_paths


def _validate_study(task: Task[Any, Any], study: Any, devices: dict[str, DeviceConfig]) -> None:
    """Raise `ValueError` if a device of `study` lacks the labels or signals that it needs."""
    for name in study.device_names:
        if name not in devices:
            raise ValueError(f"there is no device {name}. {format_suggestion(name, devices)}")
        device = devices[name]
        primary_device = devices[study.device]
        signal_names = device.table_schema.signals.keys()
        if task.label_kind == LabelKind.EVENT and not device.has_disruption_labels:
            raise ValueError(f"device {name} has no disruption labels. Add `disruptions` to it.")
        if task.label_kind == LabelKind.STATE and not device.classes:
            raise ValueError(f"device {name} has no state labels. Add `states` to it.")
        if task.label_kind == LabelKind.STATE and device.classes != primary_device.classes:
            raise ValueError(
                f"devices {study.device} and {name} need the same classes, in the same order."
            )
        if getattr(study, "flat_top", None) and "ip" not in signal_names:
            raise ValueError(f"flat_top needs a signal named ip. Add it to device {name}.")
        if not signal_names & primary_device.table_schema.signals.keys():
            raise ValueError(f"devices {study.device} and {name} share no signal name.")
    primary_signals = list(devices[study.device].table_schema.signals)
    compile_expressions(getattr(study, "derived_signals", {}), primary_signals)
    task.validate_devices(study, {name: devices[name] for name in study.device_names})


def _select_names(
    kind: str, names: Sequence[str] | None, valid_names: Collection[str]
) -> list[str]:
    for name in names or ():
        if name not in valid_names:
            suggestion = format_suggestion(name, valid_names)
            raise UsageError(f"params.yaml has no {kind} {name}. {suggestion}")
    return list(dict.fromkeys(names or valid_names))
