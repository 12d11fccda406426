"""Signals that each have their own times, and their union as one table."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from fusion_core.arrays import FloatArray
from fusion_core.errors import DataError
from fusion_core.progress import log
from fusion_core.readers import limits
from fusion_core.readers.base import ColumnRequest, Table
from fusion_core.readers.time_order import find_time_order, restore_decimal_times


class TimeSeries(NamedTuple):
    """Samples at strictly increasing times."""

    time: FloatArray
    values: FloatArray

    @classmethod
    def from_arrays(cls, time: ArrayLike, values: ArrayLike) -> TimeSeries:
        """Sort the samples by time. Of those that share a time, the first is kept."""
        time = np.asarray(time)
        values = np.asarray(values)
        is_numeric = {time.dtype.kind, values.dtype.kind} <= set("fiub")
        if time.shape != values.shape or time.ndim != 1 or not is_numeric:
            raise DataError(
                f"the values, of shape {values.shape} and type {values.dtype}, are not one number "
                f"for each of {time.size} times"
            )
        order = find_time_order(time, [values])
        if order is not None:
            time = time[order]
            values = values[order]
        return cls(restore_decimal_times(time), values.astype(float, copy=False))

    def sample_at(self, time: FloatArray) -> FloatArray:
        """Return the latest value at each of `time`, and NaN outside the series."""
        values = self.values[np.searchsorted(self.time, time, side="right") - 1]
        return np.where((time >= self.time[0]) & (time <= self.time[-1]), values, np.nan)


@dataclass(frozen=True)
class TimeSeriesTable(Table):
    """The first of `column_names` is the time. A signal is missing at the times of the others."""

    load_series: Callable[[str], TimeSeries]

    def read_raw_batches(self, request: ColumnRequest) -> Iterator[pl.DataFrame]:
        names = [name for name in request.names if name != self.column_names[0]]
        time, columns = join_time_series(load_named_series(names, self.load_series))
        yield pl.DataFrame({self.column_names[0]: time} | columns)


def load_named_series(
    names: Iterable[str], load_series: Callable[[str], TimeSeries]
) -> dict[str, TimeSeries]:
    """Load each of `names`, adding the name to any `DataError`."""
    series = {}
    for name in names:
        try:
            series[name] = load_series(name)
        except DataError as error:
            raise DataError(f"signal {name}: {error}") from error
    return series


def join_time_series(series: Mapping[str, TimeSeries]) -> tuple[FloatArray, dict[str, FloatArray]]:
    """Return the union of the times, and each signal on it, with NaN where it has no sample."""
    _validate_overlap({name: s.time for name, s in series.items() if len(s.time) > 1})
    max_row_count = limits.MAX_SHOT_VALUE_COUNT // (len(series) + 1)
    if sum(map(len, _list_distinct_axes(series))) > max_row_count:
        series = _decimate_fastest(series, max_row_count // 4)
    axes = _list_distinct_axes(series)
    time = axes[0] if len(axes) == 1 else np.unique(np.concatenate([[], *axes]))
    columns = {}
    for name, signal in series.items():
        columns[name] = signal.values
        if len(signal.time) < len(time):
            columns[name] = np.full(len(time), np.nan)
            columns[name][np.searchsorted(time, signal.time)] = signal.values
    return time, columns


def _list_distinct_axes(series: Mapping[str, TimeSeries]) -> list[FloatArray]:
    axes: list[FloatArray] = []
    for signal in series.values():
        if not any(np.array_equal(signal.time, axis) for axis in axes):
            axes.append(signal.time)
    return axes


def _decimate_fastest(series: Mapping[str, TimeSeries], row_count: int) -> dict[str, TimeSeries]:
    """Keep every n-th sample of the longest series, so that the union has `row_count` at most.

    A mean or an envelope would make a sample depend on later ones.
    """
    lengths = sorted(map(len, _list_distinct_axes(series)))
    # Short axes are kept whole, and the others share the remaining rows equally.
    max_length = max(
        (row_count - sum(lengths[:index])) // (len(lengths) - index)
        for index in range(len(lengths))
    )
    decimated = dict(series)
    for name, (time, values) in series.items():
        if (stride := -(-len(time) // max(max_length, 1))) > 1:
            log.info(f"signal {name} has {len(time):,} samples; 1 in {stride} is stored.")
            decimated[name] = TimeSeries(time[::stride].copy(), values[::stride].copy())
    return decimated


def _validate_overlap(axes: Mapping[str, FloatArray]) -> None:
    if not axes:
        return
    start, end = np.median([(time[0], time[-1]) for time in axes.values()], axis=0)
    for name, time in axes.items():
        if time[0] > end or time[-1] < start:
            raise DataError(
                f"signal {name} runs from {time[0]:g} to {time[-1]:g}, apart from the others "
                f"({start:g} to {end:g}). Correct the time base of that signal"
            )
