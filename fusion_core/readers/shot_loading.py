"""Reading of the shots in a file that a model is asked to score."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import polars as pl

from fusion_core.config.device import TableSchema
from fusion_core.errors import DataError
from fusion_core.readers.base import FrameTable, NamedTable
from fusion_core.readers.registry import read_tables
from fusion_core.readers.shot_parser import read_shots
from fusion_core.shots.parquet import read_conversion_key, read_shot
from fusion_core.shots.shot import Shot

type ShotReadResult = tuple[int | None, Shot | DataError]


def add_shot_column(shot_number: int | None, table: pl.DataFrame) -> pl.DataFrame:
    """Return `table` with `shot_number` as its first column, `shot`."""
    table = table.with_columns(shot=pl.lit(shot_number, pl.Int64))
    return table.select("shot", pl.exclude("shot"))


def predict_each_shot[Result](
    location: str, shots: Iterable[ShotReadResult], predict: Callable[[Shot], Result]
) -> Iterator[Result | DataError]:
    """Yield the result for each shot, or its error with `location` and the shot number added."""
    for shot_number, shot in shots:
        try:
            if isinstance(shot, DataError):
                raise shot
            yield predict(shot)
        except DataError as error:
            prefix = location if shot_number is None else f"{location}, shot {shot_number}"
            yield DataError(f"{prefix}: {error}.")


def read_shots_from_file(path: Path, schema: TableSchema) -> Iterator[ShotReadResult]:
    """Yield the shots in a stored shot file, or in a file or directory that follows `schema`."""
    try:
        if read_conversion_key(path):
            shot = read_shot(path)
            yield shot.number, shot
        else:
            yield from _read_all_shots(read_tables(path, schema.time.column), schema)
    except DataError as error:
        yield None, error


def read_shots_from_frame(frame: pl.DataFrame, schema: TableSchema) -> Iterator[ShotReadResult]:
    """Yield the shots in a DataFrame that follows `schema`, exactly as if it were a file."""
    try:
        yield from _read_all_shots([NamedTable(FrameTable.from_frame(frame))], schema)
    except DataError as error:
        yield None, error


def _read_all_shots(
    named_tables: Iterable[NamedTable], schema: TableSchema
) -> Iterator[ShotReadResult]:
    shot_count = 0
    for named_table in named_tables:
        for result in read_shots(named_table, schema):
            shot_count += 1
            yield result
    if not shot_count:
        raise DataError("the table holds no shot")
