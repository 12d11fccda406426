"""Render dvc.yaml from the tasks, and merge the rendering into an existing file."""

import re
from collections.abc import Iterable, Iterator, Mapping
from io import StringIO
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.comments import CommentedMap

from fusion_core.errors import UsageError
from fusion_core.storage.atomic import write_atomically
from fusion_core.task_registry import TASKS, get_task
from fusion_core.tasks.base import Task
from pipelines.workspace.paths import Workspace

type Stage = dict[str, Any]

_HEADER = """\
`fusion` generates these stages from its tasks, and keeps the stages and keys that you add.
Stages depend on data/fingerprints, where the `code` stage writes the settings and the code hashes
of each stage, so a change reruns only the stages that it can affect.
"""
# The two directories locate the command when the virtual environment is not activated.
_STAGE_COMMAND = 'env PATH="$PATH:.venv/bin:.fusion/bin" fusion-stage'
# In a generated stage, paths under these directories are never a user's additions.
_GENERATED_PATH_PREFIXES = ("data/fingerprints/", "reports/${key}/")
_PATH_LIST_KEYS = ("deps", "outs", "metrics", "plots")


def list_study_stages(task: Task[Any, Any]) -> tuple[str, ...]:
    """Return the stages of each study of `task`, in execution order."""
    return ("split", "dataset", *task.preparation_stages, "train", "evaluate")


def update_dvc_graph(workspace: Workspace, task_names: Iterable[str] = ()) -> None:
    """Create or update dvc.yaml for the built-in tasks and `task_names`."""
    path = workspace.root / "dvc.yaml"
    task_names = list(dict.fromkeys([*TASKS.builtins, *task_names]))
    existing_graph = _load_graph(workspace, YAML(typ="safe"))
    if not _merge_graph(existing_graph, task_names):
        return
    # The round-trip loader preserves comments, but is too slow for the check above.
    yaml = YAML()
    yaml.preserve_quotes = True
    yaml.width = 100
    yaml.indent(mapping=2, sequence=4, offset=2)
    graph = _load_graph(workspace, yaml)
    if not graph:
        graph.yaml_set_start_comment(_HEADER)
    previous_text = path.read_text(encoding="utf-8") if path.exists() else ""
    _merge_graph(graph, task_names)
    stream = StringIO()
    yaml.dump(graph, stream)
    with write_atomically(path) as temporary_path:
        text = _restore_comments(stream.getvalue(), previous_text)
        temporary_path.write_text(text, encoding="utf-8")


def _restore_comments(text: str, previous_text: str) -> str:
    """ruamel.yaml drops the comment above a key if the stage before that key is replaced."""
    for comment, key_line in re.findall(r"(?m)^((?: *#.*\n)+)( {0,2}[\w-]+:)", previous_text):
        if comment not in text:
            text = text.replace(f"\n{key_line}", f"\n{comment}{key_line}", 1)
    return text


