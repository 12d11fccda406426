"""Delimited text: CSV, TSV, and whitespace-separated columns."""

import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, Self

import polars as pl

from fusion_core.errors import DataError
from fusion_core.physics.units import is_unit_placeholder
from fusion_core.readers.base import ColumnRequest, NamedTable, Table
from fusion_core.readers.column_names import split_unit
from fusion_core.readers.header import NUMBER, Header, find_header, find_pair_header, split_line
from fusion_core.readers.limits import guard_file_read, translate_parse_errors
from fusion_core.readers.numeric import TRUNCATED_CELL

MAX_HEADER_BYTES = 1 << 18
MAX_HEADER_LINE_COUNT = 2000
# Smaller blocks pay for more calls of polars, and larger ones for more page faults.
BLOCK_BYTES = 1 << 23


@dataclass(frozen=True)
class DelimitedTable(Table):
    """`read_chunks` yields the text as UTF-8, in chunks that end at line ends."""

    header: Header
    path: Path
    read_chunks: Callable[[], Iterator[bytes]]

    @classmethod
    def from_header(
        cls, header: Header, path: Path, read_chunks: Callable[[], Iterator[bytes]]
    ) -> Self:
        stated = zip(header.names, header.units, strict=False)
        units = {name: unit for name, unit in stated if not is_unit_placeholder(unit)}
        is_semicolon = header.separator == ";"
        return cls(
            header.names, header, path, read_chunks, units=units, expects_decimal_comma=is_semicolon
        )

    def read_raw_batches(self, request: ColumnRequest) -> Iterator[pl.DataFrame]:
        indices = {
            name: [index for index, other in enumerate(self.column_names) if other == name]
            for name in request.names
        }
        selected = sorted(chain(*indices.values()))
        numeric = {i for name in indices if name not in request.text_names for i in indices[name]}
        required = [indices[name][0] for name in request.required_names]
        row_offset = 0
        with translate_parse_errors(self.path):
            for block in self._read_blocks():
                block = self._mark_truncation(block, required)
                try:
                    rows = self._parse_block(block, selected, numeric)
                except pl.exceptions.ComputeError:
                    rows = self._parse_block(block, selected, ())
                _validate_row_widths(rows[:, -1], row_offset)
                row_offset += len(rows)
                yield pl.DataFrame(
                    {
                        name: _merge_duplicates(name, [rows[str(i)] for i in indices[name]])
                        for name in indices
                    }
                )

    def _parse_block(
        self, block: bytes, selected: Sequence[int], numeric: Collection[int]
    ) -> pl.DataFrame:
        # One column more than the header has receives the cells of rows that are too long.
        width = len(self.column_names) + 1
        schema = {str(i): pl.Float64 if i in numeric else pl.String for i in range(width)}
        return pl.read_csv(
            block,
            has_header=False,
            separator=self.header.separator,
            schema=schema,
            columns=[*selected, width - 1],
            # Scanning for comments halves the speed.
            comment_prefix="#" if b"#" in block else None,
            truncate_ragged_lines=True,
            missing_columns="insert",
            extra_columns="ignore",
            raise_if_empty=False,
            encoding="utf8-lossy",
        )

    def _read_blocks(self) -> Iterator[bytes]:
        """Yield the data rows in blocks of whole lines, with normalized line ends and spacing."""
        skip_count = self.header.line_count
        for block in self.read_chunks():
            if b"\r" in block:
                block = block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            if skip_count:
                *skipped_lines, block = block.split(b"\n", skip_count)
                skip_count -= len(skipped_lines)
                block = b"" if skip_count else block
            if self.header.separator == " ":
                block = re.sub(rb"[ \t]{2,}|\t", b" ", block).strip(b" ")
                block = block.replace(b"\n ", b"\n").replace(b" \n", b"\n")
            if b"#" in block:
                # A spreadsheet error in the first column is a cell, not a comment.
                block = re.sub(rb"(?m)^(#N/A|#[A-Z/0]+[!?])", rb'"\1"', block)
            yield block

    def _mark_truncation(self, block: bytes, required: Sequence[int]) -> bytes:
        """Put `TRUNCATED_CELL` in the `required` cells that a row does not reach."""
        separator = self.header.separator
        last_line = block[block.rfind(b"\n") + 1 :].decode(errors="replace")
        if not required:
            cell_count = len(split_line(last_line, separator))
            if NUMBER.match(last_line) and cell_count < len(self.column_names):
                raise DataError("the last row is truncated. Write the file again")
            return block
        lines = (line for line in io.StringIO(block.decode(errors="replace")) if line[0] != "#")
        rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        if last_line.endswith(separator) and last_line[0] != "#":
            rows[-1].pop()
        for row in rows:
            if any(cell.strip() for cell in row):
                absent = range(len(row), max(required) + 1)
                row.extend(TRUNCATED_CELL if index in required else "" for index in absent)
        output = io.StringIO()
        csv.writer(output, delimiter=separator, lineterminator="\n", quoting=1).writerows(rows)
        return output.getvalue().encode()


