"""Reading of a sample of the shots at a location, with no settings."""

import glob
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import PurePosixPath

import numpy as np
import polars as pl

from fusion_core.config.device import TableSchema
from fusion_core.errors import DataError
from fusion_core.inspection.source_layout import (
    SourceLayout,
    detect_source_layout,
    find_name_number,
)
from fusion_core.progress import track_progress
from fusion_core.readers.array_table import ArrayTable
from fusion_core.readers.base import ROW_ERROR, NamedTable, Table
from fusion_core.readers.column_plan import get_shot_column
from fusion_core.readers.grouping import group_rows_by_shot
from fusion_core.readers.registry import read_tables
from fusion_core.readers.shot_parser import list_shot_numbers
from fusion_core.readers.time_axes import is_time_axis_name
from fusion_core.sources.file_client import FileClient

SAMPLED_SHOT_COUNT = 12
_MAX_SAMPLED_VALUE_COUNT = 8_000_000
_MAX_COLUMN_COUNT = 500
_EMPTY_SCHEMA = TableSchema(signals={})


@dataclass
class DatasetSample:
    """`shots` holds the sampled shots' rows, in time order and in the files' own units."""

    layout: SourceLayout
    time_column: str = ""
    shot_column: str | None = None
    shots: list[pl.DataFrame] = field(default_factory=list)
    units: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    shot_numbers: dict[str, set[int]] = field(default_factory=dict)
    column_names: dict[str, set[str]] = field(default_factory=dict)
    text_columns: set[str] = field(default_factory=set)
    errors: dict[str, str] = field(default_factory=dict)

    def get_unit(self, column: str) -> str:
        """Return the unit that the files state for `column`, if they agree on one."""
        units = self.units[column] - {""}
        return units.pop() if len(units) == 1 else ""

    def list_columns(self) -> list[str]:
        """Return the columns other than time and shot, in order of appearance."""
        names = dict.fromkeys(name for shot in self.shots for name in shot.columns)
        return [name for name in names if name not in (self.time_column, self.shot_column)]


def sample_dataset(path: str, client: FileClient) -> DatasetSample:
    """Read up to `SAMPLED_SHOT_COUNT` shots. Raise `DataError` if none can be read."""
    layout = detect_source_layout(path, client)
    sample = _read_sample(layout, client)
    if not sample.shots:
        causes = [f" {name}: {error}." for name, error in sample.errors.items()]
        cause = next(iter(causes), " No file there has the suffix of a supported format.")
        raise DataError(f"no shot can be read at {path}.{cause}")
    if layout.kind == "files" and (narrowed := _narrow_to_main_group(sample)):
        sample = _read_sample(narrowed, client)
        sample.errors[f"files outside {narrowed.path}"] = "they repeat shots or hold other signals"
    return sample


def _read_sample(layout: SourceLayout, client: FileClient) -> DatasetSample:
    sample = DatasetSample(layout)
    groups = _group_locations(layout.locations)
    ordered = [location for group in groups for location in group]
    indices = np.linspace(0, len(ordered) - 1, min(len(ordered), SAMPLED_SHOT_COUNT)).astype(int)
    selected = [*(ordered[index] for index in indices), *(group[0] for group in groups[:5])]
    for location in track_progress(dict.fromkeys(selected), "sampling files"):
        try:
            path = client.get_local_path(location)
            for named_table in read_tables(path, sample.time_column or None, location=location):
                _add_table(sample, named_table, location)
        except DataError as error:
            sample.errors[PurePosixPath(location).name] = str(error)
    return sample


def _group_locations(locations: Sequence[str]) -> list[list[str]]:
    """Group by directory and suffix. Groups with more files named after shots come first."""
    groups = defaultdict(list)
    for location in locations:
        groups[location.rpartition("/")[0], PurePosixPath(location).suffix].append(location)

    def rank_group(group: list[str]) -> tuple[int, int]:
        return sum(find_name_number(PurePosixPath(n).name) is not None for n in group), len(group)

    return sorted(groups.values(), key=rank_group, reverse=True)


def _narrow_to_main_group(sample: DatasetSample) -> SourceLayout | None:
    """Keep only the main group of files if others repeat its shots or share no signal."""
    group = _group_locations(sample.layout.locations)[0]
    inside = sample.shot_numbers.keys() & group
    shot_numbers = set().union(*(sample.shot_numbers[location] for location in inside))
    names = set().union(*(sample.column_names.get(location, ()) for location in inside))
    outside = {n: shots for n, shots in sample.shot_numbers.items() if n not in inside}
    has_conflict = any(
        shots & shot_numbers or not sample.column_names.get(location, names) & names
        for location, shots in outside.items()
    )
    if not has_conflict or len(shot_numbers.union(*outside.values())) > 2 * len(shot_numbers):
        return None
    directory = glob.escape(group[0].rpartition("/")[0])
    pattern = f"{directory}/*{PurePosixPath(group[0]).suffix}" if len(group) > 1 else group[0]
    return replace(sample.layout, path=pattern, locations=group)


