"""Selection of a reader by file name, and the entry points for opening any file."""

import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath, PurePosixPath
from urllib.parse import unquote

import polars as pl

from fusion_core.errors import DataError, FusionError
from fusion_core.plugins import Registry
from fusion_core.readers import compression
from fusion_core.readers.base import ColumnRequest, FrameTable, NamedTable, Reader, Table
from fusion_core.readers.delimited import DelimitedReader, DelimitedTable
from fusion_core.readers.excel import ExcelReader
from fusion_core.readers.hdf5 import Hdf5Reader
from fusion_core.readers.imas_entry import MASTER_FILE_NAME, read_imas_tables
from fusion_core.readers.limits import translate_parse_errors
from fusion_core.readers.matlab import MatlabReader
from fusion_core.readers.netcdf import NetcdfReader
from fusion_core.readers.parquet import ParquetReader
from fusion_core.readers.shot_numbers import parse_partitions, parse_path_shot_number
from fusion_core.readers.signal_directory import open_signal_directory
from fusion_core.readers.zarr_store import ZarrReader

BUILT_IN_READERS: dict[str, type[Reader]] = {
    "delimited": DelimitedReader,
    "parquet": ParquetReader,
    "excel": ExcelReader,
    "hdf5": Hdf5Reader,
    "netcdf": NetcdfReader,
    "matlab": MatlabReader,
    "zarr": ZarrReader,
}
READERS = Registry[type[Reader]]("readers", BUILT_IN_READERS)


def list_suffixes() -> tuple[str, ...]:
    """Return the lower-case suffixes of all readable files, including compressed ones."""
    suffixes = tuple(_map_suffixes())
    compressed = (suffix + outer for suffix in suffixes for outer in compression.DECOMPRESSORS)
    return (*suffixes, *compressed, ".zip")


def compute_plugin_fingerprint() -> str:
    """Return a text that changes with the code or `version` of any plugin reader."""
    names = sorted(set(READERS.list_names()) - BUILT_IN_READERS.keys())
    return " ".join(
        f"{READERS.compute_fingerprint(name)} {READERS.get_entry(name)().version}" for name in names
    )


def is_dataset_directory(path: Path) -> bool:
    """Return whether `path` is a directory that is read as one file, such as a Zarr store."""
    has_suffix = path.name.lower().endswith(tuple(_map_suffixes()))
    # Spark and Dask write a directory of part files named `table.parquet`.
    is_table_directory = path.suffix.lower() in (*ParquetReader.suffixes, ".csv")
    is_imas_entry = (path / MASTER_FILE_NAME).is_file()
    return path.is_dir() and (is_imas_entry or (has_suffix and not is_table_directory))


def read_tables(
    path: Path,
    time_column: str | None,
    is_requested: Callable[[str], bool] = lambda revision: True,
    *,
    location: str | None = None,
) -> Iterator[NamedTable]:
    """Yield the tables in a file or directory. Each is readable until the next is requested.

    `location` is the original URL if `path` is a local copy. Zip members whose revision fails
    `is_requested` are skipped.
    """
    name = PurePosixPath(unquote(location.partition("?")[0])) if location else path.absolute()
    if path.suffix.lower() == ".zip":
        yield from _read_zip_members(path, time_column, is_requested)
        return
    for named_table in _read_unnamed_tables(path, time_column):
        yield _apply_path(named_table, name)


def open_table(path: Path, key_column: str | None) -> Table:
    """Open the first table with `key_column`, such as a label table, for repeated reading."""
    with closing(_read_unnamed_tables(path, key_column)) as named_tables:  # type: ignore[type-var]
        table = next(named_tables).table
        if isinstance(table, DelimitedTable):
            if table.path == path:
                return table
            read_chunks = partial(iter, list(table.read_chunks()))
            return DelimitedTable.from_header(table.header, path, read_chunks)
        batches = table.read_raw_batches(ColumnRequest(table.column_names))
        units = {name: table.get_unit(name) for name in table.column_names}
        return FrameTable.from_frame(pl.concat(batches), units)


