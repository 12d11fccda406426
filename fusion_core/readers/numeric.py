"""Conversion of stored cells to numbers."""

import math
from collections.abc import Sequence

import polars as pl

from fusion_core.errors import DataError

# A row that ends before a required cell has this text in the cell.
TRUNCATED_CELL = "#TRUNCATED"
_MISSING_CELL = r"(?i)^(|na|n/a|<na>|[-+]?nan|nat|null|none|[-=\x{2013}\x{2014}]+)$"
_FAILED_LOOKUP_CELL = r"(?i)^#(n/a|nv|n/d|div/0!|num!|value!)$"
_THOUSANDS_NOTATION = r"^[-+]?[1-9]\d{0,2}(,\d{3})+$"
_MAX_EXACT_INTEGERS: dict[type, int] = {pl.Float16: 2**11, pl.Float32: 2**24}


def parse_numbers(
    column: pl.Series, *, has_decimal_comma: bool = False, is_label: bool = False
) -> tuple[pl.Series, pl.Series]:
    """Return `column` as floats, with null for missing, and the indices of invalid cells.

    A spreadsheet error such as `#N/A` is a missing sample in a signal. If `is_label`, it is
    invalid, because an empty label has a meaning.
    """
    if column.dtype == pl.Duration:
        column = column.dt.total_nanoseconds() / 1e9
    if column.dtype.is_temporal() or column.dtype.is_nested() or column.dtype == pl.Object:
        raise DataError(f"column {column.name} has type {column.dtype}. Save the column as numbers")
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        numbers = column if column.dtype == pl.Float32 else column.cast(pl.Float64)
        # One pass, without a mask. Opposite infinities also give NaN, which does no harm.
        has_nan = math.isnan(numbers.sum())
        return numbers.fill_nan(None) if has_nan else numbers, pl.Series(dtype=pl.UInt32)
    cells = column.cast(pl.String).str.strip_chars().str.replace_all("\N{MINUS SIGN}", "-")
    # A no-break space can only be a thousands separator.
    cells = cells.str.replace_all("[\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]", "")
    texts = cells.str.replace(",", ".", literal=True) if has_decimal_comma else cells
    numbers = texts.cast(pl.Float64, strict=False)
    if numbers.null_count() > texts.null_count():
        # Fortran writes double-precision exponents with D.
        numbers = texts.str.replace(r"(\d\.?)[dD]([-+]\d)", "${1}e$2").cast(
            pl.Float64, strict=False
        )
    # Concatenated files repeat the header.
    is_missing = cells.str.contains(_MISSING_CELL) | (cells == column.name)
    if not is_label:
        is_missing |= cells.str.contains(_FAILED_LOOKUP_CELL)
    return numbers.fill_nan(None), (numbers.is_null() & ~is_missing).arg_true()


def describe_invalid_cell(column: str, cell: str, row_number: int) -> str:
    """Return the error message for a cell that `parse_numbers` rejects."""
    if cell == TRUNCATED_CELL:
        return (
            f"data row {row_number} is truncated before the value of column {column}. Complete "
            "the row, and end it with a line break"
        )
    return (
        f"column {column} holds {cell[:40]!r} in data row {row_number}, which is not a number. "
        "Correct the cell"
    )


def detect_decimal_comma(columns: Sequence[pl.Series], *, is_conventional: bool) -> bool:
    """Return whether commas in text cells are decimal marks. Raise `DataError` if ambiguous.

    If `is_conventional`, as in a semicolon-separated file, `1,234` is not ambiguous.
    """
    texts = [column.str.strip_chars() for column in columns if column.dtype == pl.String]
    if not texts:
        return False
    cells = pl.concat(texts)
    comma_cells = cells.filter(cells.str.contains(r"^[-+]?[\d.]*,\d"))
    if comma_cells.is_empty():
        return False
    may_be_thousands = not is_conventional and comma_cells.str.contains(_THOUSANDS_NOTATION).all()
    if may_be_thousands or cells.str.contains(r"\d\.\d").any():
        raise DataError(
            f"the comma in {comma_cells[0]} may mark decimals or thousands. Save the numbers with "
            "one kind of decimal mark and no thousands separator"
        )
    return True


def parse_integers(column: pl.Series) -> pl.Series:
    """Round codes such as 2.99999999998 to Int64. Raise `DataError` for a real fraction."""
    rounded = column.cast(pl.Float64).round()
    invalid = column.filter(((column - rounded).abs() > 1e-3) | (rounded.abs() > 2**53))
    if len(invalid):
        raise DataError(f"column {column.name} holds {invalid[0]:g}, which is not a whole number")
    return rounded.cast(pl.Int64)


def parse_shot_column(column: pl.Series) -> pl.Series:
    """Return shot numbers as Int64. Raise `DataError` if their type or notation lost digits."""
    numbers = column.cast(pl.Int64, strict=False)
    if column.dtype.is_float() or numbers.null_count() > column.null_count():
        _validate_precision(column.unique(maintain_order=True))
        floats, invalid_indices = parse_numbers(column, has_decimal_comma=True)
        if len(invalid_indices):
            raise DataError(
                f"column {column.name} holds {column[invalid_indices[0]][:40]!r}, which is not a "
                "shot number. Correct or delete the row"
            )
        numbers = parse_integers(floats)
    if (numbers < 0).any():
        raise DataError(
            f"column {column.name} holds the negative shot number {numbers.min()!s}. If its type, "
            f"{column.dtype}, overflowed, save the column as 64-bit integers"
        )
    return numbers


def _validate_precision(values: pl.Series) -> None:
    if values.dtype == pl.String:
        parts = values.str.extract_groups(r"^\s*\d[.,](\d+)[eE]\+?(\d{1,3})\s*$").struct.unnest()
        is_rounded = parts["1"].str.len_chars() < parts["2"].cast(pl.Int64)
        inexact = values.filter(is_rounded | values.str.contains(r"\d,\d{3}\s*$"))
        cause = "whose notation is rounded or ambiguous"
    else:
        limit = _MAX_EXACT_INTEGERS.get(type(values.dtype), 2**53)
        inexact = values.filter(values.is_finite() & (values.abs() >= limit))
        cause = f"but its type, {values.dtype}, is exact only below {limit:,}"
    if len(inexact):
        raise DataError(
            f"column {values.name} holds the shot number {inexact[0]}, {cause}. Save the column "
            "as integers with all their digits"
        )