def _add_table(sample: DatasetSample, named_table: NamedTable, location: str) -> None:
    table = named_table.table
    shot_column = get_shot_column(named_table, _EMPTY_SCHEMA)
    time_column = sample.time_column or _find_time_column(table, shot_column)
    if isinstance(table, ArrayTable):
        table = replace(table, time_column=time_column)
    shot_numbers = sample.shot_numbers.setdefault(location, set())
    try:
        shot_numbers.update(list_shot_numbers(named_table, _EMPTY_SCHEMA))
    except DataError as error:
        if shot_column:
            raise
        sample.errors[PurePosixPath(location).name] = str(error)
    if len(sample.shots) >= SAMPLED_SHOT_COUNT and location in sample.column_names:
        return
    rows = _read_first_rows(sample, table, time_column, shot_column)
    sample.time_column = time_column
    sample.shot_column = sample.shot_column or shot_column
    names = [name for name in rows.columns if name not in (time_column, shot_column)]
    sample.column_names[location] = set(names)
    sample.units[time_column].add(table.get_time_unit(time_column, names))
    for name in names:
        sample.units[name].add(table.get_unit(name))
    groups = group_rows_by_shot(iter([rows]), shot_column, None) if shot_column else [(0, rows)]
    for _, shot_rows in islice(groups, SAMPLED_SHOT_COUNT):
        shot_rows = shot_rows.filter(shot_rows[time_column].is_finite()).sort(time_column)
        if len(shot_rows) > 1:
            sample.shots.append(shot_rows.drop(shot_column or []))


def _read_first_rows(
    sample: DatasetSample, table: Table, time_column: str, shot_column: str | None
) -> pl.DataFrame:
    """Read all columns as numbers. If that fails, find those that are text or unreadable."""
    names = _list_candidate_columns(table, time_column, shot_column)

    def read_rows(names: Sequence[str]) -> pl.DataFrame:
        texts = [name for name in names if name in sample.text_columns]
        numbers = [name for name in names if name not in texts]
        batches = table.read_batches([time_column, *numbers], texts, shot_column=shot_column)
        return pl.concat(_take_batches(batches), how="diagonal_relaxed")

    with suppress(DataError):
        if ROW_ERROR not in (rows := read_rows(names)):
            return rows
    errors = {}
    for name in names:
        try:
            batch = next(table.read_batches([time_column, name]))
            if ROW_ERROR in batch and batch[ROW_ERROR].count() > batch[name].count():
                sample.text_columns.add(name)
        except DataError as error:
            errors[name] = str(error)
    if errors and len(errors) == len(names):
        raise DataError(errors[names[0]])
    sample.errors |= errors
    return read_rows([name for name in names if name not in errors]).drop(ROW_ERROR, strict=False)


def _list_candidate_columns(table: Table, time_column: str, shot_column: str | None) -> list[str]:
    reserved = (table.get_stored_name(time_column), time_column, shot_column, "")
    names = [name for name in dict.fromkeys(table.column_names) if name not in reserved]
    names = [name for name in names if not is_time_axis_name(name)]
    if isinstance(table, ArrayTable):
        # A scalar is no signal, but it may be a label.
        names = [n for n in names if table.nodes[n].size > 1 or re.search("disrupt|quench", n)]
        # The name of a single enclosing group may differ between files.
        directory = posixpath.dirname(posixpath.commonprefix(table.column_names))
        names = [name.removeprefix(f"{directory}/") for name in names]
    return names[:_MAX_COLUMN_COUNT]


def _take_batches(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    value_count = 0
    for batch in batches:
        yield batch
        value_count += batch.height * batch.width
        if value_count >= _MAX_SAMPLED_VALUE_COUNT // 2:
            return


def _find_time_column(table: Table, shot_column: str | None) -> str:
    """Use the name, or else the first column that keeps rising and is not a row counter."""
    if name := next(filter(is_time_axis_name, table.column_names), None):
        return PurePosixPath(name).name if isinstance(table, ArrayTable) else name
    if isinstance(table, ArrayTable):
        with suppress(DataError):
            if table.get_time_unit(table.time_column, table.column_names[:1]):
                return table.time_column
    for name in (name for name in table.column_names if name and name != shot_column):
        with suppress(DataError):
            candidate = replace(table, time_column=name) if isinstance(table, ArrayTable) else table
            columns = [name, *table.column_names[:2]] if candidate is not table else [name]
            steps = np.diff(next(candidate.read_batches(columns))[name].to_numpy())
            if len(steps) and (steps > 0).mean() > 0.9 and not (steps == 1).all():
                return name
    raise DataError("no column is named time or keeps rising. Name the time column time")
