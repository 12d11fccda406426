"""Shots that several tables hold: parts to be joined, or versions of which the first is used."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fusion_core.config.device import DeviceConfig
from fusion_core.errors import DataError
from fusion_core.readers.base import NamedTable
from fusion_core.readers.column_plan import get_shot_column
from fusion_core.readers.registry import read_tables
from fusion_core.readers.shot_parser import read_joined_shots, read_shots
from fusion_core.shots.shot import Shot
from fusion_core.sources.base import ShotReadResult
from fusion_core.sources.retry import is_remote
from fusion_core.storage.hashing import hash_text

_REVISION_PREFIX = "multipart-"


def combine_revisions(revisions: Sequence[str]) -> str:
    """Return the revision of a shot whose tables have `revisions`."""
    return revisions[0] if len(revisions) == 1 else _REVISION_PREFIX + hash_text(*revisions)


def is_multipart(revision: str) -> bool:
    return revision.startswith(_REVISION_PREFIX)


def read_multipart_shots(
    paths: Mapping[str, Path], numbers: Collection[int], device: DeviceConfig
) -> Iterator[ShotReadResult]:
    """Read the shots `numbers` from `paths`, which maps each location to its local file."""
    schema = device.table_schema
    # Rows with a shot column may be shuffled over files. Files named for one shot may not overlap.
    has_shot_column = all(get_shot_column(t, schema) for _, t in _iterate_tables(paths, device))
    unconfirmed: dict[int, Shot | DataError] = {}
    tables = (table for _, table in _iterate_tables(paths, device))
    for number, result in read_joined_shots(tables, schema, device, numbers):
        if has_shot_column and isinstance(result, Shot):
            yield number, result
        else:
            unconfirmed[number] = result
    if not unconfirmed:
        return
    parts = defaultdict(list)
    for path, table in _iterate_tables(paths, device):
        for part_number, part in read_shots(table, schema, device, unconfirmed):
            parts[part_number].append((path.name, part))
    for number, result in unconfirmed.items():
        yield number, _select_first_version(number, parts[number]) or result


def _iterate_tables(
    paths: Mapping[str, Path], device: DeviceConfig
) -> Iterator[tuple[Path, NamedTable]]:
    for location, path in paths.items():
        url = location if is_remote(location) else None
        for table in read_tables(path, device.time.column, location=url):
            yield path, table


def _select_first_version(number: int, parts: list[tuple[str, Shot | DataError]]) -> Shot | None:
    """Return the first of `parts` if each of the others covers mostly the same times."""
    shots = [part for _, part in parts if isinstance(part, Shot)]
    if len(shots) < max(2, len(parts)):
        return None
    first = shots[0]
    for other in shots[1:]:
        overlap = min(first.time[-1], other.time[-1]) - max(first.time[0], other.time[0])
        if overlap < 0.5 * min(first.time[-1] - first.time[0], other.time[-1] - other.time[0]):
            return None
    message = f"shot {number} is read from {parts[0][0]}, and is also in {parts[1][0]}. Remove one"
    return replace(first, source_error=message)
