"""Derivation of signal names from column names."""

import re
from collections import Counter
from collections.abc import Sequence

from fusion_core.physics.signals import SIGNAL_SYNONYMS
from fusion_core.readers.column_names import split_unit
from fusion_core.readers.time_axes import VALUE_NAMES

_RESERVED_NAMES = ("time", "state", "shot")
_MAX_NAME_LENGTH = 56


def assign_signal_names(columns: Sequence[str]) -> dict[str, str]:
    """Map a distinct signal name to each of `columns`, using canonical names where they apply."""
    segments = {column: _split_into_slugs(column) for column in columns}
    leaf_counts = Counter(slugs[-1] for slugs in segments.values())
    names = {
        column: slugs[-1] if leaf_counts[slugs[-1]] == 1 else "_".join(slugs)
        for column, slugs in segments.items()
    }
    for canonical, synonyms in SIGNAL_SYNONYMS.items():
        matches = (
            column
            for synonym in synonyms
            for column in columns
            if synonym in (names[column], "_".join(segments[column][-2:]))
        )
        if match := next(matches, None):
            names = {c: f"{name}_other" if name == canonical else name for c, name in names.items()}
            names[match] = canonical
    columns_by_name: dict[str, str] = {}
    for column, name in names.items():
        name = name[-_MAX_NAME_LENGTH:]
        if not name[:1].isalpha() or name in _RESERVED_NAMES:
            name = f"x_{name}"
        suffix = f"_{len(columns_by_name)}" if name in columns_by_name else ""
        columns_by_name[name + suffix] = column
    return columns_by_name


def _split_into_slugs(column: str) -> list[str]:
    """Return the parts of a path, without the unit and without a final `value` or `data`."""
    quantity = re.sub(r"\s*[\[(].*[\])]$", "", split_unit(column)[0])
    segments = re.split(r"/|\.(?!\d)", quantity.casefold())
    if len(segments) > 1 and segments[-1] in VALUE_NAMES:
        segments.pop()
    return [re.sub(r"[^a-z0-9]+", "_", segment).strip("_") for segment in segments]
