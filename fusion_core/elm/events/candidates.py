"""Candidate ELMs: the peaks of a D-alpha trace, each with features of its shape and its context.

The trace is averaged onto a uniform analysis grid, and every length in this module is in steps of
that grid. No feature depends on the gain or offset of the trace.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal

from fusion_core.arrays import FloatArray, IntArray

FEATURE_NAMES = (
    "prominence",
    "clipped_prominence",
    "rank_ratio",
    "broad_prominence",
    "broad_contrast",
    "width",
    "rise_rate",
    "fall",
    "quiet_fraction",
    "baseline_drop",
    "near_spread",
    "baseline_step",
    "skewness",
    "slope_ratio",
    "excess_ratio",
    "noise",
    "similar_peak_count",
    "peak_spacing",
    "largest_neighbor",
)
_MIN_PEAK_DISTANCE = 7
_PROMINENCE_RADIUS = 80
_SKEWNESS_RADIUS = 300
# Peaks with a prominence below this fraction of the trace's range are not candidates.
_MIN_RELATIVE_PROMINENCE = 0.015
# Peaks in a nearly symmetric fluctuation, such as a sinusoid, are not candidates.
_MIN_SKEWNESS = 0.3
_MIN_GRID_LENGTH = 20
# Context windows are gathered for this many peaks at a time, which bounds memory on long pulses.
_CHUNK_SIZE = 4096


@dataclass(frozen=True)
class Candidates:
    """One entry per peak. Times are in seconds, and `sizes` are in the unit of the trace."""

    peak_times: FloatArray
    onset_times: FloatArray
    sizes: FloatArray
    features: FloatArray  # (peak_count, len(FEATURE_NAMES))


def find_candidates(time: FloatArray, dalpha: FloatArray, step_s: float) -> Candidates:
    """Return the peaks of a trace of finite samples, analyzed on a grid of `step_s` seconds."""
    if len(time) < 3 or time[-1] - time[0] < _MIN_GRID_LENGTH * step_s or not np.ptp(dalpha):
        return _create_empty_candidates()
    trace = _Trace(_average_onto_grid(time, dalpha, step_s))
    if not len(trace.peaks):
        return _create_empty_candidates()
    chunks = np.array_split(np.arange(len(trace.peaks)), -(-len(trace.peaks) // _CHUNK_SIZE))
    features = np.concatenate([trace.compute_features(chunk) for chunk in chunks])
    peak_indices = _locate_native_peaks(time, dalpha, time[0] + trace.peaks * step_s, step_s)
    bases = trace.smoothed[trace.peaks] - trace.prominences
    onsets = trace.peaks - 2 * (trace.peaks - trace.half_rise_positions)
    is_skewed = features[:, FEATURE_NAMES.index("skewness")] >= _MIN_SKEWNESS
    return Candidates(
        peak_times=time[peak_indices][is_skewed],
        onset_times=time[0] + onsets[is_skewed] * step_s,
        sizes=(dalpha[peak_indices] - bases)[is_skewed],
        features=features[is_skewed],
    )


class _Trace:
    """A trace on the analysis grid, its peaks, and the filtered series that features read."""

    def __init__(self, values: FloatArray) -> None:
        smoothed = ndimage.gaussian_filter1d(values, 1.0)
        low, high = np.quantile(smoothed, [0.005, 0.995])
        self.smoothed = smoothed
        self.value_range = (high - low) or np.ptp(smoothed)
        self.peaks, properties = signal.find_peaks(
            smoothed,
            distance=_MIN_PEAK_DISTANCE,
            prominence=_MIN_RELATIVE_PROMINENCE * self.value_range,
            wlen=2 * _PROMINENCE_RADIUS + 1,
            width=0,
        )
        self.prominences = properties["prominences"]
        self.fifth_largest_prominence = np.sort(self.prominences)[-5:].min(initial=np.inf)
        self.widths = properties["widths"]
        self.half_rise_positions = properties["left_ips"]
        self.prominence_series = np.zeros_like(smoothed)
        self.prominence_series[self.peaks] = self.prominences
        self.slope = np.diff(smoothed, prepend=smoothed[0])
        self.noise = np.abs(values - ndimage.gaussian_filter1d(values, 2.0))
        excess = smoothed - ndimage.grey_opening(smoothed, _PROMINENCE_RADIUS)
        self.mirrored_excess = np.pad(excess, _SKEWNESS_RADIUS, mode="reflect")
        broad = ndimage.gaussian_filter1d(values, 5.0)
        self.broad_excess = broad - ndimage.grey_opening(broad, 2 * _PROMINENCE_RADIUS)
        self.median_slope = np.median(np.abs(self.slope))
        self.median_excess = np.median(excess)
        baseline = ndimage.uniform_filter1d(ndimage.grey_opening(smoothed, 40), 100)
        self.highest_baseline = ndimage.maximum_filter1d(baseline, 4000)

    def compute_features(self, selection: IntArray) -> FloatArray:
        """Return one row of `FEATURE_NAMES` for each of the peaks at the indices `selection`."""
        peaks = self.peaks[selection]
        prominences = self.prominences[selection]
        features = {
            "width": np.log(self.widths[selection] / 10),
            **self._describe_size(peaks, prominences),
            **self._describe_baseline(peaks, prominences),
            **self._describe_fluctuations(peaks, prominences),
            **self._describe_neighbors(peaks, prominences),
        }
        return np.column_stack([features[name] for name in FEATURE_NAMES])

    def _describe_size(self, peaks: IntArray, sizes: FloatArray) -> dict[str, FloatArray]:
        """ELMs are among a trace's largest peaks, and large ones survive further smoothing."""
        broad_sizes = self.broad_excess[peaks]
        broad_background = np.quantile(
            _gather_windows(self.broad_excess, peaks, -200, 200), 0.75, axis=1
        )
        broad_contrast = -_compute_log_ratio(broad_background, broad_sizes + 1e-3 * sizes)
        fall = self.smoothed[peaks] - _gather_windows(self.smoothed, peaks, 0, 30).min(1)
        return {
            "prominence": np.log(np.minimum(sizes / self.value_range, 1.5)),
            "clipped_prominence": np.log(np.minimum(sizes / self.value_range, 0.55)),
            "rank_ratio": np.log(np.minimum(sizes / self.fifth_largest_prominence, 1)),
            "broad_prominence": np.log(np.minimum(broad_sizes / self.value_range, 1.5) + 0.05),
            "broad_contrast": np.minimum(broad_contrast, 1.5),
            "fall": _compute_log_ratio(fall, sizes),
        }

    def _describe_baseline(self, peaks: IntArray, sizes: FloatArray) -> dict[str, FloatArray]:
        """ELMs rise from a flat baseline that lies below the level of the nearby L-mode."""
        near = _gather_windows(self.smoothed, peaks, -50, 50)
        is_quiet = near < (near.min(1) + 0.3 * sizes)[:, None]
        low, baseline, median = np.quantile(near, [0.1, 0.2, 0.5], axis=1)
        before = np.quantile(_gather_windows(self.smoothed, peaks, -100, -10), 0.2, axis=1)
        after = np.quantile(_gather_windows(self.smoothed, peaks, 10, 100), 0.2, axis=1)
        return {
            "quiet_fraction": is_quiet.mean(1),
            "baseline_drop": np.clip((self.highest_baseline[peaks] - baseline) / sizes, 0, 1),
            "near_spread": _compute_log_ratio(median - low, sizes),
            "baseline_step": np.minimum(np.abs(after - before) / sizes, 1),
        }

    def _describe_fluctuations(self, peaks: IntArray, sizes: FloatArray) -> dict[str, FloatArray]:
        """Noise and dithering are symmetric about their mean, and ELMs are one-sided."""
        excess = _gather_windows(self.mirrored_excess, peaks, 0, 2 * _SKEWNESS_RADIUS)
        excess = (excess - excess.mean(1, keepdims=True)) / sizes[:, None]
        squares = excess * excess
        skewness = (squares * excess).mean(1) / (squares.mean(1) + 1e-12) ** 1.5
        noise = np.median(_gather_windows(self.noise, peaks, -200, 200), axis=1)
        rise_rate = _gather_windows(self.slope, peaks, -10, 0).max(1)
        return {
            "skewness": np.minimum(np.arcsinh(skewness), 0.7),
            "slope_ratio": np.minimum(-_compute_log_ratio(10 * self.median_slope, sizes), 1),
            "excess_ratio": np.minimum(-_compute_log_ratio(self.median_excess, sizes), 2),
            "noise": _compute_log_ratio(noise, sizes),
            "rise_rate": _compute_log_ratio(10 * rise_rate, sizes),
        }

    def _describe_neighbors(self, peaks: IntArray, sizes: FloatArray) -> dict[str, FloatArray]:
        """ELMs recur at similar sizes, with gaps between them."""
        ratios = _gather_windows(self.prominence_series, peaks, -200, 200) / sizes[:, None]
        distances = np.abs(np.arange(-200, 201))
        spacing = np.where((ratios > 0.3) & (distances > 0), distances, 80).min(1)
        return {
            "similar_peak_count": np.log((np.minimum(ratios, 1) ** 2).sum(1)),
            "peak_spacing": np.log(np.minimum(spacing, 80) / 10),
            "largest_neighbor": np.log(ratios.max(1)),
        }


