"""A table over the arrays of a hierarchical file, each on its own time axis."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from fusion_core.arrays import Array
from fusion_core.physics.units import find_unit
from fusion_core.readers import limits
from fusion_core.readers.array_node import ArrayNode
from fusion_core.readers.base import ColumnRequest, Table
from fusion_core.readers.column_names import (
    normalize_column_name,
    normalize_quantity_name,
    select_unique_match,
)
from fusion_core.readers.time_axes import (
    VALUE_NAMES,
    AlignedSignal,
    align_signal,
    get_stated_unit,
    split_channel,
)
from fusion_core.readers.time_series import TimeSeries, join_time_series, load_named_series

_TIME = "__time__"


@dataclass(frozen=True)
class ArrayTable(Table):
    """A column is an array's path, or any unique ending of it, with an optional `[channel]`.

    `time_column` stands for the time axes of the other requested columns. A scalar is a constant.
    """

    nodes: Mapping[str, ArrayNode]
    time_column: str
    path: Path
    stored_bytes: int

    def find_column(self, column: str) -> str | None:
        if column == self.time_column:
            return _TIME
        if column in self.nodes:
            return column
        name, channel = split_channel(column)
        path = self._match_path(name)
        return path if path is None or channel is None else f"{path}[{channel}]"

    def get_unit(self, column: str) -> str:
        name = self.get_stored_name(column)
        node = self._find_node(self.time_column) if name == _TIME else self._get_node(name)[0]
        with limits.translate_parse_errors(self.path):
            return get_stated_unit(node, self._find_node) if node else ""

    def get_time_unit(self, time_column: str, signal_columns: Sequence[str]) -> str:
        with limits.translate_parse_errors(self.path):
            signals = [
                self._align_column(self.get_stored_name(column)) for column in signal_columns
            ]
            return next(filter(None, self._get_time_units(signals).values()), "")

    def read_raw_batches(self, request: ColumnRequest) -> Iterator[pl.DataFrame]:
        with limits.translate_parse_errors(self.path):
            signals = {name: self._align_column(name) for name in request.names if name != _TIME}
            value_count = sum(signal.values.size for signal in signals.values())
            limits.validate_file_size(8 * value_count)
            limits.validate_expansion(value_count, self.stored_bytes)
            vectors = {name: signal for name, signal in signals.items() if signal.time}
            constants = {n: s.values.read_values() for n, s in signals.items() if n not in vectors}
            for columns in self._read_vectors(vectors):
                literals = {name: pl.lit(value.item()) for name, value in constants.items()}
                # A single-precision shot number must keep its type, to be checked for rounding.
                types = {n: pl.Float32 for n, value in constants.items() if value.dtype == "f4"}
                yield pl.DataFrame(columns).with_columns(**literals).cast(types)  # type: ignore[arg-type]

    def _read_vectors(self, signals: Mapping[str, AlignedSignal]) -> Iterator[dict[str, Array]]:
        axes = {signal.time.path: signal.time for signal in signals.values() if signal.time}
        if len(axes) > 1:
            yield self._join_vectors(signals)
            return
        time = next(iter(axes.values()), None) or ArrayNode.from_values("", [0.0])
        nodes = {_TIME: time} | {name: signal.values for name, signal in signals.items()}
        batch_row_count = limits.BATCH_VALUE_COUNT // len(nodes)
        for start in range(0, max(time.size, 1), batch_row_count):
            rows = slice(start, start + batch_row_count)
            yield {name: node.read_values(rows) for name, node in nodes.items()}

    def _join_vectors(self, signals: Mapping[str, AlignedSignal]) -> dict[str, Array]:
        """Join signals on the union of their times, in the first unit that an axis states."""
        units = {p: find_unit(u) for p, u in self._get_time_units(signals.values()).items() if u}
        factors = {path: unit.factor for path, unit in units.items() if unit}
        reference_factor = next(iter(factors.values()), 1.0)

        def load_series(name: str) -> TimeSeries:
            values, time = signals[name]
            assert time is not None
            limits.validate_shot_size(values.size)
            series = TimeSeries.from_arrays(time.read_values(), values.read_values())
            scale = factors.get(time.path, reference_factor) / reference_factor
            # Rounding lets 3 ms and 0.003 s share a row.
            return series if scale == 1 else series._replace(time=(series.time * scale).round(12))

        union, columns = join_time_series(load_named_series(signals, load_series))
        return {_TIME: union} | columns

    def _get_time_units(self, signals: Iterable[AlignedSignal]) -> dict[str, str]:
        axes = (signal.time for signal in signals if signal.time)
        return {axis.path: get_stated_unit(axis, self._find_node) for axis in axes}

    def _align_column(self, name: str) -> AlignedSignal:
        return align_signal(*self._get_node(name), self._find_node, self.time_column)

    def _get_node(self, name: str) -> tuple[ArrayNode, int | None]:
        path, channel = (name, None) if name in self.nodes else split_channel(name)
        return self.nodes[path], channel

    def _find_node(self, path: str) -> ArrayNode | None:
        name = path if path in self.nodes else self._paths_by_key.get(_split_path(path))
        return None if name is None else self.nodes[name]

    def _match_path(self, column: str) -> str | None:
        key = _split_path(column)
        if key in self._paths_by_key:
            return self._paths_by_key[key]
        endings = {key, *((*key, name) for name in VALUE_NAMES)}

        def is_match(path: str) -> bool:
            segments = self._keys_by_path[path]
            if key[-1] in segments[-1] and segments[-1] != key[-1]:
                segments = (*segments[:-1], normalize_quantity_name(posixpath.basename(path)))
            return any(segments[-len(ending) :] == ending for ending in endings)

        return select_unique_match(column, self.column_names, is_match)

    @cached_property
    def _keys_by_path(self) -> dict[str, tuple[str, ...]]:
        return {path: _split_path(path) for path in self.nodes}

    @cached_property
    def _paths_by_key(self) -> dict[tuple[str, ...], str]:
        return {key: path for path, key in self._keys_by_path.items()}


def _split_path(path: str) -> tuple[str, ...]:
    """IMAS separates with `/`, `.` or `&`, and its NetCDF paths have the occurrence second."""
    segments = re.split(r"[/.&]", normalize_column_name(path).strip("/\\"))
    if len(segments) > 2 and segments[1] == "0":
        del segments[1]
    return tuple(segments)
