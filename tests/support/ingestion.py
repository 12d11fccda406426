"""A directory of small generated shots, and the store that they are ingested into."""

import numpy as np
import polars as pl
from ruamel.yaml import YAML

from fusion_core.config.device import DeviceConfig
from fusion_core.ingestion.conversion import ingest_shots
from fusion_core.ingestion.discovery import discover_shots
from fusion_core.ingestion.edit_folding import fold_label_edits
from fusion_core.shots.label_edits import LabelEditStore
from fusion_core.shots.manifest import ShotManifest
from fusion_core.shots.parquet import load_labeled_shot
from pipelines.workspace.presets import render_preset

QUENCH_TIME_S = 0.35
SIGNALS = {"ip": {"column": "I", "unit": "kA"}, "q95": {}}
# Each preset's path under the real data, and its number of shots.
REAL_DATA_SETS = {
    "jet": ("jet", 115),
    "tcv": ("tcv-regimes", 9),
    "tcv-lhd": ("tcv-lhd", 20),
    "compass": ("compass", 49),
    "cmod": ("cmod/cmod_100_shots.csv", 100),
}


def create_table(seed):
    """Return 400 samples at 1 kHz, with `t` in ms and `I` in kA, and a quench at 350 ms."""
    rng = np.random.default_rng(seed)
    time_ms = np.arange(400.0)
    current_ka = np.interp(time_ms, [0, 40, 350, 355], [0, 800, 800, 0]) + rng.normal(0, 2, 400)
    return pl.DataFrame({"t": time_ms, "I": current_ka, "q95": rng.normal(3.5, 0.05, 400)})


def create_preset_device(preset, data, shots=None, **changes):
    params = YAML(typ="safe").load(render_preset(preset, str(data), shots))
    return DeviceConfig(**params["devices"][preset] | changes)


class Store:
    """Runs discovery and ingestion through files in `directory`, as the two stages do."""

    def __init__(self, directory):
        self.directory = directory
        self.store_directory = directory / "store"
        self.edits = LabelEditStore(directory / "edits")
        self.manifest = None
        self.index = None

    def ingest_device(self, device):
        path = self.directory / "manifest.json"
        mirror_directory = self.directory / "mirror"
        manifest = discover_shots(device, self.manifest, mirror_directory)
        fold_label_edits(manifest, self.edits.directory).save(path)
        self.manifest = ShotManifest.load(path)
        self.index = ingest_shots(
            "lab", device, self.manifest, self.store_directory, mirror_directory
        )
        return self.index

    def load_shot(self, number):
        return load_labeled_shot(self.store_directory, self.index, number)

    def get_file_identities(self):
        paths = self.store_directory.glob("*.parquet")
        return {int(path.stem): (path.stat().st_ino, path.stat().st_mtime_ns) for path in paths}


class FileStore(Store):
    """A store whose source starts with the files `shot_1.csv` to `shot_3.csv`."""

    def __init__(self, directory):
        super().__init__(directory)
        self.source_directory = directory / "files"
        self.source_directory.mkdir()
        for number in (1, 2, 3):
            self.write_table(f"shot_{number}.csv", create_table(number))

    def write_table(self, name, table):
        path = self.source_directory / name
        path.parent.mkdir(parents=True, exist_ok=True)
        (table.write_parquet if path.suffix == ".parquet" else table.write_csv)(path)

    def remove_file(self, name):
        (self.source_directory / name).unlink()

    def write_text(self, name, text):
        """Write a label table outside the source directory, and return its path."""
        path = self.directory / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        return str(path)

    def create_device(self, **changes):
        settings = {
            "source": {"kind": "files", "path": str(self.source_directory), "settle_s": 0},
            "time": {"column": "t", "unit": "ms"},
            "signals": SIGNALS,
        }
        return DeviceConfig(**settings | changes)

    def run_ingestion(self, **changes):
        return self.ingest_device(self.create_device(**changes))
