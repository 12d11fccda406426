"""One signal of two shots, aligned in time."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.shots.shot import TIME_TOLERANCE_S, Shot

MIN_SAMPLE_COUNT = 12
_MIN_COARSE_SAMPLE_COUNT = 5
_LAG_SEARCH_COUNT = 512


@dataclass(frozen=True)
class _Series:
    """The finite samples of a signal, with times from the shot's first sample."""

    time: FloatArray
    values: FloatArray

    @property
    def step(self) -> float:
        return float(self.time[-1] - self.time[0]) / (len(self.time) - 1)

    @cached_property
    def roughness(self) -> float:
        """The typical second difference, relative to the magnitude."""
        magnitude = np.abs(self.values).mean() or 1
        return float(np.sqrt(np.abs(np.diff(self.values, 2)) / magnitude).mean() ** 2)


@dataclass(frozen=True)
class SignalPair:
    """One signal in both shots. `offset_sign` is 1 if `coarse` is the later shot's, else -1."""

    coarse: _Series
    fine: _Series
    offset_sign: int

    def align_values(self, offset: float, max_count: int) -> FloatArray:
        """Return both signals as rows, at up to `max_count` central coarse times of the overlap."""
        rows = self._select_rows(offset, max_count)
        return np.array([self.coarse.values[rows], self._interpolate_fine(rows, offset)])

    def measure_agreements(self, offset: float, trial_offsets: FloatArray) -> FloatArray:
        """Return for each of `trial_offsets`, near `offset`, how well single samples agree."""
        rows = self._select_rows(offset, _LAG_SEARCH_COUNT)
        fine_signs = np.sign(np.diff(self._interpolate_fine(rows, trial_offsets[:, None]), 2))
        return np.abs(fine_signs @ np.sign(np.diff(self.coarse.values[rows], 2)))

    def align_lagged_values(self, offset: float, lags: range) -> FloatArray:
        """Return as rows `fine` shifted by each of `lags` samples, and then `coarse`.

        Filters count samples, which are not always evenly spaced.
        """
        rows = self._select_rows(offset, len(self.coarse.time))
        indices = np.arange(len(self.fine.time))
        time = self.coarse.time[rows] + self.offset_sign * offset
        positions = np.interp(time, self.fine.time, indices).round(6) + np.array(lags)[:, None]
        lagged_values = np.interp(positions, indices, self.fine.values)
        is_covered = (positions[0] >= 0) & (positions[-1] <= indices[-1])
        return np.vstack([lagged_values, self.coarse.values[rows]])[:, is_covered]

    def swap_series(self) -> SignalPair:
        return SignalPair(self.fine, self.coarse, -self.offset_sign)

    def _select_rows(self, offset: float, max_count: int) -> slice:
        shift = self.offset_sign * offset
        first = np.searchsorted(self.coarse.time, self.fine.time[0] - shift - TIME_TOLERANCE_S)
        last = np.searchsorted(self.coarse.time, self.fine.time[-1] - shift + TIME_TOLERANCE_S)
        first += max(0, last - first - max_count) // 2
        return slice(first, min(last, first + max_count))

    def _interpolate_fine(self, rows: slice, offset: float | FloatArray) -> FloatArray:
        time = self.coarse.time[rows] + self.offset_sign * offset
        return np.interp(time, self.fine.time, self.fine.values)

    def average_fine_series(self) -> SignalPair:
        """Return the pair with `fine` averaged over one coarse step, as downsamplers do."""
        width = round(self.coarse.step / self.fine.step)
        width = max(1, min(width, len(self.fine.time) // 2))
        time = compute_moving_mean(self.fine.time, width)
        return replace(self, fine=_Series(time, compute_moving_mean(self.fine.values, width)))


def pair_signals(later: Shot, earlier: Shot) -> Iterator[SignalPair]:
    for name in sorted(later.signals.keys() & earlier.signals.keys()):
        later_series = _get_series(later, name)
        earlier_series = _get_series(earlier, name)
        counts = (len(later_series.time), len(earlier_series.time))
        if max(counts) < MIN_SAMPLE_COUNT or min(counts) < _MIN_COARSE_SAMPLE_COUNT:
            continue
        if later_series.step >= earlier_series.step:
            yield SignalPair(later_series, earlier_series, 1)
        else:
            yield SignalPair(earlier_series, later_series, -1)


def _get_series(shot: Shot, name: str) -> _Series:
    time, values = shot.get_finite_samples(name)
    return _Series(time - shot.time[0], values.astype(np.float64))


def compute_moving_mean(values: FloatArray, width: int) -> FloatArray:
    """Return the mean of each run of `width` consecutive values along the last axis."""
    if width == 1:
        return values
    sums = np.cumulative_sum(values, axis=-1, include_initial=True)
    return (sums[..., width:] - sums[..., :-width]) / width
