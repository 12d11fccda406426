"""Classification of a location's files into shots and label tables."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from fusion_core.errors import DataError
from fusion_core.readers.base import Table
from fusion_core.readers.column_names import normalize_quantity_name
from fusion_core.readers.registry import is_dataset_directory, list_suffixes, open_table
from fusion_core.readers.shot_numbers import parse_shot_number
from fusion_core.readers.signal_directory import list_files, read_time_series
from fusion_core.readers.time_axes import is_time_axis_name
from fusion_core.sources.file_client import FileClient, is_remote
from fusion_core.sources.local_files import list_local_files

_ELM_TIME_NAME = re.compile(r"elm_?times?|t_?elm")
_DISRUPTION_TIME_NAME = re.compile(
    r"(t|time)_?(of_)?(disrupt(ion)?|cq|(current_|thermal_)?quench)"
    r"|(disrupt(ion)?|(current_|thermal_)?quench)_?(t|time)"
)
_LABEL_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".csv.gz", ".parquet", ".xlsx")
# In a larger set, only files without a number in their name are tried as label tables.
_MAX_FULL_SCAN_FILE_COUNT = 50


@dataclass
class SourceLayout:
    """`locations` hold shots. `label_files` maps a label key, such as `states`, to a table."""

    kind: str
    path: str
    locations: list[str]
    label_files: dict[str, str] = field(default_factory=dict)
    skipped_files: list[str] = field(default_factory=list)


def detect_source_layout(path: str, client: FileClient) -> SourceLayout:
    """Decide whether `path` holds tables of shots, or a directory of signal files for each shot."""
    if directories := [] if is_remote(path) else _list_shot_directories(Path(path)):
        layout = SourceLayout("folders", path, list(map(str, directories)))
        candidates = [str(file) for file in sorted(Path(path).iterdir()) if file.is_file()]
    else:
        layout = SourceLayout("files", path, client.list_matching_files(path, list_suffixes()))
        if not is_remote(path):
            layout.skipped_files = sorted(list_local_files(path, list_suffixes())[1])
        is_small = len(layout.locations) < _MAX_FULL_SCAN_FILE_COUNT
        candidates = [
            location
            for location in layout.locations
            if is_small or not re.search(r"\d", PurePosixPath(location).stem)
        ]
    for location in candidates:
        if label_kind := _detect_label_kind(location, client):
            previous = layout.label_files.get(label_kind, location)
            layout.label_files[label_kind] = _merge_label_paths(previous, location, layout)
            layout.locations = [other for other in layout.locations if other != location]
    return layout


def find_disruption_time_column(names: Sequence[str]) -> str | None:
    """Return the name of a column of disruption times. A thermal quench is the last choice."""
    keys = {name: normalize_quantity_name(PurePosixPath(name).name) for name in names}
    matches = [name for name in names if _DISRUPTION_TIME_NAME.fullmatch(keys[name])]
    return min(matches, key=lambda name: "thermal" in keys[name], default=None)


def find_elm_time_column(names: Sequence[str]) -> str | None:
    """Return the name of a column of ELM times."""
    return next((n for n in names if _ELM_TIME_NAME.fullmatch(normalize_quantity_name(n))), None)


def _list_shot_directories(root: Path) -> list[Path]:
    if not root.is_dir():
        return []
    directories = sorted(
        path
        for path in root.iterdir()
        if path.is_dir() and "=" not in path.name and find_name_number(path.name) is not None
    )
    if not directories and root.name.isdecimal():
        directories = [root]
    return directories if any(map(_holds_signal_files, directories[:3])) else []


def _holds_signal_files(directory: Path) -> bool:
    """A shot's directory has two-column files that are named after signals, not after shots."""
    for path in [] if is_dataset_directory(directory) else list_files(directory)[:10]:
        if not path.stem.isdecimal() and (find_name_number(path.name) or 0) < 100:
            with suppress(DataError):
                return len(read_time_series(path).time) > 1
    return False


def find_name_number(name: str) -> int | None:
    """Return the shot number in a file or directory name, or None."""
    with suppress(DataError):
        return parse_shot_number(name)
    return None


def _detect_label_kind(location: str, client: FileClient) -> str | None:
    if not location.lower().endswith(_LABEL_TABLE_SUFFIXES):
        return None
    for key_column in ("start", "shot", None):
        with suppress(DataError):
            if kind := _classify_table(open_table(client.get_local_path(location), key_column)):
                return kind
    return None


def _classify_table(table: Table) -> str | None:
    """A label table has no time column of samples."""
    if any(map(is_time_axis_name, table.column_names)):
        return None
    if "start" in table and "end" in table:
        return "states"
    if find_elm_time_column(table.column_names):
        return "elms"
    return "disruptions" if find_disruption_time_column(table.column_names) else None


def _merge_label_paths(previous: str, location: str, layout: SourceLayout) -> str:
    """Several label tables in a directory of their own are named by that directory."""
    directory = location.rpartition("/")[0]
    return directory if previous != location and directory != layout.path.rstrip("/") else location
