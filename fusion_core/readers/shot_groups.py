"""Division of a hierarchical file's arrays into one table for each shot."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from fusion_core.errors import DataError
from fusion_core.readers.array_node import ArrayNode, rename_nodes
from fusion_core.readers.array_table import ArrayTable
from fusion_core.readers.base import NamedTable
from fusion_core.readers.shot_numbers import find_group_shot_number, find_shot_column
from fusion_core.readers.signal_directory import list_files

MAX_SHOT_COUNT = 100_000
_CONTAINER_NAMES = ("shots", "pulses", "discharges")


def create_array_table(
    nodes: Mapping[str, ArrayNode], path: Path, time_column: str | None
) -> ArrayTable:
    """Return one table over all `nodes` of the file or directory at `path`."""
    if not nodes:
        raise DataError("the file holds no arrays. Write the file again")
    files = list_files(path) if path.is_dir() else [path]
    stored_bytes = sum(file.stat().st_size for file in files)
    return ArrayTable(tuple(nodes), nodes, time_column or "time", path, stored_bytes)


def split_into_shots(
    nodes: Mapping[str, ArrayNode], path: Path, time_column: str | None
) -> Iterator[NamedTable]:
    """Yield a table for each shot group or index of a shot dimension, or else one for the file."""
    table = create_array_table(nodes, path, time_column)
    groups: dict[tuple[str, int], dict[str, str]] = defaultdict(dict)
    shared_paths = {}
    for name in nodes:
        if group := _find_shot_group(posixpath.dirname(name), path.name):
            groups[group][name.removeprefix(f"{group[0]}/")] = name
        else:
            shared_paths[name] = name
    if not groups:
        yield from _split_shot_dimension(table)
        return
    # A list of the shots at the root is an index of the groups, not a column of each.
    shared_paths.pop(find_shot_column(replace(table, column_names=tuple(shared_paths))) or "", None)
    for (_, shot_number), paths in groups.items():
        yield NamedTable(
            _replace_nodes(table, rename_nodes(nodes, shared_paths | paths)), shot_number
        )


@lru_cache(maxsize=64)
def _find_shot_group(directory: str, file_name: str) -> tuple[str, int] | None:
    names = directory.split("/")
    depth = int(len(names) > 1 and names[0].casefold() in _CONTAINER_NAMES)
    number = find_group_shot_number(names[depth], "" if depth else file_name)
    return None if number is None else (posixpath.join(*names[: depth + 1]), number)


def _split_shot_dimension(table: ArrayTable) -> Iterator[NamedTable]:
    """Split arrays of dimensions (shot, time), as xarray writes them."""
    shot_node = table.nodes.get(find_shot_column(table) or "")
    if not shot_node or not any(shot_node.dimension_names):
        yield NamedTable(table)
        return
    dimension = shot_node.dimension_names[0]
    axes = {
        name: node.dimension_names.index(dimension)
        for name, node in table.nodes.items()
        if dimension in node.dimension_names
    }
    time_node = table.nodes.get(table.time_column)
    is_long_table = time_node and time_node.dimension_names == (dimension,)
    if is_long_table or all(len(table.nodes[name].shape) == 1 for name in axes):
        yield NamedTable(table)
        return
    if shot_node.size > MAX_SHOT_COUNT:
        raise DataError(f"the file exceeds the limit of {MAX_SHOT_COUNT:,} shots. Split the file")
    for index in range(shot_node.size):
        slices = {name: table.nodes[name].select_index(axis, index) for name, axis in axes.items()}
        yield NamedTable(_replace_nodes(table, {**table.nodes, **slices}))


def _replace_nodes(table: ArrayTable, nodes: Mapping[str, ArrayNode]) -> ArrayTable:
    return replace(table, column_names=tuple(nodes), nodes=nodes)
