"""Select the samples of a long signal to draw, for any time range."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from fusion_core.arrays import FloatArray, IntArray

# Wide time ranges are drawn from the precomputed extrema of blocks of this many samples.
_BLOCK_SIZE = 128
# Missing samples interrupt a curve if they span this multiple of the median sampling interval.
_MIN_GAP_STEP_RATIO = 2.5
_MAX_REFINEMENT_ROUND_COUNT = 24


@dataclass(frozen=True)
class TimeSeries:
    """The finite samples of one signal. `gap_indices` are the samples that precede a gap."""

    time: FloatArray
    values: FloatArray
    gap_indices: IntArray

    @classmethod
    def from_samples(cls, time: ArrayLike, values: ArrayLike) -> Self:
        """Drop non-finite values. A slow signal on a faster time axis stays one connected curve."""
        time = np.asarray(time, np.float64)
        values = np.asarray(values)
        is_finite = np.isfinite(values)
        if is_finite.all():
            return cls(time, values, np.empty(0, np.int64))
        indices = np.flatnonzero(is_finite)
        steps = np.diff(time[indices])
        median_step = np.median(steps[:: len(steps) // 1000 + 1]) if len(steps) else 0
        is_gap = (np.diff(indices) > 1) & (steps > _MIN_GAP_STEP_RATIO * median_step)
        return cls(time[indices], values[indices], np.flatnonzero(is_gap))

    def __len__(self) -> int:
        return len(self.time)

    def find_index_range(self, start: float, end: float) -> range:
        """Return the samples from `start` to `end` seconds, and one more on each side."""
        first_index = int(np.searchsorted(self.time, start, "right")) - 1
        last_index = int(np.searchsorted(self.time, end, "left"))
        return range(max(first_index, 0), min(last_index + 1, len(self)))

    def is_downsampled(self, start: float, end: float, bucket_count: int) -> bool:
        return len(self.find_index_range(start, end)) > 4 * bucket_count

    def downsample_range(self, start: float, end: float, bucket_count: int) -> IntArray:
        """Return the first, lowest, highest and last sample of equal time buckets.

        With one bucket per pixel this draws the same pixels as all samples (M4 aggregation).
        """
        index_range = self.find_index_range(start, end)
        if not self.is_downsampled(start, end, bucket_count):
            return np.arange(index_range.start, index_range.stop)
        if len(index_range) <= 2 * _BLOCK_SIZE * bucket_count:
            indices: IntArray = np.arange(index_range.start, index_range.stop)
        else:
            indices = self._select_block_extrema(index_range)
        edges = np.linspace(max(start, self.time[0]), min(end, self.time[-1]), bucket_count + 1)
        bucket_starts = np.unique(np.r_[0, np.searchsorted(self.time[indices], edges)])
        bucket_starts = bucket_starts[bucket_starts < len(indices)]
        values = self.values[indices]
        selections = [
            bucket_starts,
            np.r_[bucket_starts[1:], len(indices)] - 1,
            _find_segment_maxima(values, bucket_starts),
            _find_segment_maxima(-values.astype(np.float64), bucket_starts),
        ]
        return indices[_merge_indices(*selections)]

    def refine_indices(self, indices: IntArray, max_count: int) -> tuple[IntArray, float]:
        """Add the samples farthest from the curve through `indices`, up to `max_count` in all.

        Return the indices, and the largest remaining distance as a fraction of the value range.
        """
        value_range = float(self.values.max()) - float(self.values.min()) or 1.0
        for round_index in range(_MAX_REFINEMENT_ROUND_COUNT + 1):
            curve = np.interp(self.time, self.time[indices], self.values[indices])
            errors = np.abs(self.values - curve) / value_range
            remaining_count = max_count - len(indices)
            if remaining_count <= 0 or round_index == _MAX_REFINEMENT_ROUND_COUNT:
                break
            candidates = _find_segment_maxima(errors, indices)
            candidates = candidates[errors[candidates] > max(errors.max() / 4, 1e-3)]
            if not len(candidates):
                break
            candidates = candidates[np.argsort(-errors[candidates], kind="stable")]
            indices = np.union1d(indices, candidates[:remaining_count])
        return indices, float(errors.max())

    def get_points(self, indices: IntArray) -> tuple[FloatArray, FloatArray]:
        """Return the times and values at `indices`, with a NaN value in each gap between two."""
        is_adjacent = np.diff(indices) == 1
        positions = np.flatnonzero(is_adjacent & np.isin(indices[:-1], self.gap_indices)) + 1
        time = self.time[indices]
        values = self.values[indices].astype(np.float64)
        return np.insert(time, positions, time[positions - 1]), np.insert(values, positions, np.nan)

    def _select_block_extrema(self, index_range: range) -> IntArray:
        """Return the extrema of the blocks in `index_range`, and all samples at its two ends."""
        inner_start = index_range.start + _BLOCK_SIZE
        inner_stop = index_range.stop - _BLOCK_SIZE
        first, stop = np.searchsorted(self._block_extrema, [inner_start, inner_stop])
        return np.r_[
            index_range.start : inner_start,
            self._block_extrema[first:stop],
            inner_stop : index_range.stop,
        ]

    @cached_property
    def _block_extrema(self) -> IntArray:
        offsets = np.arange(0, len(self) - _BLOCK_SIZE + 1, _BLOCK_SIZE)
        blocks = self.values[: len(offsets) * _BLOCK_SIZE].reshape(-1, _BLOCK_SIZE)
        selections = [offsets + blocks.argmin(1), offsets + blocks.argmax(1)]
        # A block that lasts much longer than average spans several buckets, so it is kept whole.
        durations = self.time[offsets + _BLOCK_SIZE - 1] - self.time[offsets]
        slow_offsets = offsets[durations > 4 * durations.mean()]
        selections.append((slow_offsets[:, None] + np.arange(_BLOCK_SIZE)).ravel())
        return _merge_indices(*selections, self.gap_indices, self.gap_indices + 1)


def _merge_indices(*index_arrays: IntArray) -> IntArray:
    """Return the sorted union. For sorted inputs this is several times faster than `np.unique`."""
    indices = np.sort(np.concatenate(index_arrays), kind="stable")
    return indices[np.diff(indices, prepend=-1) > 0]


def _find_segment_maxima(values: FloatArray, segment_starts: IntArray) -> IntArray:
    """Return the index of the first maximum of each segment. `segment_starts[0]` must be 0."""
    lengths = np.diff(np.r_[segment_starts, len(values)])
    maxima = np.maximum.reduceat(values, segment_starts)
    matches = np.flatnonzero(values == np.repeat(maxima, lengths))
    return matches[np.searchsorted(matches, segment_starts)]
