"""Detection of the header, separator and units row of delimited text."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from fusion_core.errors import DataError
from fusion_core.physics.units import find_unit, is_unit_placeholder
from fusion_core.readers.column_names import (
    create_missing_column_error,
    normalize_column_name,
    normalize_quantity_name,
)

NUMBER = re.compile(r"[-+\N{MINUS SIGN}]?[\d.,]*\d[.,]?([eEdD][-+]?\d+)?")
COMMENT_PREFIXES = "#%"
_SEPARATORS = ";\t|, "
_POSITIONAL_NAME = re.compile(r"column_\d+")
_NON_FINITE = re.compile(r"[-+]?(nan|inf)", re.IGNORECASE)


class Header(NamedTuple):
    """`units` is empty or has an entry for each name. Rows start after `line_count` lines."""

    names: tuple[str, ...]
    separator: str
    line_count: int
    units: tuple[str, ...] = ()


def find_header(lines: Sequence[str], key_column: str | None) -> Header:
    """Find the line that names `key_column` or, without one, the line above the first numbers.

    Without a header line, the columns are named `column_1`, `column_2` and so on.
    """
    if key_column is None or _POSITIONAL_NAME.fullmatch(key_column):
        header = _find_header_above_numbers(lines)
    else:
        header = _find_header_with_key(lines, key_column)
    if header is None:
        tokens = [w for line in lines[:5] for w in re.findall(r"[^\W\d][^,;\t|\"]*", line)[:50]]
        if key_column is None:
            raise DataError("the file has no rows of numbers. Save it as a table")
        raise create_missing_column_error(key_column, [token[:40] for token in tokens])
    return header


def find_pair_header(lines: Sequence[str]) -> Header:
    """Find the first row of a time and a value, and the units that the line above it states."""
    for index, line in enumerate(lines):
        for separator in _SEPARATORS:
            cells = split_line(line, separator)
            if len(cells) > 1 and not any(cells[2:]) and _is_first_pair(*cells[:2]):
                header = _find_names(lines, index, separator, 2) or Header((), separator, index)
                return header._replace(line_count=index)
    raise DataError("the file has no rows of two numbers, a time and a value")


def split_line(line: str, separator: str) -> tuple[str, ...]:
    """Split `line` into stripped cells. A space separator stands for any run of whitespace."""
    if separator == " ":
        line = " ".join(line.split())
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return tuple(cell.strip() for cell in cells)


def _split_names(line: str, separator: str) -> tuple[str, ...]:
    line = line.lstrip(COMMENT_PREFIXES)
    if separator == " ":
        # In `time [s] ip [kA]`, each unit belongs to the name before it.
        line = re.sub(r"(?<=[^\s\])])\s+(?=[\[(])", "", line)
    return split_line(line, separator)


def _find_header_with_key(lines: Sequence[str], key_column: str) -> Header | None:
    key = normalize_column_name(key_column)
    first_word = re.split(r"[\W_]", key)[0]
    candidates = []
    for index, line in enumerate(lines):
        if first_word not in line.casefold():
            continue
        for separator in _SEPARATORS:
            names = _split_names(line, separator)
            if not any(_is_key(name, key) for name in names):
                continue
            header = _attach_units(lines, Header(names, separator, index + 1))
            row = split_line(next(_list_rows(lines[header.line_count :]), ""), separator)
            has_numbers = len(names) > 1 and any(map(NUMBER.fullmatch, row))
            # A title or comment may contain the key too, but its width differs from the rows'.
            is_same_width = _count_cells(row) <= len(names) and _count_cells(names) <= len(row)
            if has_numbers and is_same_width and line[0] not in COMMENT_PREFIXES:
                return header
            rank = (has_numbers, len(names) > 1, is_same_width, index * has_numbers)
            candidates.append((rank, header))
    return max(candidates, key=lambda candidate: candidate[0])[1] if candidates else None


def _is_key(name: str, key: str) -> bool:
    normalized = normalize_column_name(name)
    return normalized == key or (
        normalized.startswith(key) and normalize_quantity_name(name) == key
    )


def _find_header_above_numbers(lines: Sequence[str]) -> Header | None:
    positional = None
    for index, line in enumerate(lines):
        for separator in _SEPARATORS if line[:1] not in COMMENT_PREFIXES else ():
            cells = split_line(line, separator)
            number_count = sum(bool(NUMBER.fullmatch(cell)) for cell in cells)
            if len(cells) < 2 or not number_count or _is_units_row(cells):
                continue
            if header := _find_names(lines, index, separator, len(cells)):
                return header
            if all(NUMBER.fullmatch(c) or _NON_FINITE.fullmatch(c) or not c for c in cells):
                names = tuple(f"column_{number + 1}" for number in range(len(cells)))
                if positional and positional.names == names:
                    return positional
                positional = Header(names, separator, index)
                break
    return positional


def _find_names(lines: Sequence[str], row_index: int, separator: str, width: int) -> Header | None:
    """Return the header that ends just above line `row_index`, if it has `width` names."""
    indices = (i for i in reversed(range(row_index)) if lines[i].strip(_SEPARATORS + "-=#%"))
    headers = []
    for index in islice(indices, 2):
        names = _split_names(lines[index], separator)
        text_count = sum(bool(name) and not NUMBER.fullmatch(name) for name in names)
        has_numbers = any(NUMBER.fullmatch(name) and not name.isdecimal() for name in names)
        has_names = text_count > 1 or (text_count and not all(names)) or _is_units_row(names)
        if _count_cells(names) <= width <= len(names) and has_names and not has_numbers:
            headers.append(_attach_units(lines, Header(names, separator, index + 1)))
    with_units = (header for header in headers if header.units and _count_cells(header.names) > 1)
    return next(with_units, headers[0] if headers else None)


def _attach_units(lines: Sequence[str], header: Header) -> Header:
    """Add the units row below `header`, if there is one."""
    indices = (i for i in range(header.line_count, len(lines)) if lines[i].strip())
    index = next(indices, None)
    if index is None:
        return header
    line = re.sub(r"(?i)^\s*units?\s*[:=]", "", lines[index].lstrip(COMMENT_PREFIXES))
    cells = split_line(line, header.separator)
    is_aligned = len(cells) == len(header.names) or header.separator != " "
    if not (is_aligned and 1 < len(cells) <= len(header.names) + 1 and _is_units_row(cells)):
        return header
    units = (*map(_strip_brackets, cells), *[""] * len(header.names))[: len(header.names)]
    return header._replace(line_count=index + 1, units=units)


def _is_units_row(cells: Sequence[str]) -> bool:
    """Return whether `cells` hold no value, and a time unit or at least half units."""
    if any(NUMBER.fullmatch(cell) and cell not in ("1", "1e19", "1e20") for cell in cells):
        return False
    texts = [_strip_brackets(cell) for cell in cells if cell and not NUMBER.fullmatch(cell)]
    units = [unit for text in texts if not is_unit_placeholder(text) and (unit := find_unit(text))]
    if any(unit.si_name == "s" for unit in units):
        return True
    unit_count = len(units) + sum(map(is_unit_placeholder, texts))
    return bool(texts) and "1" not in cells and 2 * unit_count >= len(texts)


def _strip_brackets(cell: str) -> str:
    return cell[1:-1].strip() if cell[:1] + cell[-1:] in ("[]", "()") else cell


def _count_cells(cells: Sequence[str]) -> int:
    """Count `cells` without the empty ones at the end."""
    return max((index + 1 for index, cell in enumerate(cells) if cell), default=0)


def _list_rows(lines: Sequence[str]) -> Iterator[str]:
    is_row = re.compile(rf"[^{COMMENT_PREFIXES}]").match
    return (line for line in lines if line.strip(_SEPARATORS + "-=") and is_row(line))


def _is_first_pair(time: str, value: str) -> bool:
    """A corrupt first time must be reported as an invalid cell, not skipped as a title."""
    return bool(NUMBER.fullmatch(time) or (time[:1].isdigit() and NUMBER.fullmatch(value)))
