"""A nonparametric survival model: the distribution of the time to disruption, given the score.

The end of a normal shot is a competing event. In each bin of held-out scores, the model estimates
the cumulative incidence of disruption at the horizon, and quantiles of the time to it given that
it occurs. Isotonic regression makes both monotonic in the score.
"""

from collections.abc import Sequence
from typing import Self

import numpy as np

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.disruption.alarms import ScoreSeries
from fusion_core.disruption.targets import Target
from fusion_core.storage.documents import Record

INTERVAL_COVERAGE = 0.8
_POSITIVE_BIN_COUNT = 10
_TIE_BREAKING_SLOPE = 1e-3
# Quantiles of all rows, which divide the low scores that most rows have.
_BACKGROUND_LEVELS = (0.25, 0.5, 0.75, 0.9, 0.97, 0.99)


class SurvivalModel(Record):
    """Piecewise linear functions of the score. `times_s` holds (median, low, high) at each knot."""

    scores: tuple[float, ...]
    probabilities: tuple[float, ...]
    times_s: tuple[tuple[float, float, float], ...]

    @classmethod
    def fit(cls, all_series: Sequence[ScoreSeries], target: Target, dt_s: float) -> Self:
        """`all_series` are held-out scores, and include a disruptive shot."""
        scores = np.concatenate([series.scores for series in all_series])
        times_s = np.concatenate([series.time_to_disruption_s for series in all_series])
        shots = np.repeat(np.arange(len(all_series)), [len(s.scores) for s in all_series])
        is_positive = target.is_positive(times_s)
        levels = np.arange(1, _POSITIVE_BIN_COUNT) / _POSITIVE_BIN_COUNT
        edges = np.union1d(
            np.quantile(scores[is_positive], levels), np.quantile(scores, _BACKGROUND_LEVELS)
        )
        bins = np.searchsorted(edges, scores)
        probability_knots = _fit_probabilities(scores, is_positive, bins)
        is_finite = np.isfinite(times_s)
        time_scores, quantiles = _fit_time_quantiles(
            scores[is_finite],
            np.maximum(times_s[is_finite], dt_s / 2),
            shots[is_finite],
            bins[is_finite],
        )
        # Rounding to float32 merges knots that differ only by their summation order.
        knots = np.unique(np.r_[probability_knots[0], time_scores].astype(np.float32)).astype(float)
        knot_times_s = np.transpose([np.interp(knots, time_scores, column) for column in quantiles])
        return cls(
            scores=knots.tolist(),
            probabilities=np.interp(knots, *probability_knots).tolist(),
            times_s=knot_times_s.tolist(),
        )

    def create_table(self) -> FloatArray:
        """Return rows of (score, probability, median, low, high)."""
        return np.column_stack([self.scores, self.probabilities, self.times_s])


def create_identity_table() -> FloatArray:
    """Return the table of a model without calibration: the probability is the score."""
    return np.array([[score, score, np.nan, np.nan, np.nan] for score in (0.0, 1.0)])


def _fit_probabilities(
    scores: FloatArray, is_positive: np.ndarray, bins: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return strictly rising knots, so that the probability ranks rows as the score does."""
    from scipy.optimize import isotonic_regression

    counts = np.bincount(bins)
    positive_counts = np.bincount(bins, is_positive)[counts > 0]
    score_sums = np.bincount(bins, scores)[counts > 0]
    counts = counts[counts > 0]
    fit = isotonic_regression((positive_counts + 0.5) / (counts + 1), weights=counts)
    starts = fit.blocks[:-1]
    knots = np.add.reduceat(score_sums, starts) / np.add.reduceat(counts, starts)
    probabilities = fit.x[starts]
    if knots[0] > 0:
        knots = np.r_[0, knots]
        probabilities = np.r_[0, probabilities]
    if knots[-1] < 1:
        top = probabilities[-1]
        probabilities = np.r_[probabilities, top + top * (1 - top) * min(1 - knots[-1], 0.5)]
        knots = np.r_[knots, 1]
    return knots, probabilities * (1 - _TIE_BREAKING_SLOPE * (1 - knots))


def _fit_time_quantiles(
    scores: FloatArray, times_s: FloatArray, shots: IntArray, bins: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return each bin's mean score, and the (median, low, high) times that fall with it."""
    from scipy.optimize import isotonic_regression

    records = []
    for index in np.unique(bins):
        in_bin = bins == index
        # A shot's rows are correlated, so the tails are widened as for a sample of whole shots.
        shot_count = len(np.unique(shots[in_bin]))
        tail = max(0.0, (1 - INTERVAL_COVERAGE * (shot_count + 1) / shot_count) / 2)
        quantiles = np.quantile(times_s[in_bin], [0.5, tail, 1 - tail])
        records.append((scores[in_bin].mean(), shot_count, *np.log(quantiles)))
    knots, weights, *log_quantiles = np.transpose(records)
    fits = [isotonic_regression(q, weights=weights, increasing=False).x for q in log_quantiles]
    return knots, np.exp(fits)
