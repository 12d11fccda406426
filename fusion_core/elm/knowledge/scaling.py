"""Fit the scaler of a study's channels and evidence, and summarize windows with NumPy."""

from collections.abc import Sequence

import numpy as np

from fusion_core.arrays import IntArray
from fusion_core.elm.nn.knowledge_encoder import (
    ScaledRows,
    Scaler,
    WindowSummary,
    summarize_windows,
)
from fusion_core.preprocessing.resampling import ResampledShot

_MAX_SAMPLE_COUNT = 100_000
# The range from the 5% to the 95% quantile of a normal distribution, in standard deviations.
_NORMAL_QUANTILE_RANGE = 3.29
_WINDOW_CHUNK_SIZE = 256


def fit_scaler(shots: Sequence[ResampledShot], channel_count: int) -> Scaler:
    """Standardize the channels robustly, and map 99% of each evidence score to [-1, 1]."""
    stride = -(-sum(len(shot.values) for shot in shots) // _MAX_SAMPLE_COUNT)
    columns = np.concatenate([shot.values[::stride, :-1] for shot in shots], dtype=np.float64).T
    centers = np.zeros(len(columns))
    scales = np.zeros(len(columns))
    for index, column in enumerate(columns):
        values = column[np.isfinite(column)]
        if not len(values):
            continue
        if index < channel_count:
            low, centers[index], high = np.quantile(values, [0.05, 0.5, 0.95])
            scales[index] = (high - low) / _NORMAL_QUANTILE_RANGE or np.ptp(values)
        else:
            low, high = np.quantile(values, [0.005, 0.995])
            centers[index] = (low + high) / 2
            scales[index] = (high - low) / 2
    factors = np.divide(1, scales, where=scales > 0, out=np.zeros_like(scales))
    return Scaler(centers, factors, channel_count)


def compute_window_rows(end_indices: IntArray, window_length: int) -> IntArray:
    """Return each window's row indices. They are negative before the shot's start."""
    return end_indices[:, None] + np.arange(1 - window_length, 1)


def summarize_shot_windows(
    shot: ResampledShot, end_indices: IntArray, scaler: Scaler, window_length: int
) -> WindowSummary:
    """Summarize the windows that end at `end_indices`, repeating row 0 before the shot's start."""
    scaled = scaler.scale_rows(np, shot.values[:, :-1])
    summaries = []
    for chunk in np.array_split(end_indices, len(end_indices) // _WINDOW_CHUNK_SIZE + 1):
        rows = compute_window_rows(chunk, window_length).clip(min=0)
        summaries.append(summarize_windows(np, ScaledRows(*(part[rows] for part in scaled))))
    return concatenate_summaries(summaries)


def concatenate_summaries(summaries: Sequence[WindowSummary]) -> WindowSummary:
    return WindowSummary(*map(np.concatenate, zip(*summaries, strict=True)))
