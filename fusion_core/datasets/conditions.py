"""The conditions under a study's `where`, evaluated on shot metadata."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta

from fusion_core.config.study import Condition, Range
from fusion_core.shots.categories import normalize_category

_DATE_LENGTH = len("2026-03-04")


def matches_conditions(conditions: Mapping[str, Condition], metadata: Mapping[str, str]) -> bool:
    """A shot without a metadata key matches no condition on that key."""
    for key, condition in conditions.items():
        text = metadata.get(normalize_category(key))
        if text is None or not _matches_condition(condition, text):
            return False
    return True


def _matches_condition(condition: Condition, text: str) -> bool:
    if isinstance(condition, Range):
        return _is_at_least(text, condition.min) and _is_at_most(text, condition.max)
    if isinstance(condition, tuple):
        return any(_matches_condition(value, text) for value in condition)
    if text == normalize_category(condition):
        return True
    is_date = isinstance(condition, str) and _parse_time(condition) is not None
    return is_date and _is_at_least(text, condition) and _is_at_most(text, condition)


def _is_at_least(text: str, bound: float | str | None) -> bool:
    if not isinstance(bound, str):
        return bound is None or _parse_number(text) >= bound
    time = _parse_time(text)
    start = _parse_time(bound)
    return time is not None and start is not None and time >= start


def _is_at_most(text: str, bound: float | str | None) -> bool:
    """A date without a time of day includes that whole day."""
    if not isinstance(bound, str):
        return bound is None or _parse_number(text) <= bound
    time = _parse_time(text)
    end = _parse_time(bound)
    if time is None or end is None:
        return False
    return time < end + timedelta(days=1) if len(bound) <= _DATE_LENGTH else time <= end


def _parse_number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _parse_time(text: str) -> datetime | None:
    """Return the local time of an ISO date, which may be lowercase or have slashes."""
    try:
        return datetime.fromisoformat(text.upper().replace("/", "-")).replace(tzinfo=None)
    except ValueError:
        return None