class PipedTable(DelimitedTable):
    """A table that is read as it arrives, and only once."""

    @classmethod
    def from_pipe(cls, pipe: Any, key_column: str) -> Self:
        """Block until the header and one data row have arrived on the binary stream `pipe`."""
        lines: list[bytes] = []
        while len(lines) < MAX_HEADER_LINE_COUNT and (line := pipe.readline(MAX_HEADER_BYTES)):
            lines.append(line)
            if len(lines) > 1 and re.match(rb'[-+.,;|\s"]*\d', line):
                break

        def read_chunks() -> Iterator[bytes]:
            yield b"".join(lines)
            while chunk := pipe.read1(BLOCK_BYTES):
                yield chunk if chunk.endswith(b"\n") else chunk + pipe.readline(MAX_HEADER_BYTES)

        path = Path("stdin")
        with translate_parse_errors(path):
            text = b"".join(lines).decode("utf-8-sig", "replace")
            header = find_header(re.split(r"\r\n?|\n", text), key_column)
        return cls.from_header(header, path, read_chunks)


class DelimitedReader:
    """Reads text tables with any common separator, line ending and byte-order mark."""

    suffixes = (".csv", ".tsv", ".txt", ".dat")
    version = 1

    def read_tables(self, path: Path, *, time_column: str | None) -> Iterator[NamedTable]:
        with guard_file_read(path):
            header = find_header(_read_leading_lines(path), time_column)
        yield NamedTable(DelimitedTable.from_header(header, path, partial(_read_chunks, path)))


def open_pair_table(path: Path) -> DelimitedTable:
    """Open a two-column file as the columns `time` and `value`."""
    with guard_file_read(path):
        header = find_pair_header(_read_leading_lines(path))
    units = header.units or tuple(split_unit(name)[1] for name in header.names)
    header = header._replace(names=("time", "value"), units=units)
    return DelimitedTable.from_header(header, path, partial(_read_chunks, path))


def _get_encoding(path: Path) -> str:
    with path.open("rb") as file:
        return json.detect_encoding(file.read(4))


def _read_leading_lines(path: Path) -> list[str]:
    with path.open(encoding=_get_encoding(path), errors="replace") as file:
        text = file.read(MAX_HEADER_BYTES)
    if "\0" in text:
        raise DataError("the file is binary, not text. Give it the suffix of its format")
    return text.split("\n", MAX_HEADER_LINE_COUNT)[:MAX_HEADER_LINE_COUNT]


def _read_chunks(path: Path) -> Iterator[bytes]:
    encoding = _get_encoding(path)
    if encoding == "utf-8":
        with path.open("rb") as file:
            while chunk := file.read(BLOCK_BYTES) + file.readline():
                yield chunk
        return
    with path.open(encoding=encoding, errors="replace") as text_file:
        while text := text_file.read(BLOCK_BYTES) + text_file.readline():
            yield text.encode()


def _validate_row_widths(surplus_cells: pl.Series, row_offset: int) -> None:
    if surplus_cells.null_count() == len(surplus_cells):
        return
    if len(indices := (surplus_cells.str.strip_chars() != "").arg_true()):
        raise DataError(
            f"data row {row_offset + indices[0] + 1} has more cells than the header. Check the "
            "separators of that row"
        )


def _merge_duplicates(name: str, columns: Sequence[pl.Series]) -> pl.Series:
    """Return the one content of columns that share a name, ignoring empty ones."""
    filled = [column for column in columns if column.null_count() < len(column)] or columns
    if not all(column.equals(filled[0]) for column in filled[1:]):
        raise DataError(
            f"{len(columns)} columns are named {name}, and their values differ. Rename all but one"
        )
    return filled[0]
