"""Association of an array with its time axis, channel and unit."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fusion_core.errors import DataError
from fusion_core.readers.array_node import ArrayNode
from fusion_core.readers.column_names import TIME_NAME, normalize_quantity_name, split_unit

type NodeLookup = Callable[[str], ArrayNode | None]

VALUE_NAMES = ("data", "value", "values", "y", "signal")
_TIME_DIMENSION = re.compile(r"(.*[._])?(t|times?|timebase)([._:].*)?", re.IGNORECASE)
_CHANNEL = re.compile(r"(.*)\[(\d{1,9})\]")


class AlignedSignal(NamedTuple):
    """Vectors of equal length. `time` is None if `values` is a scalar."""

    values: ArrayNode
    time: ArrayNode | None


def split_channel(column: str) -> tuple[str, int | None]:
    """Split `mirnov[2]` into the array's name and the channel index."""
    match = _CHANNEL.fullmatch(column)
    return (match[1], int(match[2])) if match else (column, None)


def align_signal(
    node: ArrayNode, channel: int | None, find_node: NodeLookup, time_column: str
) -> AlignedSignal:
    """Select `channel` of `node` and find its time axis. Raise `DataError` if the shapes differ."""
    values = node.squeeze_axes() if node.size else ArrayNode.from_values(node.path, np.nan)
    if not values.shape:
        return AlignedSignal(values, None)
    time = find_time_axis(values, find_node, time_column)
    if time is None:
        raise DataError(
            f"array {node.path} has no time axis named {time_column}. Set time.column to its name"
        )
    time = time.squeeze_axes()
    if len(values.shape) > 1 or channel:
        return _select_channel(values, time, channel)
    if values.shape != time.shape:
        raise DataError(
            f"array {node.path} has {values.size:,} samples, but its time axis {time.path} has "
            f"{time.size:,}. Write both with the same length"
        )
    return AlignedSignal(values, time)


def find_time_axis(node: ArrayNode, find_node: NodeLookup, time_column: str) -> ArrayNode | None:
    """Return the time axis that attributes, dimensions or names give `node`, in that order."""
    if sampled := _create_sampled_axis(node):
        return sampled
    directory, name = posixpath.split(node.path)
    configured = _find_nearest(directory, posixpath.basename(time_column), find_node)
    dimensions = set(filter(None, node.dimension_names))
    if configured and configured.dimension_names and dimensions >= {*configured.dimension_names}:
        return configured

    def list_candidates() -> Iterator[ArrayNode | None]:
        for axis in (*node.dimension_names, *node.get_text_attribute("coordinates").split()):
            if _TIME_DIMENSION.fullmatch(axis):
                yield _find_nearest(directory, axis, find_node)
        for axis in (f"{name}_time", f"time_{name}", f"t_{name}", f"{name}_t"):
            yield find_node(posixpath.join(directory, axis))
        if configured is None or posixpath.dirname(configured.path) != directory:
            yield from (find_node(posixpath.join(directory, n)) for n in ("time", "t", "times"))
        yield configured
        yield _find_configured_axis(time_column, find_node)

    return next(filter(None, list_candidates()), None)


def is_time_axis_name(path: str) -> bool:
    """Return whether the last part of `path` is a usual name for a time axis."""
    return bool(TIME_NAME.fullmatch(normalize_quantity_name(posixpath.basename(path))))


def get_stated_unit(node: ArrayNode, find_node: NodeLookup) -> str:
    """Return the unit in an attribute of `node`, in a text array beside it, or in its name."""
    if unit := node.get_text_attribute("units", "unit", "Units", "Unit", "UNITS"):
        return unit
    directory, name = posixpath.split(node.path)
    # MATLAB files have no attributes.
    prefixes = (f"{name}_", "") if name.casefold() in VALUE_NAMES else (f"{name}_",)
    unit_names = (prefix + suffix for prefix in prefixes for suffix in ("units", "unit"))
    for unit_name in (*unit_names, f"units/{name}"):
        unit_node = find_node(posixpath.join(directory, unit_name))
        if unit_node and unit_node.size == 1:
            return str(unit_node.squeeze_axes().read_values())
    return split_unit(name)[1]


def _find_configured_axis(time_column: str, find_node: NodeLookup) -> ArrayNode | None:
    """Find the array at the path `time_column`, which may be a channel, as in `data[0]`."""
    name, channel = split_channel(time_column)
    node = find_node(name)
    if node is None or channel is None:
        return node
    if len(node.shape) != 2 or channel >= min(node.shape):
        return None
    return node.select_index(int(np.argmin(node.shape)), channel)


def _find_nearest(directory: str, name: str, find_node: NodeLookup) -> ArrayNode | None:
    """Find the array `name` in `directory` or its nearest ancestor."""
    node = find_node(posixpath.join(directory, name))
    if node or not directory:
        return node
    return _find_nearest(posixpath.dirname(directory), name, find_node)


def _create_sampled_axis(node: ArrayNode) -> ArrayNode | None:
    """Build the time axis from JDDB's attributes: `Dim`, or `StartTime` and `SampleRate`."""
    attributes = node.attributes
    path = f"{node.path}.time"
    if "Dim" in attributes:
        return ArrayNode.from_values(path, np.ravel(attributes["Dim"]), attributes={"units": "s"})
    if "StartTime" not in attributes or "SampleRate" not in attributes:
        return None
    start_s = float(np.ravel(attributes["StartTime"])[0])
    rate_hz = float(np.ravel(attributes["SampleRate"])[0])
    if not rate_hz > 0:
        raise DataError(f"array {node.path} has SampleRate={rate_hz:g}, which is not positive")
    length = max(node.shape)
    return ArrayNode(
        path,
        (length,),
        lambda index: start_s + np.arange(*index[0].indices(length)) / rate_hz,  # type: ignore[union-attr]
        {"units": "s"},
    )


def _select_channel(values: ArrayNode, time: ArrayNode, channel: int | None) -> AlignedSignal:
    if len(values.shape) == 2 and time.shape:
        time_dimension = time.dimension_names[-1] if time.dimension_names else None
        if time_dimension and time_dimension in values.dimension_names:
            time_axis = values.dimension_names.index(time_dimension)
        else:
            time_axis = int(values.shape[1] == time.shape[-1])
        channel_axis = 1 - time_axis
        is_valid = channel is not None and channel < values.shape[channel_axis]
        if channel is not None and is_valid and time.shape == values.shape:
            time = replace(time.select_index(channel_axis, channel), path=f"{time.path}[{channel}]")
        if channel is not None and is_valid and time.shape == (values.shape[time_axis],):
            return AlignedSignal(values.select_index(channel_axis, channel), time)
    raise DataError(
        f"array {values.path} has shape {values.shape}, and its time axis {time.path} has shape "
        f"{time.shape}. A signal is one channel along that axis, as in {values.path}[0]"
    )
