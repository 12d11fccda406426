"""IMAS data entries in the HDF5 backend, through IMAS-Python."""

import logging
import shutil
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from fusion_core.plugins import import_optional_dependency
from fusion_core.readers.array_node import ArrayNode, LazyNodes
from fusion_core.readers.base import NamedTable
from fusion_core.readers.shot_groups import create_array_table

MASTER_FILE_NAME = "master.h5"
# The access layer is not thread-safe.
_ACCESS_LOCK = threading.Lock()


def read_imas_tables(directory: Path, time_column: str | None) -> Iterator[NamedTable]:
    """Yield a table of the entry's time-dependent nodes, named `<ids>/<path>`.

    In the layout `<shot>/<run>/`, the outer directory gives the shot number.
    """
    imas = import_optional_dependency("imas", "imas")
    logging.getLogger("imas").setLevel(logging.WARNING)
    with TemporaryDirectory() as copy_directory:
        # The access layer opens files for writing even in mode "r", which changes their mtime.
        for path in directory.glob("*.h5"):
            shutil.copyfile(path, Path(copy_directory) / path.name)
        uri = f"imas:hdf5?path={copy_directory}"
        with _ACCESS_LOCK, imas.DBEntry(uri, "r") as entry:
            names = [n for n in entry.factory.ids_names() if (directory / f"{n}.h5").exists()]
            node_paths = [node_path for name in names for node_path in _list_paths(entry, name)]
        nodes = LazyNodes({name: partial(_load_node, imas, uri, name) for name in node_paths})
        table = create_array_table(nodes, directory, time_column)
        yield NamedTable(table, _find_shot_number(directory.absolute()))


def _find_shot_number(directory: Path) -> int | None:
    is_run = directory.name.isdecimal() and directory.parent.name.isdecimal()
    # In `<database>/<version>/<shot>/`, the outer directory is the data dictionary's version.
    is_version = directory.parent.name in ("3", "4") and len(directory.name) > 4
    return int(directory.parent.name) if is_run and not is_version else None


def _load_node(imas: Any, uri: str, path: str) -> ArrayNode:
    ids_name, _, node_path = path.partition("/")
    with _ACCESS_LOCK, imas.DBEntry(uri, "r") as entry:
        ids = entry.get(ids_name, lazy=True, autoconvert=False)
        variable = imas.util.to_xarray(ids, node_path)[node_path.replace("/", ".")]
    return ArrayNode.from_values(
        path, variable.values, attributes=variable.attrs, dimension_names=variable.dims
    )


def _list_paths(entry: Any, ids_name: str) -> Iterator[str]:
    metadata = entry.get(ids_name, lazy=True, autoconvert=False).metadata
    for path in sorted(entry.list_filled_paths(ids_name, autoconvert=False)):
        node = metadata[path]
        if node.type.is_dynamic and node.data_type.name in ("FLT", "INT") and node.ndim <= 2:
            yield f"{ids_name}/{path}"
