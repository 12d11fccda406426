"""HDF5 files, including NetCDF-4, MATLAB 7.3 and the JDDB layout."""

import posixpath
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fusion_core.errors import DataError
from fusion_core.plugins import import_optional_dependency
from fusion_core.readers.array_node import ArrayNode, LazyNodes
from fusion_core.readers.base import NamedTable
from fusion_core.readers.jddb import create_jddb_table, is_jddb_layout
from fusion_core.readers.limits import guard_file_read
from fusion_core.readers.shot_groups import split_into_shots

MAX_ARRAY_COUNT = 1_000_000
_MAX_TEXT_LENGTH = 10_000
_NETCDF_DIMENSION_NAME = "This is a netCDF dimension but not a netCDF variable"


class Hdf5Reader:
    """Reads datasets at any depth, except links and external storage, which name other files."""

    suffixes = (".h5", ".hdf5", ".hdf", ".he5")
    version = 1

    def read_tables(self, path: Path, *, time_column: str | None) -> Iterator[NamedTable]:
        h5py = import_optional_dependency("h5py", "hdf5")
        with guard_file_read(path), h5py.File(path, locking=False) as file:
            nodes = _list_nodes(file, h5py)
            if is_jddb_layout(nodes):
                yield NamedTable(create_jddb_table(nodes, path, time_column))
            else:
                yield from split_into_shots(nodes, path, time_column)


def _list_nodes(file: Any, h5py: Any) -> LazyNodes:
    factories: dict[str, Callable[[], ArrayNode]] = {}
    # Asking a dereferenced scale for its name would search the whole file.
    scale_names: dict[Any, str] = {}

    def visit_link(path: str, link: Any) -> None:
        # MATLAB keeps the elements of cell arrays under `#refs#`.
        if not isinstance(link, h5py.HardLink) or path.startswith(("#refs#", "#subsystem#")):
            return
        dataset = file[path]
        if not isinstance(dataset, h5py.Dataset) or dataset.shape is None:
            return
        if dataset.is_scale:
            scale_names[dataset] = posixpath.basename(path)
            if _NETCDF_DIMENSION_NAME in str(dataset.attrs.get("NAME", "")):
                return
        if not (dataset.external or dataset.is_virtual):
            for field in dataset.dtype.names or [""]:
                create_node = partial(_create_node, file, path, field, scale_names)
                factories[f"{path}/{field}".rstrip("/")] = create_node
        if len(factories) > MAX_ARRAY_COUNT:
            raise DataError(f"the file exceeds the limit of {MAX_ARRAY_COUNT:,} arrays. Split it")

    file.visititems_links(visit_link)
    return LazyNodes(factories)


def _create_node(file: Any, path: str, field: str, scale_names: Mapping[Any, str]) -> ArrayNode:
    """Wrap the dataset at `path` or, if that is compound, its `field`."""
    dataset = file[path]
    if field:
        return ArrayNode(f"{path}/{field}", dataset.shape, dataset.fields(field).__getitem__)
    if "MATLAB_empty" in dataset.attrs:
        return ArrayNode.from_values(path, np.nan)
    has_fill_value = dataset.dtype.kind in "fiu" and dataset.fillvalue != 0
    node = ArrayNode(
        path,
        dataset.shape,
        dataset.__getitem__,
        ChainMap(dataset.attrs, {"fill_value": dataset.fillvalue} if has_fill_value else {}),
        _get_dimension_names(file, dataset, scale_names),
        is_netcdf="_NCProperties" in file.attrs,
    )
    if node.get_text_attribute("MATLAB_class") == "char" and node.size < _MAX_TEXT_LENGTH:
        return ArrayNode.from_values(path, dataset[()].tobytes().decode("utf-16-le", "replace"))
    return node


def _get_dimension_names(
    file: Any, dataset: Any, scale_names: Mapping[Any, str]
) -> tuple[str, ...]:
    if "DIMENSION_LIST" in dataset.attrs:
        return tuple(
            scale_names.get(file[scales[0]], "") if len(scales) else ""
            for scales in dataset.attrs["DIMENSION_LIST"]
        )
    return (scale_names[dataset],) if dataset in scale_names and dataset.ndim == 1 else ()
