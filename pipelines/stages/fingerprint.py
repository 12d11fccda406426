"""The `code` stage: write the settings and the code hashes on which each other stage depends."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from fusion_core.config.base import Config
from fusion_core.config.study import SelectionConfig
from fusion_core.params import Params
from fusion_core.plugins import Registry
from fusion_core.storage.atomic import write_atomically
from fusion_core.storage.hashing import hash_file, hash_text
from fusion_core.task_registry import TASKS, get_task
from fusion_core.tasks.base import Task
from pipelines.stages.import_closure import find_import_closure
from pipelines.workspace.dvc_graph import list_study_stages, update_dvc_graph
from pipelines.workspace.paths import Workspace

_SOURCE_ROOT = Path(__file__).parents[2]
_SHARED_DISTRIBUTIONS = ("numpy", "polars", "scipy")


def run_stage(workspace: Workspace) -> None:
    params = workspace.load_params()
    update_dvc_graph(workspace, params.task_names)
    contents = render_fingerprints(workspace, params)
    for path in workspace.fingerprints_directory.glob("*/*"):
        if path not in contents:
            path.unlink()
    for path, text in contents.items():
        write_fingerprint(path, text)


def render_fingerprints(workspace: Workspace, params: Params) -> dict[Path, str]:
    """Return the content of every file in data/fingerprints."""
    contents = {
        workspace.plugin_list_path: json.dumps(params.plugins),
        workspace.get_fingerprint_path("shots"): _compute_ingestion_fingerprint(params),
    }
    for name, device in params.devices.items():
        contents[workspace.get_stage_config_path("device", name)] = device.model_dump_json(indent=1)
    for task_name in dict.fromkeys(map(params.get_task_name, params.studies)):
        task = get_task(task_name)
        stage_fingerprints = compute_stage_fingerprints(task_name)
        contents[workspace.get_fingerprint_path(task_name)] = json.dumps(stage_fingerprints)
        for name, study in getattr(params, task_name).items():
            contents.update(_render_study_files(workspace, task, name, study, stage_fingerprints))
    return contents


def render_missing_files(workspace: Workspace, study: str, task_name: str) -> dict[Path, str]:
    """Return the files of `study` that the stages need and an older release did not write."""
    task = get_task(task_name)
    contents = {
        workspace.get_stage_fingerprint_path(stage, study): "\n".join(lines)
        for stage, lines in compute_stage_fingerprints(task_name).items()
    }
    config_paths = [
        workspace.get_stage_config_path(stage, study) for stage in task.stage_config_types
    ]
    if not all(path.exists() for path in config_paths):
        contents = render_fingerprints(workspace, workspace.load_params())
    return {path: text for path, text in contents.items() if not path.exists()}


def write_fingerprint(path: Path, text: str) -> None:
    """Write `path` only if it differs, so that DVC can reuse its hash by modification time."""
    content = f"{text}\n".encode()
    if not path.exists() or path.read_bytes() != content:
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(content)


def compute_stage_fingerprints(task_name: str) -> dict[str, list[str]]:
    """Return the source hash and the library versions of each stage of a task."""
    task = get_task(task_name)
    task_plugin = TASKS.compute_fingerprint(task_name)
    distributions = (*_SHARED_DISTRIBUTIONS, *task.fingerprint_distributions)
    return {
        stage: [
            _hash_sources(list_stage_sources(stage, task)),
            *_format_versions(distributions),
            *filter(None, [task_plugin]),
        ]
        for stage in list_study_stages(task)
    }


def list_stage_sources(stage: str, task: Task[Any, Any] | None = None) -> set[Path]:
    """Return the source files that `stage` can execute."""
    directories = {name: _SOURCE_ROOT / name for name in ("fusion_core", "pipelines")}
    if task is None:
        return find_import_closure(f"pipelines.stages.{stage}", directories)
    task_package = type(task).__module__.partition(".")[0]
    for directory in getattr(sys.modules[task_package], "__path__", ()):
        directories.setdefault(task_package, Path(directory))
    module = "prepare" if stage in task.preparation_stages else stage
    return find_import_closure(f"pipelines.stages.{module}", directories, type(task))


def _render_study_files(
    workspace: Workspace,
    task: Task[Any, Any],
    name: str,
    study: Any,
    stage_fingerprints: dict[str, list[str]],
) -> Iterator[tuple[Path, str]]:
    config_types: dict[str, type[Config]] = {"split": SelectionConfig, **task.stage_config_types}
    plugin_fingerprints = sorted(filter(None, task.list_plugin_fingerprints(study)))
    for stage, code_fingerprint in stage_fingerprints.items():
        config_text = ""
        if stage in config_types:
            config_text = config_types[stage].from_subclass(study).model_dump_json(indent=1)
            yield workspace.get_stage_config_path(stage, name), config_text
        # A stage before training uses a plugin only if the stage's settings name it.
        plugins = [
            fingerprint
            for fingerprint in plugin_fingerprints
            if stage in ("train", "evaluate")
            or re.search(rf"\b{re.escape(fingerprint.split()[0])}\b", config_text)
        ]
        lines = [*code_fingerprint, *plugins]
        yield workspace.get_stage_fingerprint_path(stage, name), "\n".join(lines)


def _compute_ingestion_fingerprint(params: Params) -> str:
    """Any plugin reader may read a device's files. A plugin source counts if a device uses it."""
    readers = Registry[Any]("readers", {})
    sources = Registry[Any]("sources", {})
    source_kinds = {device.source.kind for device in params.devices.values()}
    lines = [
        _hash_sources(list_stage_sources("ingest")),
        *_format_versions(_SHARED_DISTRIBUTIONS),
        *map(readers.compute_fingerprint, sorted(readers.list_names())),
        *map(sources.compute_fingerprint, sorted(source_kinds.intersection(sources.list_names()))),
    ]
    return "\n".join(lines)


def _hash_sources(paths: Iterable[Path]) -> str:
    """Hash contents only, so that the result does not depend on the installation path."""
    return f"source {hash_text(*sorted(map(hash_file, paths)))}"


def _format_versions(distributions: Iterable[str]) -> list[str]:
    return [f"{name} {_get_version(name)}" for name in sorted(set(distributions))]


@cache
def _get_version(distribution: str) -> str:
    try:
        return version(distribution)
    except PackageNotFoundError:
        return "absent"
