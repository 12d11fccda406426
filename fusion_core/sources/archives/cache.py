"""The mirror of an archive: a directory for each shot.

It holds `<key>-<checksum>.safetensors` for each item that was served, `<key>.absent` with a count
of discoveries and any reason for each that was not, and `outage` if the last request failed.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fusion_core.readers.time_series import TimeSeries
from fusion_core.readers.zarr_store import StatedSeries
from fusion_core.storage.atomic import write_atomically
from fusion_core.storage.hashing import hash_file, hash_text
from fusion_core.storage.tensors import load_arrays, save_arrays


@dataclass(frozen=True)
class ShotCache:
    """`keys` maps each item to the name of its files, which depends on how it is fetched."""

    directory: Path
    keys: Mapping[str, str]

    @property
    def outage_path(self) -> Path:
        return self.directory / "outage"

    def list_files(self) -> dict[str, Path]:
        """Return the file of each item that was served."""
        paths = {p.name.partition("-")[0]: p for p in self.directory.glob("*-*.safetensors")}
        return {item: paths[key] for item, key in self.keys.items() if key in paths}

    def compute_revision(self) -> str:
        files = sorted(self.list_files().items())
        return hash_text(*(f"{item} {path.stem.partition('-')[2]}" for item, path in files))

    def load_series(self) -> dict[str, StatedSeries]:
        series = {}
        for item, path in self.list_files().items():
            arrays = load_arrays(path)
            units = arrays["units"].tobytes().decode() if "units" in arrays else "\n"
            unit, _, time_unit = units.rpartition("\n")
            series[item] = StatedSeries(
                TimeSeries(arrays["time"], arrays["values"]), unit, time_unit
            )
        return series

    def save_series(self, item: str, stated: StatedSeries) -> None:
        arrays = stated.series._asdict()
        if stated.unit or stated.time_unit:
            arrays["units"] = np.frombuffer(f"{stated.unit}\n{stated.time_unit}".encode(), np.uint8)
        temporary_path = self.directory / f"{self.keys[item]}.new"
        save_arrays(temporary_path, arrays)
        name = f"{self.keys[item]}-{hash_file(temporary_path)}.safetensors"
        temporary_path.replace(self.directory / name)
        self._get_absence_path(item).unlink(missing_ok=True)

    def load_absence(self, item: str) -> tuple[int, str]:
        """Return in how many discoveries `item` was absent, and why if it was unreadable."""
        path = self._get_absence_path(item)
        count, _, reason = (path.read_text("utf-8") if path.exists() else "0").partition("\n")
        return int(count), reason

    def save_absence(self, item: str, count: int, reason: str) -> None:
        with write_atomically(self._get_absence_path(item)) as temporary_path:
            temporary_path.write_text(f"{count}\n{reason}", "utf-8")

    def _get_absence_path(self, item: str) -> Path:
        return self.directory / f"{self.keys[item]}.absent"
