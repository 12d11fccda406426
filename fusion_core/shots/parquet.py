"""A shot's Parquet file in the store."""

import io
from pathlib import Path
from typing import Literal

import numpy as np
import polars as pl
from pydantic import Field

from fusion_core.config.device import TableSchema
from fusion_core.errors import DataError
from fusion_core.shots.shot import Outcome, Shot, apply_labels
from fusion_core.shots.store import StoreIndex, get_shot_path
from fusion_core.storage.atomic import write_atomically
from fusion_core.storage.documents import Document, Record

_HEADER_KEY = "fusion"
_PROBE_ROW_COUNT = 4096


class ShotProvenance(Record):
    """The source file of a stored shot, and the settings with which it was read.

    `state_codes` maps codes to indices in `classes`. `label_columns` maps the device keys
    `disruptions`, `states` and `elms` to the column that each was read from.
    """

    source_name: str = ""
    revision: str = ""
    table_schema: TableSchema
    stated_units: dict[str, str] = {}
    classes: tuple[str, ...] = ()
    state_codes: dict[str, int] = {}
    label_columns: dict[str, str] = {}


class ShotHeader(Document):
    """Stored in the Parquet metadata. `key` identifies the source revision and the settings."""

    number: int | None
    key: str
    outcome: Outcome | None
    metadata: dict[str, str] = Field(alias="facts")
    elm_times: tuple[float, ...] | None = None
    fill_values: dict[str, float] = {}
    provenance: ShotProvenance | None = None


def write_shot(shot: Shot, path: Path, key: str, provenance: ShotProvenance | None = None) -> None:
    columns = {"time": shot.time, **shot.signals}
    states = {} if shot.states is None else {"state": shot.states}
    table = pl.DataFrame({**columns, **states})
    header = ShotHeader(
        number=shot.number,
        key=key,
        outcome=shot.outcome,
        metadata=shot.metadata,
        elm_times=None if shot.elm_times is None else tuple(shot.elm_times.tolist()),
        fill_values=shot.fill_values,
        provenance=provenance,
    )
    with write_atomically(path) as temporary_path:
        table.write_parquet(
            temporary_path,
            compression=_select_compression(table),
            statistics=False,
            row_group_size=1 << 20,
            metadata={_HEADER_KEY: header.model_dump_json()},
        )


def _select_compression(table: pl.DataFrame) -> Literal["lz4", "uncompressed"]:
    """Compressing noise saves a tenth of the size, and takes four times as long as writing it."""
    if len(table) < 8 * _PROBE_ROW_COUNT:
        return "lz4"
    probe = table.slice(len(table) // 2, _PROBE_ROW_COUNT)
    buffer = io.BytesIO()
    probe.write_parquet(buffer, compression="lz4", statistics=False)
    return "lz4" if buffer.tell() < 0.75 * probe.estimated_size() else "uncompressed"


def read_shot_header(path: Path) -> ShotHeader | None:
    """Return the header, or None if `path` is not a stored shot."""
    try:
        with path.open("rb") as file:
            text = pl.read_parquet_metadata(file).get(_HEADER_KEY)
    except OSError, pl.exceptions.PolarsError:
        return None
    return ShotHeader.parse_json(text, path.name) if text else None


def read_conversion_key(path: Path) -> str | None:
    """Return the key that a shot was stored with, or None if `path` is not a stored shot."""
    header = read_shot_header(path)
    return header.key if header else None


def read_shot(path: Path) -> Shot:
    """Read a stored shot, with the labels that its source file had in its columns."""
    try:
        content = path.read_bytes()
        header = ShotHeader.parse_json(pl.read_parquet_metadata(content)[_HEADER_KEY], path.name)
        table = pl.read_parquet(content)
    except (OSError, KeyError, pl.exceptions.PolarsError) as error:
        raise DataError(
            f"the stored file {path.name} cannot be read. Delete it, and `fusion run` converts "
            "the shot again"
        ) from error
    columns = {column.name: np.array(column) for column in table}
    return Shot(
        number=header.number,
        time=columns.pop("time"),
        states=columns.pop("state", None),
        signals=columns,
        outcome=header.outcome,
        metadata=header.metadata,
        elm_times=None if header.elm_times is None else np.array(header.elm_times, np.float64),
        fill_values=header.fill_values,
    )


def load_labeled_shot(store_directory: Path, index: StoreIndex, shot: int) -> Shot:
    """Read a stored shot with all the labels that `index` holds for it."""
    return apply_labels(
        read_shot(get_shot_path(store_directory, shot)),
        outcome=index.outcomes.get(shot),
        intervals=index.intervals.get(shot, ()),
        elm_times=index.elm_times.get(shot),
    )
