"""Grouping of a long table's rows by shot, in memory that does not grow with the table."""

import io
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from tempfile import TemporaryFile

import polars as pl

from fusion_core.errors import DataError
from fusion_core.readers.base import validate_rows
from fusion_core.readers.limits import validate_shot_size


def concatenate_batches(batches: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """Concatenate the batches of one shot. Raise `DataError` as soon as it is over the limit."""
    collected = []
    value_count = 0
    for batch in batches:
        collected.append(batch)
        value_count += batch.height * batch.width
        validate_shot_size(value_count)
    return pl.concat(collected, how="diagonal_relaxed")


def group_rows_by_shot(
    batches: Iterator[pl.DataFrame], shot_column: str, requested_shots: Collection[int] | None
) -> Iterator[tuple[int, pl.DataFrame]]:
    """Yield the number and rows of each shot, or of each of `requested_shots`."""
    first_batch = next(batches, None)
    if first_batch is None:
        return
    second_batch = next(batches, None)
    if second_batch is None:
        yield from _split_batch(first_batch, shot_column, requested_shots)
        return
    # A shot's rows may be anywhere in the table, so they are spilled until all have been read.
    with TemporaryFile() as spill_file:
        extents = defaultdict(list)
        value_counts = Counter[int]()
        for batch in chain([first_batch, second_batch], batches):
            for shot_number, rows in _split_batch(batch, shot_column, requested_shots):
                value_counts[shot_number] += rows.height * rows.width
                validate_shot_size(value_counts[shot_number])
                buffer = io.BytesIO()
                rows.write_ipc_stream(buffer)
                offset = spill_file.tell()
                extents[shot_number].append((offset, spill_file.write(buffer.getbuffer())))
        for shot_number, shot_extents in extents.items():
            parts = []
            for offset, byte_count in shot_extents:
                spill_file.seek(offset)
                parts.append(pl.read_ipc_stream(spill_file.read(byte_count)))
            yield shot_number, concatenate_batches(parts)


def _split_batch(
    rows: pl.DataFrame, shot_column: str, requested_shots: Collection[int] | None
) -> Iterator[tuple[int, pl.DataFrame]]:
    if rows[shot_column].has_nulls():
        validate_rows(rows.filter(rows[shot_column].is_null()))
        raise DataError(f"column {shot_column} is empty in some rows. Fill it in every row")
    for (shot_number,), shot_rows in rows.group_by(shot_column, maintain_order=True):
        if requested_shots is None or shot_number in requested_shots:
            yield shot_number, shot_rows
