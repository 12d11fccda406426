"""A directory for each shot, with a file for each signal."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fusion_core.errors import DataError
from fusion_core.physics.units import find_unit, get_si_conversion
from fusion_core.readers import compression
from fusion_core.readers.delimited import open_pair_table
from fusion_core.readers.limits import guard_file_read, validate_expansion, validate_shot_size
from fusion_core.readers.time_series import TimeSeries, TimeSeriesTable


@dataclass(frozen=True)
class SignalDirectoryTable(TimeSeriesTable):
    """Units are those in the header of each signal's file."""

    paths: dict[str, Path] = field(default_factory=dict)

    def get_unit(self, column: str) -> str:
        name = self.get_stored_name(column)
        stated = _read_stated_unit(self.paths[name], "value") if name in self.paths else ""
        return stated or super().get_unit(column)

    def get_time_unit(self, time_column: str, signal_columns: Sequence[str]) -> str:
        paths = (self.paths[self.get_stored_name(column)] for column in signal_columns)
        names_by_unit = {_read_stated_unit(path, "time"): path.name for path in paths}
        names_by_unit.pop("", None)
        if len({get_si_conversion(unit) for unit in names_by_unit}) > 1:
            stated = ", ".join(f"{name} in {unit}" for unit, name in names_by_unit.items())
            raise DataError(f"the signals' files state different time units: {stated}. Use one")
        return next(iter(names_by_unit), "")


def open_signal_directory(directory: Path, time_column: str) -> SignalDirectoryTable:
    """Open a shot's directory. A signal's name is its file's relative path without the suffix."""
    paths = {_get_signal_name(path.relative_to(directory)): path for path in list_files(directory)}
    return SignalDirectoryTable(
        (time_column, *paths), lambda name: read_time_series(paths[name]), paths
    )


def list_files(directory: Path) -> list[Path]:
    """Return the files at any depth under `directory` that are not hidden, in sorted order."""
    return sorted(path for path in directory.rglob("[!.]*") if path.is_file())


def read_time_series(path: Path) -> TimeSeries:
    """Read a two-column text file, which may be compressed, or one of GOLEM's `.npz` files."""
    if path.suffix.lower() == ".npz":
        return _read_npz(path)
    if path.suffix.lower() in compression.DECOMPRESSORS:
        with compression.decompress_file(path) as content_path:
            return read_time_series(content_path)
    rows = open_pair_table(path).read_columns(["time", "value"])
    return TimeSeries.from_arrays(rows["time"].to_numpy(), rows["value"].to_numpy())


def _get_signal_name(path: Path) -> str:
    is_compressed = path.suffix.lower() in compression.DECOMPRESSORS
    return (path.with_suffix("") if is_compressed else path).with_suffix("").as_posix()


def _read_stated_unit(path: Path, column: str) -> str:
    try:
        if path.suffix.lower() in compression.DECOMPRESSORS:
            with compression.decompress_file(path) as content_path:
                return _read_stated_unit(content_path, column)
        unit = "" if path.suffix.lower() == ".npz" else open_pair_table(path).get_unit(column)
    except DataError as error:
        raise DataError(f"signal {path.stem}: {error}") from error
    return unit if find_unit(unit) else ""


def _read_npz(path: Path) -> TimeSeries:
    """Read `data` times `scale`, at the times `tvec` or from `t_start` to `t_end`."""
    with guard_file_read(path), path.open("rb") as file, np.load(file) as arrays:
        value_count = max(member.file_size for member in arrays.zip.infolist()) // 8
        validate_shot_size(value_count)
        validate_expansion(value_count, path.stat().st_size)
        if "data" not in arrays or not ("tvec" in arrays or arrays.keys() >= {"t_start", "t_end"}):
            raise DataError("the file has no array data, with tvec or with t_start and t_end")
        values = arrays["data"] * arrays.get("scale", 1)
        if "t_start" not in arrays:
            return TimeSeries.from_arrays(arrays["tvec"], values)
        time = np.linspace(arrays["t_start"], arrays["t_end"], len(values))
        return TimeSeries.from_arrays(time, values)
