"""Ordering of sample times, and repair of their single-precision rounding."""

from collections.abc import Iterable

import numpy as np
import polars as pl

from fusion_core.arrays import Array, FloatArray, IntArray
from fusion_core.errors import DataError

_MAX_COLLISION_FRACTION = 0.1
_PROBE_COUNT = 64


def find_time_order(time: Array, columns: Iterable[Array]) -> IntArray | None:
    """Return the index of the first row at each finite time, in order; None if already ordered.

    Raise `DataError` if over a tenth of the rows share a time but differ in `columns`.
    """
    if (
        (time[1:] > time[:-1]).all()
        and np.isfinite(time[:1]).all()
        and np.isfinite(time[-1:]).all()
    ):
        return None
    order = np.flatnonzero(np.isfinite(time))
    order = order[np.argsort(time[order], kind="stable")]
    sorted_time = time[order]
    is_first = np.r_[True, sorted_time[1:] != sorted_time[:-1]][: len(order)]
    repeated = order[~is_first]
    previous = order[np.flatnonzero(~is_first) - 1]
    is_different = np.zeros(len(repeated), bool)
    for values in columns if len(repeated) else ():
        is_missing = np.isnan(values[repeated]) & np.isnan(values[previous])
        is_different |= (values[repeated] != values[previous]) & ~is_missing
    time_count = int(is_first.sum())
    distinct_count = time_count + int(is_different.sum())
    if time_count < (1 - _MAX_COLLISION_FRACTION) * distinct_count:
        raise DataError(
            f"{distinct_count:,} different rows share {time_count:,} times. Save the times with "
            "more digits or, if the file holds several shots, set source.shot"
        )
    return order[is_first]


def restore_decimal_times(time: Array) -> FloatArray:
    """Return `time` as float64, with each single-precision value as its shortest decimal.

    At 1000.001 s, float32 is off by 2% of a millisecond, which can move a sample past its grid row.
    """
    if time.dtype != np.float32 and not _is_widened_float32(time):
        return time.astype(np.float64, copy=False)
    return pl.Series(time).cast(pl.Float32).cast(pl.String).cast(pl.Float64).to_numpy()


def _is_widened_float32(time: Array) -> bool:
    """Return whether float64 times passed through float32. Exactly uniform ones did not."""
    if time.dtype != np.float64 or len(time) < 3 or not np.abs(time[[0, -1]]).max() < 1e30:
        return False
    for values in (time[-_PROBE_COUNT:], time):
        if not np.array_equal(values, values.astype(np.float32)):
            return False
    return bool(np.ptp(np.diff(time))) and not np.array_equal(time, time.round())
