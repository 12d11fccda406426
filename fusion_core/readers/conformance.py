"""The conformance check that every `Reader` must pass."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from fusion_core.errors import DataError
from fusion_core.readers.base import Reader, validate_rows
from fusion_core.readers.limits import translate_parse_errors
from fusion_core.readers.signal_directory import list_files


def check_reader(
    reader_type: type[Reader],
    path: str | Path,
    expected: pl.DataFrame,
    *,
    time_column: str = "time",
    units: Mapping[str, str] | None = None,
) -> None:
    """Raise `AssertionError` unless the reader reads the file at `path` as the table `expected`.

    `expected` has `time_column` and the signals, with null or NaN for a missing sample. `units`
    are those that the file states. The reader must also give the same result twice and for each
    signal alone, leave the file unchanged, and not present an empty file as valid.
    """
    path = Path(path)
    reader = reader_type()
    suffixes = reader.suffixes
    is_valid = isinstance(suffixes, tuple) and all(s[:1] == "." and s.islower() for s in suffixes)
    _assert_condition(
        is_valid, f"suffixes={suffixes!r} must be a tuple of lower-case suffixes with dots"
    )
    _assert_condition(
        path.name.lower().endswith(suffixes), f"{path.name} has none of suffixes={suffixes}"
    )
    _assert_condition(isinstance(reader.version, int), f"version={reader.version!r} must be an int")
    original_content = _read_content(path)
    signals = [column for column in expected.columns if column != time_column]
    for selection in (signals, signals[::-1], *([signal] for signal in signals)):
        actual = _read_rows(reader, path, time_column, selection)
        _compare_rows(actual, expected.select(time_column, *selection))
    for named_table in reader.read_tables(path, time_column=time_column):
        _assert_condition(
            "no_such_column" not in named_table.table, "the table claims an absent column"
        )
        for column, unit in (units or {}).items():
            stated = named_table.table.get_unit(column)
            _assert_condition(
                stated == unit, f"the unit of {column} is {stated!r}, expected {unit!r}"
            )
    _assert_condition(_read_content(path) == original_content, f"reading modified {path.name}")
    _check_empty_file(reader, path, time_column, signals)


def _read_rows(reader: Reader, path: Path, time_column: str, signals: list[str]) -> pl.DataFrame:
    batches = [
        validate_rows(batch)
        for named_table in reader.read_tables(path, time_column=time_column)
        for batch in named_table.table.read_batches([time_column, *signals])
    ]
    return pl.concat(batches) if batches else pl.DataFrame()


def _compare_rows(actual: pl.DataFrame, expected: pl.DataFrame) -> None:
    """Rows with no signal are ignored: signals may be sampled at different times."""
    _assert_condition(actual.columns == expected.columns, f"read columns {actual.columns} instead")
    has_value = pl.any_horizontal(pl.col(expected.columns[1:]).is_not_null())
    np.testing.assert_allclose(
        actual.filter(has_value).to_numpy(),
        expected.cast(pl.Float64).fill_nan(None).filter(has_value).to_numpy(),
        rtol=1e-6,
        err_msg=f"columns {expected.columns} differ from the expected values",
    )


def _check_empty_file(reader: Reader, path: Path, time_column: str, signals: list[str]) -> None:
    with TemporaryDirectory() as directory:
        empty_path = Path(directory) / path.name
        if path.is_dir():
            empty_path.mkdir()
        else:
            empty_path.touch()
        try:
            with translate_parse_errors(empty_path):
                row_count = len(_read_rows(reader, empty_path, time_column, signals))
        except DataError:
            return
    _assert_condition(row_count == 0, f"an empty file gave {row_count} rows")


def _read_content(path: Path) -> list[bytes]:
    return [file.read_bytes() for file in (list_files(path) if path.is_dir() else [path])]


def _assert_condition(condition: bool, message: str) -> None:
    if not condition:
        raise AssertionError(message)
