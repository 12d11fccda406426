"""Parquet files."""

import base64
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from fusion_core.readers import limits
from fusion_core.readers.base import ColumnRequest, NamedTable, Table


@dataclass(frozen=True)
class ParquetTable(Table):
    path: Path

    def read_raw_batches(self, request: ColumnRequest) -> Iterator[pl.DataFrame]:
        selection = [pl.nth(self.column_names.index(name)) for name in request.names]
        scan = _scan_file(self.path).select(selection)
        batch_row_count = limits.BATCH_VALUE_COUNT // len(selection)
        row_offset = 0
        with limits.guard_file_read(self.path):
            while (
                len(batch := scan.slice(row_offset, batch_row_count).collect()) == batch_row_count
            ):
                row_count = scan.select(pl.len()).collect().item()
                limits.validate_expansion(row_count * len(selection), self.path.stat().st_size)
                yield batch
                row_offset += batch_row_count
            yield batch


class ParquetReader:
    """Reads Parquet, with the units in its field metadata or in pandas' `attrs["units"]`."""

    suffixes = (".parquet", ".pq")
    version = 1

    def read_tables(self, path: Path, *, time_column: str | None) -> Iterator[NamedTable]:
        with limits.guard_file_read(path):
            schema = _scan_file(path).collect_schema()
            units = {name: "s" for name, dtype in schema.items() if dtype == pl.Duration}
            units |= _read_stated_units(path)
        yield NamedTable(ParquetTable(tuple(schema), path, units=units))


def _scan_file(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(path, glob=False, hive_partitioning=False)


def _read_stated_units(path: Path) -> dict[str, str]:
    with path.open("rb") as file:
        metadata = pl.read_parquet_metadata(file)
    pandas_units = json.loads(metadata.get("PANDAS_ATTRS", "{}")).get("units")
    if isinstance(pandas_units, dict):
        return {name: str(unit) for name, unit in pandas_units.items()}
    serialized_schema = base64.b64decode(metadata.get("ARROW:schema", ""))
    # Importing pyarrow takes longer than reading a shot does.
    if b"unit" not in serialized_schema:
        return {}
    import pyarrow as pa

    return {
        field.name: value.decode(errors="replace")
        for field in pa.ipc.read_schema(pa.py_buffer(serialized_schema))
        for key, value in (field.metadata or {}).items()
        if key in (b"unit", b"units")
    }