def _load_graph(workspace: Workspace, yaml: YAML) -> Any:
    path = workspace.root / "dvc.yaml"
    try:
        graph = (yaml.load(path) if path.exists() else None) or CommentedMap()
    except YAMLError as error:
        raise UsageError(f"dvc.yaml is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(graph, dict) or not isinstance(graph.get("stages", {}), dict):
        raise UsageError("dvc.yaml and its key `stages` must be mappings.")
    return graph


def _merge_graph(graph: dict[str, Any], task_names: list[str]) -> bool:
    """Update `graph` in place, and return whether it changed."""
    variables = graph.setdefault("vars", [])
    defined_names = {name for block in variables if isinstance(block, dict) for name in block}
    defaults: dict[str, Any] = {name: {} for name in task_names} | {"stage": _STAGE_COMMAND}
    missing_variables = {name: defaults[name] for name in defaults if name not in defined_names}
    if missing_variables:
        variables.append(missing_variables)
    stages = graph.setdefault("stages", {})
    has_changed = bool(missing_variables)
    for name, generated_stage in _render_stages(task_names):
        merged_stage = _merge_stage(stages.get(name) or {}, generated_stage)
        if merged_stage != stages.get(name):
            stages[name] = merged_stage
            has_changed = True
    return has_changed


def _merge_stage(existing: Mapping[str, Any], generated: Stage) -> Stage:
    if "do" in generated:
        return {**generated, "do": _merge_stage(existing.get("do") or {}, generated["do"])}
    merged = {**existing, **generated}
    # A dependency on params.yaml would copy its credentials into dvc.lock.
    if merged.get("params") == [{"params.yaml": None}]:
        del merged["params"]
    if generated["cmd"] in str(existing.get("cmd")):
        merged["cmd"] = existing["cmd"]
    for key in _PATH_LIST_KEYS:
        generated_entries = generated.get(key, [])
        generated_paths = set(map(_get_entry_path, generated_entries))
        merged[key] = generated_entries + [
            entry
            for entry in existing.get(key) or ()
            if (path := _get_entry_path(entry)) not in generated_paths
            and not path.startswith(_GENERATED_PATH_PREFIXES)
        ]
        if not merged[key]:
            del merged[key]
    return merged


def _get_entry_path(entry: str | Mapping[str, Any]) -> str:
    return entry if isinstance(entry, str) else next(iter(entry))


def _render_stages(task_names: Iterable[str]) -> Iterator[tuple[str, Stage]]:
    fingerprints = _render_output("data/fingerprints", cache=False)
    yield "code", {"cmd": "${stage} code", "always_changed": True, "outs": [fingerprints]}
    device_config = "data/fingerprints/device/${key}.json"
    manifest = "data/listings/${key}.json"
    discover = {
        "cmd": "${stage} discover ${key}",
        "deps": [device_config],
        "outs": [_render_persistent_output(manifest)],
    }
    ingest = {
        "cmd": "${stage} ingest ${key}",
        "deps": ["data/fingerprints/code/shots.txt", device_config, manifest],
        "outs": [
            _render_output("data/shots/${key}", persist=True),
            _render_persistent_output("data/revisions/${key}.txt"),
        ],
    }
    yield "discover", {"foreach": "${devices}", "do": discover}
    yield "ingest", {"foreach": "${devices}", "do": ingest}
    for task_name in task_names:
        task = get_task(task_name)
        for stage in list_study_stages(task):
            body = _render_study_stage(task, task_name, stage)
            yield f"{task_name}-{stage}", {"foreach": f"${{{task_name}}}", "do": body}


def _render_study_stage(task: Task[Any, Any], task_name: str, stage: str) -> Stage:
    fingerprints = [f"data/fingerprints/{stage}/${{key}}.txt"]
    if stage == "split" or stage in task.stage_config_types:
        fingerprints.append(f"data/fingerprints/{stage}/${{key}}.json")
    inputs, outputs = _render_stage_files(task, stage)
    command = f"${{stage}} {stage} ${{key}} {task_name}"
    return {"cmd": command, "deps": [*fingerprints, *inputs], **outputs}


def _render_stage_files(task: Task[Any, Any], stage: str) -> tuple[list[str], Stage]:
    """Return the data dependencies of `stage`, and its output sections."""
    selection = "data/selections/${key}.json"
    split = "data/splits/${key}.csv"
    split_files = (split, "data/splits/${key}.json")
    dataset = "data/datasets/${key}"
    model = "models/${key}"
    prepared = [f"data/{name}/${{key}}" for name in task.preparation_stages]
    match stage:
        case "split":
            # DVC cannot list a study's devices, so this depends on all. The selection changes only
            # with the study's own devices, which keeps the later stages from rerunning.
            outputs = (selection, *split_files)
            return ["data/revisions"], {"outs": [*map(_render_persistent_output, outputs)]}
        case "dataset":
            return [selection, split], {"outs": [_render_persistent_output(dataset)]}
        case "train":
            return [*split_files, dataset, *prepared], {"outs": [model]}
        case "evaluate":
            return [*split_files, dataset, model], _render_evaluation_outputs(task)
    index = task.preparation_stages.index(stage)
    return [*split_files, dataset, *prepared[:index]], {"outs": [prepared[index]]}


def _render_evaluation_outputs(task: Task[Any, Any]) -> Stage:
    directory = "reports/${key}"
    return {
        "outs": [
            _render_output(f"{directory}/scores.json", cache=False),
            _render_output(f"{directory}/tables", cache=False),
            f"{directory}/views.json",
            _render_output(f"{directory}/giveaways.json", cache=False),
        ],
        # Cached, because `dvc exp` cannot commit a file that git ignores.
        "metrics": [f"{directory}/metrics.json"],
        "plots": [
            _render_output(f"{directory}/plots/{name}.csv", cache=False, x=column)
            for name, column in task.plot_axes.items()
        ],
    }


def _render_persistent_output(path: str) -> dict[str, Any]:
    return _render_output(path, cache=False, persist=True)


def _render_output(path: str, **options: Any) -> dict[str, Any]:
    inline_options = CommentedMap(options)
    inline_options.fa.set_flow_style()
    return {path: inline_options}