@dataclass(frozen=True)
class PartitionTable(Table):
    """A table plus a constant column for each Hive partition directory, such as `year=2024`."""

    table: Table
    constants: dict[str, str]

    def find_column(self, column: str) -> str | None:
        return self.table.find_column(column) or super().find_column(column)

    def get_unit(self, column: str) -> str:
        return self.table.get_unit(column) if column in self.table else ""

    def read_raw_batches(self, request: ColumnRequest) -> Iterator[pl.DataFrame]:
        names = tuple(name for name in request.names if name not in self.constants)
        stored_request = request._replace(names=names or self.table.column_names[:1])
        constants = {name: pl.lit(value) for name, value in self.constants.items()}
        for batch in self.table.read_raw_batches(stored_request):
            yield batch.with_columns(**constants)


@dataclass(frozen=True)
class UnreadableTable(Table):
    """Represents a corrupt zip member, so that only the member's own shot is quarantined."""

    error_message: str

    def get_stored_name(self, column: str) -> str:
        raise DataError(self.error_message)

    def read_raw_batches(self, request: ColumnRequest) -> Iterator[pl.DataFrame]:
        raise DataError(self.error_message)


def _map_suffixes() -> dict[str, Reader]:
    """Map suffixes to readers, longest first. A plugin overrides a built-in reader's suffix."""
    names = sorted(READERS.list_names(), key=lambda name: name not in BUILT_IN_READERS)
    instances = (READERS.get_entry(name)() for name in names)
    readers = {suffix: reader for reader in instances for suffix in reader.suffixes}
    return dict(sorted(readers.items(), key=lambda item: -len(item[0])))


def _read_unnamed_tables(path: Path, time_column: str | None) -> Iterator[NamedTable]:
    name = path.name.lower()
    readers = (reader for suffix, reader in _map_suffixes().items() if name.endswith(suffix))
    reader = next(readers, None)
    try:
        with translate_parse_errors(path):
            if (path / MASTER_FILE_NAME).is_file():
                yield from read_imas_tables(path, time_column)
            elif path.is_dir() and not is_dataset_directory(path):
                yield NamedTable(open_signal_directory(path, time_column or "time"))
            elif reader is None and path.suffix.lower() in compression.DECOMPRESSORS:
                with compression.decompress_file(path) as content_path:
                    yield from _read_unnamed_tables(content_path, time_column)
            else:
                yield from (reader or DelimitedReader()).read_tables(path, time_column=time_column)
    except DataError:
        raise
    except FusionError as error:
        # A missing optional dependency must not stop the files in other formats.
        raise DataError(str(error).rstrip(".")) from error


def _apply_path(named_table: NamedTable, path: PurePath) -> NamedTable:
    """Add the shot number and partition columns that the path of a file gives."""
    table = named_table.table
    if constants := {k: v for k, v in parse_partitions(path).items() if k not in table}:
        table = PartitionTable(
            (*table.column_names, *constants),
            table,
            constants,
            expects_decimal_comma=table.expects_decimal_comma,
        )
        named_table = named_table._replace(table=table)
    if named_table.shot_number is not None:
        return named_table
    try:
        return named_table._replace(shot_number=parse_path_shot_number(path))
    except DataError as error:
        return named_table._replace(name_error=str(error))


def _read_zip_members(
    path: Path, time_column: str | None, is_requested: Callable[[str], bool]
) -> Iterator[NamedTable]:
    suffixes = tuple(suffix for suffix in list_suffixes() if suffix != ".zip")
    with compression.open_zip(path) as archive:
        for member in archive.infolist():
            name = PurePosixPath(member.filename)
            revision = f"{member.CRC:x}-{member.file_size}"
            is_data_file = name.name.lower().endswith(suffixes) and not name.name.startswith(".")
            if is_data_file and not member.is_dir() and is_requested(revision):
                for named_table in _read_zip_member(archive, member, time_column):
                    yield _apply_path(named_table, name)._replace(revision=revision)


def _read_zip_member(
    archive: zipfile.ZipFile, member: zipfile.ZipInfo, time_column: str | None
) -> Iterator[NamedTable]:
    try:
        with compression.extract_member(archive, member) as member_path:
            yield from _read_unnamed_tables(member_path, time_column)
    except DataError as error:
        yield NamedTable(UnreadableTable((), f"{PurePosixPath(member.filename).name}: {error}"))
