"""Bootstrap resampling over shots."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.metrics.estimates import MIN_INTERVAL_SHOT_COUNT, MetricEstimate

RESAMPLE_COUNT = 1000


@dataclass(frozen=True)
class BootstrapMetrics:
    """A model's results on labeled shots.

    Each of `resamples` is a metric's value, followed by its value in each resample of
    `create_shot_weights`, so that two results on the same shots are paired. The gate also
    compares the entries "caught" and "false_alarm", if a task has them.
    """

    estimates: Mapping[str, MetricEstimate]
    resamples: Mapping[str, FloatArray]
    headline_metrics: tuple[str, ...]
    min_stratum_size: int


def create_shot_weights(shot_count: int) -> FloatArray:
    """Return a row of ones, and then each shot's count in each resample, from a fixed seed."""
    draws = np.random.default_rng(0).integers(shot_count, size=(RESAMPLE_COUNT, shot_count))
    cells = draws + shot_count * np.arange(RESAMPLE_COUNT)[:, None]
    counts = np.bincount(cells.ravel(), minlength=draws.size).reshape(draws.shape)
    return np.vstack([np.ones(shot_count), counts])


def compute_bootstrap_interval(
    resamples: FloatArray, shot_count: int, *, is_difference: bool = False
) -> tuple[float, float]:
    """Return a 95% interval from a metric's `resamples`, or (0, 1) if they cannot give one.

    The percentile interval is widened about the median by the factor that Student's t gives,
    because the bootstrap underestimates the variance of a few shots.
    """
    from scipy.special import ndtri, stdtrit

    resamples = resamples[~np.isnan(resamples)]
    if shot_count < MIN_INTERVAL_SHOT_COUNT or not len(resamples):
        return 0.0, 1.0
    factor = stdtrit(shot_count - 1, 0.975) / ndtri(0.975) * np.sqrt(shot_count / (shot_count - 1))
    low, median, high = np.quantile(resamples, [0.025, 0.5, 0.975])
    low = median - factor * (median - low)
    high = median + factor * (high - median)
    # A metric whose resamples are all fractions is taken to be bounded as one.
    if not is_difference and resamples.min() >= 0 and resamples.max() <= 1:
        return max(float(low), 0.0), min(float(high), 1.0)
    return float(low), float(high)
