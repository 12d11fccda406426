"""Zarr stores of format 2 or 3."""

import base64
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fusion_core.errors import DataError
from fusion_core.plugins import import_optional_dependency
from fusion_core.readers.array_node import ArrayNode
from fusion_core.readers.base import NamedTable
from fusion_core.readers.limits import guard_file_read, validate_shot_size
from fusion_core.readers.shot_groups import split_into_shots
from fusion_core.readers.time_axes import align_signal, get_stated_unit, split_channel
from fusion_core.readers.time_series import TimeSeries


class StatedSeries(NamedTuple):
    """A series, and the units that its store states. A unit that is not stated is empty."""

    series: TimeSeries
    unit: str
    time_unit: str


class ZarrReader:
    """Reads a store in a local directory."""

    suffixes = (".zarr",)
    version = 1

    def read_tables(self, path: Path, *, time_column: str | None) -> Iterator[NamedTable]:
        zarr = import_optional_dependency("zarr", "zarr")
        with guard_file_read(path):
            members = zarr.open_group(path, mode="r").members(max_depth=None)
            arrays = {name: member for name, member in members if isinstance(member, zarr.Array)}
            nodes = {name: _create_node(name, arrays[name]) for name in sorted(arrays)}
            yield from split_into_shots(nodes, path, time_column)


def read_zarr_signal(
    open_array: Callable[[str], Any], item: str, time_column: str = "time"
) -> StatedSeries | None:
    """Read `group/array` or `group/array[channel]` without listing the store.

    `open_array` returns None for a path with no array. So does this function.
    """

    @cache
    def find_node(path: str) -> ArrayNode | None:
        array = open_array(path)
        return None if array is None else _create_node(path, array)

    name, channel = split_channel(item.lstrip("/"))
    node = find_node(name)
    if node is None:
        return None
    values, time = align_signal(node, channel, find_node, time_column)
    if time is None:
        raise DataError(f"array {name} is a scalar, not a signal")
    validate_shot_size(values.size)
    series = TimeSeries.from_arrays(time.read_values(), values.read_values())
    units = (get_stated_unit(member, lambda path: None) for member in (values, time))
    return StatedSeries(series, *units)


def _create_node(path: str, array: Any) -> ArrayNode:
    attributes = dict(array.attrs)
    dimension_names = getattr(array.metadata, "dimension_names", None)
    dimension_names = dimension_names or attributes.get("_ARRAY_DIMENSIONS", ())
    if isinstance(encoded := attributes.get("_FillValue"), str) and array.dtype.kind == "f":
        # xarray stores a floating-point fill value in format 3 as a base64-encoded double.
        attributes["_FillValue"] = np.frombuffer(base64.b64decode(encoded), "<f8")
    # Zarr's default fill value, 0, is also a valid sample.
    if array.dtype.kind in "fiu" and array.fill_value:
        attributes["fill_value"] = array.fill_value
    names = tuple(name or "" for name in dimension_names)
    return ArrayNode(path, array.shape, array.__getitem__, attributes, names)
