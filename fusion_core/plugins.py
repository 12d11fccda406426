"""Registries of built-in, installed and workspace-defined implementations."""

import sys
from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from importlib.util import module_from_spec, spec_from_file_location
from inspect import getfile
from pathlib import Path
from traceback import extract_tb
from typing import Any, Literal, NamedTuple, get_args

from fusion_core.errors import FusionError, UsageError, format_suggestion
from fusion_core.storage.hashing import hash_file, hash_text

type PluginKind = Literal["tasks", "readers", "sources", "features", "classifiers", "backbones"]


class _Registration(NamedTuple):
    value: Any
    module_name: str


_registrations: dict[str, dict[str, _Registration]] = defaultdict(dict)
_plugin_file_hashes: dict[str, str] = {}


def register[T](kind: PluginKind, name: str) -> Callable[[T], T]:
    """Return a decorator that registers a class under `name`, for use in a plugin file."""
    if kind not in (kinds := get_args(PluginKind.__value__)):
        raise UsageError(f"unknown plugin kind {kind!r}. {format_suggestion(kind, kinds)}")

    def register_value(value: T) -> T:
        _registrations[kind][name] = _Registration(value, sys._getframemodulename(1) or "")
        return value

    return register_value


def load_plugin_file(path: str | Path) -> None:
    """Execute the Python file at `path`, unless this content has already been executed."""
    path = Path(path).resolve()
    module_name = f"fusion_plugin_{hash_text(path)}"
    spec = spec_from_file_location(module_name, path)
    if spec is None or not path.is_file():
        raise UsageError(f"plugin {path} is not an existing .py file.")
    file_hash = hash_file(path)
    if _plugin_file_hashes.get(module_name) == file_hash:
        return
    for entries in _registrations.values():
        for name in [name for name, entry in entries.items() if entry.module_name == module_name]:
            del entries[name]
    module = sys.modules[module_name] = module_from_spec(spec)
    try:
        # Compiled from source: cached bytecode misses an edit of equal size within one second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        lines = [f.lineno for f in extract_tb(error.__traceback__) if f.filename == str(path)]
        location = f"{path.name}, line {lines[-1]}" if lines else path.name
        raise UsageError(f"plugin {location}: {type(error).__name__}: {error}") from error
    _plugin_file_hashes[module_name] = file_hash


class Registry[T]:
    """Maps names to built-ins, to `register` calls and to the entry points of `fusion.<kind>`."""

    def __init__(self, kind: PluginKind, builtins: Mapping[str, T]) -> None:
        self.kind = kind
        self.builtins = builtins

    def list_names(self) -> tuple[str, ...]:
        """Return all names without importing any installed plugin."""
        plugin_names = [*_registrations[self.kind], *_find_entry_points(self.kind)]
        for name in plugin_names:
            self._validate_unique(name)
        return (*self.builtins, *plugin_names)

    def validate_name(self, name: str) -> str:
        """Return `name`, or raise `ValueError`; for use as a pydantic validator."""
        try:
            if name not in self.builtins and name not in (names := self.list_names()):
                raise ValueError(
                    f"{name} is not among the {self.kind}. {format_suggestion(name, names)} "
                    "A plugin must be installed, or listed under plugins in params.yaml."
                )
            self._validate_unique(name)
        except UsageError as error:
            raise ValueError(str(error)) from error
        return name

    def get_entry(self, name: str) -> T:
        """Return the implementation, or raise `UsageError` with the closest valid name."""
        try:
            self.validate_name(name)
        except ValueError as error:
            raise UsageError(str(error)) from error
        if name in self.builtins:
            return self.builtins[name]
        if name in _registrations[self.kind]:
            return _registrations[self.kind][name].value
        entry_point = _find_entry_points(self.kind)[name]
        try:
            return entry_point.load()
        except (ImportError, AttributeError) as error:
            raise UsageError(f"plugin {name} = {entry_point.value}: {error}") from error

    def compute_fingerprint(self, name: str) -> str:
        """Return a text that changes with a plugin's code, and "" for a built-in."""
        if name in self.builtins:
            return ""
        value: Any = self.get_entry(name)
        if registration := _registrations[self.kind].get(name):
            if file_hash := _plugin_file_hashes.get(registration.module_name):
                return f"{name} {file_hash}"
            return f"{name} {hash_file(Path(getfile(value)))}"
        entry_point = _find_entry_points(self.kind)[name]
        version = entry_point.dist.version if entry_point.dist else ""
        return f"{name} {version} {hash_file(Path(getfile(sys.modules[entry_point.module])))}"

    def _validate_unique(self, name: str) -> None:
        tables = (self.builtins, _registrations[self.kind], _find_entry_points(self.kind))
        if sum(name in table for table in tables) > 1:
            raise UsageError(f"{name} is defined twice among the {self.kind}. Rename the plugin.")


@cache
def _list_entry_points() -> tuple[EntryPoint, ...]:
    return tuple(point for point in entry_points() if point.group.startswith("fusion."))


def _find_entry_points(kind: str) -> dict[str, EntryPoint]:
    return {point.name: point for point in _list_entry_points() if point.group == f"fusion.{kind}"}


def import_optional_dependency(module_name: str, extra: str) -> Any:
    """Import an optional library, or raise `FusionError` that names the `extra` to install."""
    try:
        return import_module(module_name)
    except ImportError as error:
        raise FusionError(
            f"{module_name} is not installed. In the project's directory, run: "
            f"pip install '.[{extra}]'"
        ) from error
