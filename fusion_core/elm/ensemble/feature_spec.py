"""Derive the features' time scales and normalization from the training shots."""

from collections.abc import Sequence

import numpy as np

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.elm.ensemble.features import (
    CHANNEL_DTYPE,
    SCALE_COUNT,
    FeatureSpec,
    Tier,
    compute_raw_features,
    list_feature_names,
    mark_features,
)
from fusion_core.elm.ensemble.preprocessing import DETAIL_COUNT, RowLayout
from fusion_core.elm.labels import count_transitions, get_labels
from fusion_core.preprocessing.resampling import ResampledShot

_SHORTEST_WINDOW_SAMPLE_COUNT = 4
_LONGEST_WINDOW_FRACTION = 1 / 6
_MAX_WINDOW_LENGTH = 8000
_STEPS_PER_LONGEST_WINDOW = 128
_MIN_STEPS_PER_STATE = 8
# Relative to the typical magnitude. Above it, the burst signal is on a logarithmic scale.
_BURST_SCALE_FRACTION = 0.05
# Relative to a feature's median magnitude. Above it, the feature is on a logarithmic scale.
_COMPRESSION_FRACTION = 0.2
_MAX_ROWS_PER_SHOT = 1000
_BOUNDED_FEATURES = ("level", "polarity", "duty")


def fit_feature_spec(
    layout: RowLayout, shots: Sequence[ResampledShot], samples_per_row: float
) -> FeatureSpec:
    labeled_rows = [np.flatnonzero(get_labels(shot) >= 0) for shot in shots]
    median_length = float(np.median([np.ptp(rows) + 1 for rows in labeled_rows]))
    longest = median_length * _LONGEST_WINDOW_FRACTION
    shortest = max(1.0, _SHORTEST_WINDOW_SAMPLE_COUNT / samples_per_row)
    longest = min(max(longest, 16 * shortest), _MAX_WINDOW_LENGTH)
    window_lengths = np.rint(np.geomspace(shortest, longest, SCALE_COUNT)).astype(np.int64)
    inputs = [layout.select_feature_inputs(shot.values) for shot in shots]
    channels = _fit_channels(
        layout, [x[rows] for x, rows in zip(inputs, labeled_rows, strict=True)]
    )
    normalization = np.zeros((4, channels["feature_count"].sum()), np.float32)
    spec = FeatureSpec(channels, window_lengths, normalization)
    features = [
        compute_raw_features(spec, x)[rows[:: len(rows) // _MAX_ROWS_PER_SHOT + 1]]
        for x, rows in zip(inputs, labeled_rows, strict=True)
    ]
    is_bounded = mark_features(spec, _BOUNDED_FEATURES)
    for index, values in enumerate(np.concatenate(features).T):
        normalization[:, index] = _fit_normalization(values[~np.isnan(values)], is_bounded[index])
    return spec


def compute_network_stride(spec: FeatureSpec, shots: Sequence[ResampledShot]) -> int:
    """Return the rows per network step: enough to span the longest window, and within a state."""
    labels = [get_labels(shot) for shot in shots]
    interval_count = sum(count_transitions(values) + 1 for values in labels)
    mean_duration = sum(np.count_nonzero(values >= 0) for values in labels) / interval_count
    longest_stride = spec.window_lengths[-1] / _STEPS_PER_LONGEST_WINDOW
    return max(1, round(min(longest_stride, mean_duration / _MIN_STEPS_PER_STATE)))


def get_feature_channels(spec: FeatureSpec) -> IntArray:
    """Return the index of the input that each feature is computed from."""
    return np.repeat(np.arange(len(spec.channels)), spec.channels["feature_count"])


def _fit_channels(layout: RowLayout, shot_rows: Sequence[FloatArray]) -> np.ndarray:
    channels = np.zeros(len(layout.input_names), CHANNEL_DTYPE)
    series_by_name = {
        name: [values for rows in shot_rows if len(values := _drop_nan(rows[:, column]))]
        for column, name in enumerate(layout.input_names)
    }
    burst_signal = layout.burst_signal
    if burst_signal not in layout.fast_signals:
        burst_signal = max(layout.fast_signals, key=lambda n: _compute_rise_skew(series_by_name[n]))
    for channel, (name, series) in zip(channels, series_by_name.items(), strict=True):
        tier = Tier.BURST if name == burst_signal else Tier(name in layout.fast_signals)
        channel["tier"] = tier
        channel["feature_count"] = len(list_feature_names(tier))
        channel["queue_index"] = 2 * layout.fast_signals.index(name) if tier else -1
        channel["detail_column"] = -1
        if name in layout.detailed_signals:
            offset = DETAIL_COUNT * layout.detailed_signals.index(name)
            channel["detail_column"] = len(channels) + offset
        magnitudes = np.array([np.abs(values).mean(dtype=float) for values in series])
        means = np.array([values.mean(dtype=float) for values in series])
        is_active = magnitudes > 0
        channel["scale"] = np.median(magnitudes[is_active]) if is_active.any() else 1
        # Such a signal keeps its sign during a shot, but may be reversed in another shot.
        channel["has_polarity"] = 2 * np.sum(np.abs(means) >= 0.8 * magnitudes) >= len(series)
        if tier == Tier.BURST and channel["has_polarity"]:
            channel["scale"] *= _BURST_SCALE_FRACTION
    channels["first_feature"] = np.cumsum(channels["feature_count"]) - channels["feature_count"]
    return channels


def _drop_nan(values: FloatArray) -> FloatArray:
    return values[~np.isnan(values)]


def _compute_rise_skew(series: Sequence[FloatArray]) -> float:
    """Return the median skewness of the increments: high for fast rises and slow decays."""
    increments = [np.diff(values.astype(float)) for values in series]
    skews = [np.mean(d**3) / np.mean(d**2) ** 1.5 for d in increments if d.any()]
    return float(np.median(skews)) if skews else -np.inf


def _fit_normalization(values: FloatArray, is_bounded: bool) -> tuple[float, float, float, float]:
    """Return one column of `FeatureSpec.normalization`. A constant feature is mapped to 0."""
    if not len(values) or np.ptp(values) < 1e-6:
        return 0, 0, 0, 0
    center = float(np.median(values)) if is_bounded else 0
    magnitudes = np.abs(values - center)
    if is_bounded:
        unit = np.quantile(magnitudes, 0.7) or magnitudes.max()
    else:
        unit = _COMPRESSION_FRACTION * max(np.median(magnitudes), 0.05 * magnitudes.mean())
    compressed = np.copysign(np.log1p(magnitudes / unit), values - center)
    return center, 1 / unit, compressed.mean(), 1 / (compressed.std() + 1e-3)
