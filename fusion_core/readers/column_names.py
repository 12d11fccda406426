"""Matching of column names, and the units that names state."""

import re
from collections.abc import Callable, Sequence

from fusion_core.errors import DataError, format_suggestion, format_truncated_list
from fusion_core.physics.units import find_unit

TIME_NAME = re.compile(r"t|times?|time_?(base|stamp|vec|vector|axis)|tvec|seconds")
_BRACKETED_UNIT = re.compile(r"(.*?\S)[ _]*(?:\[([^\[\]]*)\]|\(([^()]*)\))")
_UNIT_SUFFIX = re.compile(r"(.*?\S) ?[_ /] ?(s|sec|ms|msec|us|µs|ns|kA|MA|kW|MW|kJ|MJ|keV)")
_TIME_QUANTITY = re.compile(r"(^|_)(t|ttd|start|end)(_|$)|time|disrupt")


def normalize_column_name(name: str) -> str:
    """Return the key under which names that differ in case or spacing are equal."""
    return re.sub(r"[\s-]", "_", re.sub(r"\s+(?=[\[(])", "", name.strip().casefold()))


def split_unit(name: str) -> tuple[str, str]:
    """Split `ip [kA]`, `ip (kA)` or `ip_kA` into name and unit. Without a unit, that is empty."""
    if match := _BRACKETED_UNIT.fullmatch(name.strip()):
        text = (match[2] or match[3] or "").strip()
        # `Te (core)` names a location and `mirnov[1]` a channel.
        if text == "-" or (not text.isdecimal() and (match[2] or find_unit(text))):
            return match[1], text
    match = _UNIT_SUFFIX.fullmatch(name.strip())
    # In `c_s` or `beta_s`, the suffix is a subscript.
    if match and (match[2] != "s" or _TIME_QUANTITY.search(normalize_column_name(match[1]))):
        return match[1], match[2]
    return name, ""


def normalize_quantity_name(name: str) -> str:
    """Return the normalized name without its unit."""
    return normalize_column_name(split_unit(name)[0])


def match_column(column: str, names: Sequence[str]) -> str | None:
    """Return the name that `column` refers to: exactly, in any case, or without its unit."""
    if column in names:
        return column
    key = normalize_column_name(column)
    return select_unique_match(
        column, names, lambda name: normalize_column_name(name) == key
    ) or select_unique_match(
        column, names, lambda name: key in normalize_column_name(name) and _has_quantity(name, key)
    )


def select_unique_match(
    column: str, names: Sequence[str], is_match: Callable[[str], bool]
) -> str | None:
    """Return the one name that satisfies `is_match`, or None. Several raise `DataError`."""
    matches = list(dict.fromkeys(filter(is_match, names)))
    if len(matches) > 1:
        raise DataError(
            f"column {column} matches {format_truncated_list(matches)}. Use one of these names in "
            "params.yaml"
        )
    return matches[0] if matches else None


class MissingColumnError(DataError):
    """A table lacks a required column."""


def create_missing_column_error(column: str, names: Sequence[str]) -> MissingColumnError:
    """Return an error that names `column` and the closest of `names`."""
    hint = f" ({format_suggestion(column, names).rstrip('.')})" if names else ""
    return MissingColumnError(f"there is no column {column}{hint}. Correct the file or params.yaml")


def _has_quantity(name: str, key: str) -> bool:
    return normalize_quantity_name(name) == key