def _create_empty_candidates() -> Candidates:
    return Candidates(np.empty(0), np.empty(0), np.empty(0), np.empty((0, len(FEATURE_NAMES))))


def _average_onto_grid(time: FloatArray, values: FloatArray, step_s: float) -> FloatArray:
    """Average the samples nearest to each grid point, and interpolate where there is none."""
    bins = np.rint((time - time[0]) / step_s).astype(np.int64)
    counts = np.bincount(bins)
    filled = np.flatnonzero(counts)
    means = np.bincount(bins, values)[filled] / counts[filled]
    return np.interp(np.arange(len(counts)), filled, means)


def _locate_native_peaks(
    time: FloatArray, values: FloatArray, grid_times: FloatArray, step_s: float
) -> IntArray:
    """Return the index of the largest sample within 2.5 steps of each of `grid_times`."""
    starts = np.minimum(np.searchsorted(time, grid_times - 2.5 * step_s), len(time) - 1)
    stops = np.maximum(np.searchsorted(time, grid_times + 2.5 * step_s), starts + 1)
    offsets = [values[start:stop].argmax() for start, stop in zip(starts, stops, strict=True)]
    return starts + np.array(offsets)


def _gather_windows(series: FloatArray, centers: IntArray, first: int, last: int) -> FloatArray:
    """Return `series[center + first : center + last + 1]` per center, repeating the end values."""
    return series.take(centers[:, None] + np.arange(first, last + 1), mode="clip")


def _compute_log_ratio(values: FloatArray | float, sizes: FloatArray) -> FloatArray:
    return np.log(np.maximum(values, 0) / sizes + 0.01)
