"""Parse one table about shots: disruption times, states, ELM times, exclusions or metadata."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from fusion_core.config.device import (
    DisruptionLabelConfig,
    ElmLabelConfig,
    LabelConfig,
    StateLabelConfig,
)
from fusion_core.errors import DataError, format_suggestion
from fusion_core.physics.units import resolve_unit
from fusion_core.readers.base import ROW_ERROR, Table
from fusion_core.readers.registry import open_table
from fusion_core.readers.shot_numbers import find_shot_column, parse_shot_number
from fusion_core.shots.categories import normalize_category
from fusion_core.shots.label_columns import map_state_codes
from fusion_core.shots.shot import Outcome, StateInterval

# Intervals that overlap by less than this fraction of the time meet, up to float32 rounding.
_RELATIVE_TIME_TOLERANCE = 2e-7


@dataclass
class TableContent[Value]:
    """What a table says of each shot, and why it says nothing usable of some."""

    values: dict[int, Value] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)


class _Row(NamedTuple):
    shot: int
    times: list[Any]
    texts: list[Any]
    error: str | None


def read_outcomes(
    path: Path, config: DisruptionLabelConfig, shot_column: str | None = None
) -> TableContent[Outcome]:
    """Read `shot, t_disrupt[, label_origin]`. An empty time labels a shot as normal."""
    table = open_table(path, config.file_column)
    text_columns = ["label_origin"] if "label_origin" in table else []
    factors = _get_time_factors(table, [config.file_column], config, "disruptions.unit")
    content = TableContent[Outcome]()
    for shot, (time,), origins, error in _read_rows(
        table, path, shot_column, factors, text_columns
    ):
        outcome = Outcome(t_disrupt=time, origin=(origins and origins[0]) or "label file")
        if error:
            content.errors[shot] = error
        elif content.values.setdefault(shot, outcome).t_disrupt != time:
            content.errors[shot] = f"shot {shot} has two rows that disagree. Keep one"
    return content


def read_intervals(
    path: Path, config: StateLabelConfig, shot_column: str | None = None
) -> TableContent[tuple[StateInterval, ...]]:
    """Read `shot, start, end, state`. The intervals are not yet checked against each other."""
    table = open_table(path, "start")
    factors = _get_time_factors(table, ["start", "end"], config, "states.unit")
    name_indices = {normalize_category(name): i for i, name in enumerate(config.class_names)}
    class_indices = name_indices | map_state_codes(config)
    content = TableContent[tuple[StateInterval, ...]]()
    intervals = defaultdict(list)
    rows = _read_rows(table, path, shot_column, factors, [config.file_column])
    for shot, (start, end), (state,), error in rows:
        if error or start is None or end is None or end <= start or state is None:
            content.errors[shot] = error or "an interval lacks a start, a later end or a state"
        elif normalize_category(state) not in class_indices:
            hint = format_suggestion(state, config.classes).rstrip(".")
            content.errors[shot] = f"state {state} is not among states.classes. {hint}"
        else:
            index = class_indices[normalize_category(state)]
            intervals[shot].append(StateInterval(start, end, index))
    content.values = {shot: tuple(values) for shot, values in intervals.items()}
    return content


def sort_intervals(intervals: Iterable[StateInterval]) -> tuple[StateInterval, ...]:
    """Return `intervals` in order, without overlaps. Raise `DataError` if two contradict."""
    result: list[StateInterval] = []
    for interval in sorted(intervals):
        last = result[-1] if result else None
        if last is None or interval.start >= last.end:
            result.append(interval)
        elif interval.state == last.state:
            result[-1] = last._replace(end=max(last.end, interval.end))
        elif last.end - interval.start <= _RELATIVE_TIME_TOLERANCE * abs(last.end):
            result[-1:] = [last._replace(end=interval.start), interval]
        else:
            raise DataError(f"two different states are labeled at {interval.start:g} s")
    return tuple(result)


def read_elm_times(
    path: Path, config: ElmLabelConfig, shot_column: str | None = None
) -> TableContent[tuple[float, ...]]:
    """Read `shot, time`. A shot whose only row has an empty time has no ELMs."""
    table = open_table(path, config.file_column)
    factors = _get_time_factors(table, [config.file_column], config, "elms.unit")
    content = TableContent[tuple[float, ...]]()
    times = defaultdict(list)
    for shot, (time,), _, error in _read_rows(table, path, shot_column, factors, []):
        times[shot].extend([] if time is None else [time])
        if error:
            content.errors[shot] = error
    content.values = {shot: tuple(values) for shot, values in times.items()}
    return content


def read_exclusions(path: Path, shot_column: str | None = None) -> TableContent[str]:
    """Read `shot, reason`. The table may have no rows."""
    table = open_table(path, "reason")
    content = TableContent[str]()
    for shot, _, (reason,), _ in _read_rows(table, path, shot_column, {}, ["reason"]):
        if reason is None:
            raise DataError(f"shot {shot} has no reason. State why it is excluded")
        content.values[shot] = reason
    return content


def read_metadata(path: Path, shot_column: str | None = None) -> TableContent[dict[str, str]]:
    """Read `shot` and any other columns."""
    try:
        table = open_table(path, "shot")
    except DataError:
        table = open_table(path, shot_column)
    stored_shot_column = _find_shot_column(table, shot_column)
    keys = [name for name in table.column_names if name and name != stored_shot_column]
    content = TableContent[dict[str, str]]()
    for shot, _, cells, _ in _read_rows(table, path, shot_column, {}, keys):
        content.values[shot] = {
            normalize_category(key): normalize_category(cell)
            for key, cell in zip(keys, cells, strict=True)
            if cell is not None
        }
    return content


def _get_time_factors(
    table: Table, columns: Sequence[str], config: LabelConfig, key: str
) -> dict[str, float]:
    unit = config.unit if "unit" in config.model_fields_set else ""
    return {c: resolve_unit(table.get_unit(c), unit, column=c, key=key) for c in columns}


def _find_shot_column(table: Table, shot_column: str | None) -> str | None:
    column = shot_column if shot_column and shot_column in table else find_shot_column(table)
    return table.get_stored_name(column) if column else None


def _read_rows(
    table: Table,
    path: Path,
    shot_column: str | None,
    time_factors: dict[str, float],
    text_columns: Sequence[str],
) -> Iterator[_Row]:
    """Yield the rows, with times in seconds. Without a shot column, the file name has the shot."""
    shot_column = _find_shot_column(table, shot_column)
    named_shot = None if shot_column else parse_shot_number(path.name)
    rows: pl.DataFrame = table.read_rows(
        [], text_columns, label_columns=list(time_factors), shot_column=shot_column
    )
    for row in rows.iter_rows(named=True):
        if (shot := row[shot_column] if shot_column else named_shot) is None:
            raise DataError("a row has no shot number. Fill it in, or delete the row")
        times = [None if row[c] is None else row[c] * factor for c, factor in time_factors.items()]
        error = row[ROW_ERROR]
        if infinite_columns := [c for c in time_factors if abs(row[c] or 0) == float("inf")]:
            error = f"column {infinite_columns[0]} holds inf. Leave the cell empty"
        yield _Row(shot, times, [row[column] for column in text_columns], error)
