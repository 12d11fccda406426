"""Choose the alarm rule for a false-alarm budget."""

import math
from bisect import bisect_left
from collections.abc import Sequence

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.disruption.alarms import (
    AlarmRule,
    ScoreSeries,
    WarningTimeWindow,
    find_alarm_index,
)
from fusion_core.errors import DataError

# (hold in rows, low as a fraction of high), simplest first.
_CANDIDATES = ((0, 1.0), (3, 1.0), (10, 1.0), (10, 0.5), (30, 1.0), (30, 0.5))
_MIN_THRESHOLD = 1e-6
_BISECTION_COUNT = 24
# A relative margin between a threshold and the scores that set it, above any rounding error.
_MARGIN = 1e-6


def calibrate_alarm_rule(
    all_series: Sequence[ScoreSeries],
    window: WarningTimeWindow,
    false_alarm_budget: float,
    max_score: float = 1.0,
) -> AlarmRule:
    """Return the most sensitive reachable rule whose expected false-alarm rate is in budget.

    A new normal shot is equally likely to take any rank among the n given ones, so a threshold
    just above the k-th highest gives a rate of k / (n + 1). A longer hold is chosen only if it
    catches two more shots, since one more is often chance. `max_score` is the highest score that
    the served model is known to give.
    """
    normal_scores = [series.scores for series in all_series if not series.is_disruptive]
    if not normal_scores:
        raise DataError(
            f"cannot set the alarm threshold: 0 of {len(all_series)} held-out shots are normal, "
            f"and false_alarm_budget={false_alarm_budget:g} requires "
            f"{compute_minimum_shot_count(false_alarm_budget)}. Add labeled normal shots."
        )
    rank = max(1, int(false_alarm_budget * (len(normal_scores) + 1) + 1e-9))
    max_score = min(max_score, max(float(series.scores.max(initial=0)) for series in all_series))
    rules = [_create_rule(normal_scores, rank, *candidate) for candidate in _CANDIDATES]
    if rules[0].high > max_score:
        rules[0] = _create_saturated_rule(normal_scores, rank, max_score)
    rules = rules[:1] + [rule for rule in rules[1:] if rule.high <= max_score]
    caught_counts = np.array(
        [sum(rule.classify_outcome(s, window) == "caught" for s in all_series) for rule in rules]
    )
    return rules[caught_counts.argmax() if caught_counts.max() >= caught_counts[0] + 2 else 0]


def compute_minimum_shot_count(false_alarm_budget: float) -> int:
    """Return how many normal shots `calibrate_alarm_rule` needs to hold the budget."""
    return math.ceil(1 / false_alarm_budget - 1e-9) - 1


def _create_rule(
    normal_scores: Sequence[FloatArray], rank: int, hold: int, low_fraction: float
) -> AlarmRule:
    """Find the lowest threshold at which fewer than `rank` normal shots alarm."""
    peaks = [scores.max(initial=0) for scores in normal_scores]
    lower = _MIN_THRESHOLD
    upper = 1 + _MARGIN
    for _ in range(_BISECTION_COUNT):
        high = math.sqrt(lower * upper)
        alarm_count = sum(
            find_alarm_index(scores, high, low_fraction * high, hold) >= 0
            for scores, peak in zip(normal_scores, peaks, strict=True)
            if peak >= high
        )
        if alarm_count < rank:
            upper = high
        else:
            lower = high
    high = upper * (1 + _MARGIN)
    return AlarmRule(high=high, low=low_fraction * high, hold=hold)


def _create_saturated_rule(
    normal_scores: Sequence[FloatArray], rank: int, max_score: float
) -> AlarmRule:
    """Where normal shots reach `max_score`, only the time spent there can hold the budget."""
    high = max_score * (1 - _MARGIN)

    def is_in_budget(hold: int) -> bool:
        return sum(find_alarm_index(s, high, high, hold) >= 0 for s in normal_scores) < rank

    hold = bisect_left(range(max(map(len, normal_scores)) + 1), True, key=is_in_budget)
    return AlarmRule(high=high, low=high, hold=hold)
