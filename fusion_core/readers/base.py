"""The `Reader` interface, and the `Table` that a reader returns for any file format."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

import polars as pl

from fusion_core.errors import DataError
from fusion_core.readers.column_names import create_missing_column_error, match_column, split_unit
from fusion_core.readers.numeric import (
    describe_invalid_cell,
    detect_decimal_comma,
    parse_numbers,
    parse_shot_column,
)

ROW_ERROR = "__row_error__"


class ColumnRequest(NamedTuple):
    """The stored columns to read.

    A text format leaves `text_names` unparsed, and marks rows that end before `required_names`.
    """

    names: tuple[str, ...]
    text_names: Collection[str] = ()
    required_names: Collection[str] = ()


@dataclass(frozen=True)
class Table(ABC):
    """Named columns, and the `units` that the file states for them.

    Columns are matched in any letter case and spacing, with or without a unit in the name.
    """

    column_names: tuple[str, ...]
    units: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    expects_decimal_comma: bool = field(default=False, kw_only=True)

    @abstractmethod
    def read_raw_batches(self, request: ColumnRequest) -> Iterator[pl.DataFrame]:
        """Yield the columns `request.names` under their stored names, in at least one batch."""

    def __contains__(self, column: str) -> bool:
        return self.find_column(column) is not None

    def find_column(self, column: str) -> str | None:
        """Return the stored name of `column`, or None if the table has no such column."""
        return match_column(column, self.column_names)

    def get_stored_name(self, column: str) -> str:
        """Return the stored name of `column`. Raise `DataError` if there is none."""
        name = self.find_column(column)
        if name is None:
            raise create_missing_column_error(column, self.column_names)
        return name

    def get_unit(self, column: str) -> str:
        """Return the unit that the file states for `column`, or an empty string."""
        name = self.get_stored_name(column)
        return self.units.get(name) or split_unit(name)[1]

    def get_time_unit(self, time_column: str, signal_columns: Sequence[str]) -> str:
        """Return the stated unit of `time_column` when it is read with `signal_columns`."""
        return self.get_unit(time_column)

    def read_columns(
        self, numeric_columns: Sequence[str], text_columns: Sequence[str] = ()
    ) -> pl.DataFrame:
        """Return the result of `read_rows`. Raise `DataError` for the first invalid row."""
        return validate_rows(self.read_rows(numeric_columns, text_columns))

    def read_rows(
        self,
        numeric_columns: Sequence[str],
        text_columns: Sequence[str] = (),
        *,
        label_columns: Sequence[str] = (),
        shot_column: str | None = None,
    ) -> pl.DataFrame:
        """Return all rows, with a `ROW_ERROR` column. A truncated label cell is an error too."""
        batches = self.read_batches(
            numeric_columns,
            text_columns,
            label_columns=label_columns,
            shot_column=shot_column,
            required_columns=label_columns,
        )
        no_errors = pl.DataFrame(schema={ROW_ERROR: pl.String})
        return pl.concat([*batches, no_errors], how="diagonal_relaxed")

    def read_batches(
        self,
        numeric_columns: Sequence[str],
        text_columns: Sequence[str] = (),
        *,
        label_columns: Sequence[str] = (),
        shot_column: str | None = None,
        required_columns: Sequence[str] = (),
    ) -> Iterator[pl.DataFrame]:
        """Yield the columns under the requested names, with null for missing and no empty rows.

        `label_columns` are numeric columns in which a spreadsheet error is invalid, not missing.
        A batch with invalid cells has a `ROW_ERROR` column that holds each row's error message.
        """
        shot_columns = [shot_column] if shot_column else []
        numeric_columns = [c for c in (*numeric_columns, *label_columns) if c != shot_column]
        names = {
            column: self.get_stored_name(column)
            for column in (*shot_columns, *numeric_columns, *text_columns)
        }
        numeric_names = {column: names[column] for column in numeric_columns}
        request = ColumnRequest(
            tuple(dict.fromkeys(names.values())),
            set(names.values()) - set(numeric_names.values()),
            {names[column] for column in required_columns},
        )
        row_offset = 0
        for raw in self.read_raw_batches(request):
            columns = self._parse_numeric_columns(raw, numeric_names, label_columns, row_offset)
            for column in (column for column in names if column not in numeric_names):
                parse = parse_shot_column if column == shot_column else _strip_text
                columns[column] = parse(raw[names[column]])
            row_offset += len(raw)
            rows = pl.DataFrame({c: columns[c] for c in (*names, ROW_ERROR) if c in columns})
            if all(column.has_nulls() for column in rows):
                rows = rows.filter(pl.any_horizontal(pl.all().is_not_null()))
            yield rows

    def _parse_numeric_columns(
        self,
        raw: pl.DataFrame,
        names: Mapping[str, str],
        label_columns: Sequence[str],
        row_offset: int,
    ) -> dict[str, pl.Series]:
        has_decimal_comma = detect_decimal_comma(
            [raw[name] for name in names.values()], is_conventional=self.expects_decimal_comma
        )
        columns: dict[str, pl.Series] = {}
        for column, name in names.items():
            columns[column], invalid_indices = parse_numbers(
                raw[name], has_decimal_comma=has_decimal_comma, is_label=column in label_columns
            )
            if len(invalid_indices):
                cells = zip(invalid_indices, raw[name].gather(invalid_indices), strict=True)
                messages = [describe_invalid_cell(name, c, row_offset + i + 1) for i, c in cells]
                no_errors = pl.repeat(None, len(raw), dtype=pl.String, eager=True)
                errors = columns.get(ROW_ERROR, no_errors)
                columns[ROW_ERROR] = errors.scatter(invalid_indices, messages)
        return columns


@dataclass(frozen=True)
class FrameTable(Table):
    """A table over a DataFrame in memory: the simplest result of a plugin reader."""

    frame: pl.DataFrame

    @classmethod
    def from_frame(cls, frame: pl.DataFrame, units: Mapping[str, str] | None = None) -> FrameTable:
        """Wrap `frame`. `units` maps column names to the units that the file states."""
        return cls(tuple(frame.columns), frame, units=units or {})

    def read_raw_batches(self, request: ColumnRequest) -> Iterator[pl.DataFrame]:
        yield pl.DataFrame([self.frame.get_column(name) for name in request.names])


class NamedTable(NamedTuple):
    """A table, and the shot number that its file or group name gives.

    `revision` is the checksum of an archive member. `name_error` says why the name gives no number.
    """

    table: Table
    shot_number: int | None = None
    revision: str = ""
    name_error: str = ""


class Reader(Protocol):
    """Opens the files whose names end in one of `suffixes`."""

    @property
    def suffixes(self) -> tuple[str, ...]:
        """Lower-case suffixes, each with its leading dot."""

    @property
    def version(self) -> int:
        """Increment this when a file would give other values, so that it is converted again."""

    def read_tables(self, path: Path, *, time_column: str | None) -> Iterator[NamedTable]:
        """Yield the tables in `path`. Each stays readable until the next is requested.

        `time_column` is None if it is unknown. Without a `shot_number`, the file name gives it.
        """


def validate_rows(rows: pl.DataFrame) -> pl.DataFrame:
    """Return `rows` without `ROW_ERROR`. Raise `DataError` if that column holds a message."""
    if ROW_ERROR not in rows.columns:
        return rows
    if len(errors := rows[ROW_ERROR].drop_nulls()):
        raise DataError(errors[0])
    return rows.drop(ROW_ERROR)


def _strip_text(column: pl.Series) -> pl.Series:
    if column.dtype.is_float():
        column = column.fill_nan(None)
    return column.cast(pl.String).str.strip_chars().replace("", None)
