"""Excel workbooks. Each worksheet is read as delimited text, so that both follow the same rules."""

import csv
import datetime
import io
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from fusion_core.errors import DataError
from fusion_core.plugins import import_optional_dependency
from fusion_core.readers.base import NamedTable
from fusion_core.readers.delimited import MAX_HEADER_LINE_COUNT, DelimitedTable
from fusion_core.readers.header import find_header
from fusion_core.readers.limits import guard_file_read, validate_expansion
from fusion_core.readers.shot_numbers import find_group_shot_number

MAX_CELL_COUNT = 20_000_000


class ExcelReader:
    """Reads each worksheet that has the key column.

    It uses openpyxl, because polars' engine reads error cells such as `#N/A` as empty.
    """

    suffixes = (".xlsx", ".xlsm")
    version = 1

    def read_tables(self, path: Path, *, time_column: str | None) -> Iterator[NamedTable]:
        tables = {}
        errors = []
        with guard_file_read(path):
            for title, text in _read_worksheets(path).items():
                try:
                    header = find_header(text.split("\n")[:MAX_HEADER_LINE_COUNT], time_column)
                except DataError as error:
                    errors.append(error)
                    continue
                read_chunks = partial(iter, [text.encode()])
                tables[title] = DelimitedTable.from_header(header, path, read_chunks)
        if not tables:
            raise errors[0] if errors else DataError("the workbook has no worksheets")
        shot_numbers = {title: find_group_shot_number(title, path.name) for title in tables}
        unnumbered = [title for title in tables if shot_numbers[title] is None]
        if len(unnumbered) > 1 and time_column:
            raise DataError(
                f"worksheets {unnumbered[0]} and {unnumbered[1]} both have column {time_column}. "
                "Keep one, or name each worksheet after its shot"
            )
        yield from (NamedTable(table, shot_numbers[title]) for title, table in tables.items())


def _read_worksheets(path: Path) -> dict[str, str]:
    openpyxl = import_optional_dependency("openpyxl", "excel")
    with zipfile.ZipFile(path) as archive:
        uncompressed_bytes = sum(member.file_size for member in archive.infolist())
    validate_expansion(uncompressed_bytes // 8, path.stat().st_size)
    # openpyxl warns about the styles and extensions that it would drop when saving.
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as results,
        closing(openpyxl.load_workbook(path, read_only=True)) as formulas,
    ):
        return {
            sheet.title: _format_worksheet(sheet, formulas[sheet.title])
            for sheet in results.worksheets
        }


def _format_worksheet(results: Any, formulas: Any) -> str:
    results.reset_dimensions()
    formulas.reset_dimensions()
    rows = []
    width = 0
    for result_row, formula_row in zip(results.rows, formulas.rows, strict=True):
        rows.append(list(map(_format_cell, result_row, formula_row, strict=True)))
        width = max(width, len(result_row))
        if width * len(rows) > MAX_CELL_COUNT:
            raise DataError(
                f"worksheet {results.title} exceeds the limit of {MAX_CELL_COUNT:,} cells. Save "
                "it as CSV"
            )
    output = io.StringIO()
    writer = csv.writer(output, delimiter="\t", lineterminator="\n")
    writer.writerows(row + [""] * (width - len(row)) for row in rows)
    return output.getvalue()


def _format_cell(result: Any, formula: Any) -> str:
    value = result.value
    if value is None:
        is_uncalculated = formula.data_type == "f" and result.data_type == "n"
        return "#UNCALCULATED!" if is_uncalculated else ""
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return " ".join(str(value).split())
