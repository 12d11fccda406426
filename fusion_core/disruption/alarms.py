"""From scores to alarms, and from alarms to outcomes."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numba import njit

from fusion_core.arrays import Array, FloatArray
from fusion_core.storage.documents import Record

AlarmOutcome = Literal["caught", "late", "missed", "premature", "false_alarm", "quiet"]
# Times pass through float32. This relative tolerance keeps a row at the deadline before it.
_TIME_TOLERANCE = 1e-6


@dataclass(frozen=True)
class ScoreSeries:
    """A shot's clipped scores up to its disruption. A normal shot's time to it is inf."""

    scores: FloatArray
    time_to_disruption_s: FloatArray
    is_disruptive: bool

    def get_scores_before_deadline(self, min_warning_s: float) -> FloatArray:
        return self.scores[self.time_to_disruption_s >= min_warning_s * (1 - _TIME_TOLERANCE)]

    def get_peak_score(self, min_warning_s: float) -> float:
        return float(self.get_scores_before_deadline(min_warning_s).max(initial=-1))


@dataclass(frozen=True)
class WarningTimeWindow:
    """An alarm is valid from `min_warning_s` to `max_warning_s` before the disruption."""

    min_warning_s: float
    max_warning_s: float = np.inf

    def classify_outcome(self, is_disruptive: bool, warning_s: float | None) -> AlarmOutcome:
        if not is_disruptive:
            return "quiet" if warning_s is None else "false_alarm"
        if warning_s is None:
            return "missed"
        if warning_s < self.min_warning_s * (1 - _TIME_TOLERANCE):
            return "late"
        return "premature" if warning_s > self.max_warning_s * (1 + _TIME_TOLERANCE) else "caught"


class AlarmRule(Record):
    """A counter rises at scores >= `high` and clears below `low`. Above `hold`, it alarms."""

    high: float
    low: float
    hold: int

    def find_first_alarm(self, scores: FloatArray) -> int | None:
        index = find_alarm_index(np.ascontiguousarray(scores), self.high, self.low, self.hold)
        return None if index < 0 else index

    def compute_warning_time(self, series: ScoreSeries) -> float | None:
        """Return the seconds from the alarm to the disruption: inf in a normal shot."""
        index = self.find_first_alarm(series.scores)
        return None if index is None else float(series.time_to_disruption_s[index])

    def classify_outcome(self, series: ScoreSeries, window: WarningTimeWindow) -> AlarmOutcome:
        return window.classify_outcome(series.is_disruptive, self.compute_warning_time(series))


@njit(cache=True, nogil=True, forceinline=True)
def update_alarm_counter(counter: int, score: float, high: float, low: float) -> int:
    return counter + 1 if score >= high else 0 if score < low else counter


@njit(cache=True, nogil=True)
def find_alarm_index(scores: Array, high: float, low: float, hold: int) -> int:
    """Return the index of the first alarm, or -1."""
    counter = 0
    for i in range(len(scores)):
        counter = update_alarm_counter(counter, scores[i], high, low)
        if counter > hold:
            return i
    return -1
