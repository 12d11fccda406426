"""Metrics that count shots. With few shots their intervals stay wide, even at a perfect score."""

from collections import Counter
from collections.abc import Callable, Sequence
from statistics import NormalDist

import numpy as np

from fusion_core.arrays import BoolArray, FloatArray, safe_divide
from fusion_core.disruption.alarms import AlarmOutcome, ScoreSeries
from fusion_core.metrics.bootstrap import (
    RESAMPLE_COUNT,
    compute_bootstrap_interval,
    create_shot_weights,
)
from fusion_core.metrics.estimates import MetricEstimate

_MAX_FALSE_ALARM_RATE = 0.05
_Z_SCORE = NormalDist().inv_cdf(0.975)

type _Interval = tuple[float, float]


def compute_shot_roc(
    peaks: FloatArray, is_disruptive: BoolArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the false and true alarm rates at falling thresholds, for each row of `weights`."""
    order = np.argsort(-peaks, kind="stable")
    is_threshold = np.r_[True, np.diff(peaks[order]) != 0, True]
    false_rates, true_rates = (
        _compute_cumulative_rates((weights * in_class)[..., order])[..., is_threshold]
        for in_class in (~is_disruptive, is_disruptive)
    )
    return false_rates, true_rates


def compute_ranking_metrics(
    peaks: FloatArray, is_disruptive: BoolArray, weights: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the shot AUC, and the highest true alarm rate with at most 5% false alarms."""
    return _summarize_roc(*compute_shot_roc(peaks, is_disruptive, weights))


def _summarize_roc(
    false_rates: FloatArray, true_rates: FloatArray
) -> tuple[FloatArray, FloatArray]:
    auc = np.asarray(np.trapezoid(true_rates, false_rates, axis=-1))
    tpr = np.where(false_rates <= _MAX_FALSE_ALARM_RATE + 1e-12, true_rates, 0).max(-1)
    return auc, np.where(np.isnan(auc), np.nan, tpr)


def resample_ranking_metrics(
    repeats: Sequence[Sequence[ScoreSeries]], min_warning_s: float
) -> FloatArray:
    """Return the AUC and the TPR under `create_shot_weights`, averaged over `repeats`."""
    is_disruptive = np.array([series.is_disruptive for series in repeats[0]])
    weights = create_shot_weights(len(is_disruptive))
    peaks = np.array([[s.get_peak_score(min_warning_s) for s in repeat] for repeat in repeats])
    return np.mean([compute_ranking_metrics(p, is_disruptive, weights) for p in peaks], axis=0)


def estimate_ranking_metrics(
    repeats: Sequence[Sequence[ScoreSeries]], min_warning_s: float
) -> dict[str, MetricEstimate]:
    """Average over `repeats` of the same shots. The baseline is random scores on their rows."""
    shot_count = len(repeats[0])
    positive_count = sum(series.is_disruptive for series in repeats[0])
    auc, tpr = resample_ranking_metrics(repeats, min_warning_s)
    baseline_auc, baseline_tpr = simulate_random_rankings(repeats[0], min_warning_s).mean(0)
    auc_interval = _merge_intervals(
        compute_bootstrap_interval(auc[1:], shot_count),
        _compute_newcombe_interval(auc[0], positive_count, shot_count - positive_count),
    )
    tpr_interval = _merge_intervals(
        compute_bootstrap_interval(tpr[1:], shot_count),
        _compute_wilson_interval(tpr[0], positive_count),
    )
    return {
        "shot_auc": MetricEstimate.from_interval(auc[0], auc_interval, shot_count, baseline_auc),
        "tpr_at_5pc_fpr": MetricEstimate.from_interval(
            tpr[0], tpr_interval, shot_count, baseline_tpr
        ),
    }


def simulate_random_rankings(all_series: Sequence[ScoreSeries], min_warning_s: float) -> FloatArray:
    """Return (AUC, TPR) for draws of uniform random scores. Longer records have higher peaks."""
    row_counts = np.array([len(s.get_scores_before_deadline(min_warning_s)) for s in all_series])
    is_disruptive = np.array([series.is_disruptive for series in all_series])
    uniform = np.random.default_rng(0).random((RESAMPLE_COUNT, len(row_counts)))
    peaks = uniform ** (1 / np.maximum(row_counts, 1e-9))
    # Random peaks do not tie, so each draw's ROC curve steps once per shot.
    labels = is_disruptive[np.argsort(-peaks, axis=1)]
    return np.transpose(_summarize_roc(*(_compute_cumulative_rates(x) for x in (~labels, labels))))


def _compute_cumulative_rates(counts: FloatArray | BoolArray) -> FloatArray:
    totals = np.cumulative_sum(counts, axis=-1, include_initial=True)
    return safe_divide(totals, totals[..., -1:])


def estimate_alarm_metrics(
    outcomes: Sequence[AlarmOutcome], baseline_outcomes: Sequence[AlarmOutcome]
) -> dict[str, MetricEstimate]:
    """Return each outcome's rate within its class, and the F-scores over shots."""
    counts = Counter(outcomes)
    baseline_counts = Counter(baseline_outcomes)
    normal_count = counts["quiet"] + counts["false_alarm"]
    disruptive_count = len(outcomes) - normal_count
    estimates = dict[str, MetricEstimate]()
    reported: tuple[AlarmOutcome, ...] = ("caught", "late", "missed", "premature", "false_alarm")
    for outcome in reported:
        total = normal_count if outcome == "false_alarm" else disruptive_count
        rate, baseline = safe_divide(np.array([counts[outcome], baseline_counts[outcome]]), total)
        interval = _compute_wilson_interval(rate, total)
        estimates[outcome] = MetricEstimate.from_interval(rate, interval, total, baseline)
    # The F-scores' intervals come from the Jeffreys posteriors of the two rates.
    rng = np.random.default_rng(0)
    uncaught_count = disruptive_count - counts["caught"]
    caught_rates = rng.beta(counts["caught"] + 0.5, uncaught_count + 0.5, RESAMPLE_COUNT)
    false_rates = rng.beta(counts["false_alarm"] + 0.5, counts["quiet"] + 0.5, RESAMPLE_COUNT)
    for beta in (1, 2):
        value, baseline = (
            float(compute_f_score(c["caught"], c["false_alarm"], disruptive_count, beta))
            for c in (counts, baseline_counts)
        )
        draws = compute_f_score(
            disruptive_count * caught_rates, normal_count * false_rates, disruptive_count, beta
        )
        estimates[f"shot_f{beta}"] = MetricEstimate.from_interval(
            value, compute_bootstrap_interval(draws, len(outcomes)), len(outcomes), baseline
        )
    return estimates


def compute_f_score(
    caught_count: FloatArray | int,
    false_alarm_count: FloatArray | int,
    disruptive_count: FloatArray | int,
    beta: int,
) -> FloatArray:
    denominator = beta**2 * disruptive_count + caught_count + false_alarm_count
    return safe_divide((1 + beta**2) * caught_count, denominator)


def _compute_wilson_interval(rate: float, count: int) -> _Interval:
    return _invert_score_test(rate, lambda p: p * (1 - p) / max(count, 1e-9))


def _compute_newcombe_interval(auc: float, positive_count: int, negative_count: int) -> _Interval:
    """Return Newcombe's score interval for an AUC, from Hanley and McNeil's variance."""
    factor = (positive_count + negative_count) / 2 - 1
    pair_count = max(positive_count * negative_count, 1e-9)
    return _invert_score_test(
        auc, lambda a: a * (1 - a) * (1 + factor * ((1 - a) / (2 - a) + a / (1 + a))) / pair_count
    )


def _invert_score_test(
    observed: float, compute_variance: Callable[[FloatArray], FloatArray]
) -> _Interval:
    """Return the range of true values from which `observed` is within 1.96 standard errors."""
    values = np.linspace(0, 1, 10_001)
    accepted = values[(observed - values) ** 2 <= _Z_SCORE**2 * compute_variance(values)]
    return (accepted[0], accepted[-1]) if len(accepted) else (0.0, 1.0)


def _merge_intervals(first: _Interval, second: _Interval) -> _Interval:
    return min(first[0], second[0]), max(first[1], second[1])
