"""Small studies on simulated shots, built in this process from the library alone."""

import numpy as np
import polars as pl
from ruamel.yaml import YAML

from fusion_core.config.device import DeviceConfig
from fusion_core.config.study import SplitConfig
from fusion_core.datasets.selection import ShotSelection
from fusion_core.datasets.splits import update_split_assignment
from fusion_core.disruption.config import DisruptionStudyConfig
from fusion_core.ingestion.conversion import ingest_shots
from fusion_core.ingestion.discovery import discover_shots
from fusion_core.lifecycle.dataset_building import DatasetBuilder
from fusion_core.shots.manifest import ShotManifest
from fusion_core.shots.parquet import read_shot
from fusion_core.sources.simulators import east, golem
from fusion_core.task_registry import get_task
from pipelines.workspace.presets import render_preset

ALARM_CONFIG = {
    "dt_ms": 0.05,
    "min_current_a": 1000,
    "horizon_ms": 0.6,
    "min_warning_ms": 0.2,
    "max_rows": 4000,
}
STATES_CONFIG = {
    "window": 32,
    "cases": 200,
    "epochs": 3,
    "closed_epochs": 1,
    "windows_per_epoch": 256,
}
ALARM_SIGNALS = {"ip": {"unit": "A"}, "n_e": {}, "z": {}, "p_rad": {}, "p_input": {}}
STATE_SIGNALS = {"d_alpha": {}, "wmhd": {}, "n_e": {}, "h98": {}}
CLASSES = {1: "l_mode", 2: "small_elm", 3: "type_iii", 4: "large_elm"}


def create_simulated_device(model, shots):
    return DeviceConfig(source={"kind": "simulated", "model": model, "shots": shots})


def ingest_device(directory, device, name="d"):
    """Discover and ingest the device's shots into the store `directory / name`."""
    manifest_path = directory / f"{name}.json"
    previous_manifest = ShotManifest.load(manifest_path) if manifest_path.exists() else None
    discover_shots(device, previous_manifest, directory / "mirror").save(manifest_path)
    return ingest_shots(
        name, device, ShotManifest.load(manifest_path), directory / name, directory / "mirror"
    )


def create_selection(directory, device, study, **other_devices):
    stores = {
        n: ingest_device(directory, d, n)
        for n, d in ({study.device: device} | other_devices).items()
    }
    return ShotSelection.from_stores(stores, study, get_task_name(study))


def get_task_name(study):
    return "disruption" if isinstance(study, DisruptionStudyConfig) else "elm"


def create_dataset(directory, device, study, **other_devices):
    """Ingest, split and resample like the stages. Train with `dataset.apply_leak_remedy(study)`."""
    selection = create_selection(directory, device, study, **other_devices)
    task = get_task(get_task_name(study))
    split_path = directory / "split.csv"
    update_split_assignment(
        split_path,
        SplitConfig.from_subclass(study),
        selection.compute_strata(task.label_kind),
        selection.list_device_shots(study.test_on),
        selection.adopted,
    )
    builder = DatasetBuilder("study", task, study, selection, split_path, directory)
    return builder.update_dataset(directory / "dataset")


def write_golem_files(directory, numbers, seed=0):
    """Write simulated shots as a laboratory's files, with a time-until-disruption column."""
    directory.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        shot = golem.simulate_shot(number, seed)
        countdown_s = (shot.outcome.t_disrupt or np.nan) - shot.time
        columns = {"time": shot.time, "left": countdown_s} | {
            n: shot.signals[n] for n in ALARM_SIGNALS
        }
        pl.DataFrame(columns).write_parquet(directory / f"shot_{number}.parquet")


def write_east_files(directory, numbers, seed=0):
    directory.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        shot = east.simulate_shot(number, seed)
        columns = {"time": shot.time, "mode": shot.states + 1} | {
            n: shot.signals[n] for n in STATE_SIGNALS
        }
        pl.DataFrame(columns).head(3000).write_parquet(directory / f"shot_{number}.parquet")


def create_golem_device(path):
    source = {"kind": "files", "path": str(path), "settle_s": 0}
    return {"source": source, "signals": ALARM_SIGNALS, "disruptions": {"column": "left"}}


def create_east_device(path, classes=CLASSES, signals=STATE_SIGNALS):
    source = {"kind": "files", "path": str(path), "settle_s": 0}
    return {"source": source, "signals": signals, "states": {"column": "mode", "classes": classes}}


def create_preset_device(preset, data, shots=None, **changes):
    block = YAML(typ="safe").load(render_preset(preset, str(data), shots))["devices"][preset]
    return DeviceConfig(**block | changes)


def read_stored_shot(directory, number, name="d"):
    return read_shot(directory / name / f"{number}.parquet")


def get_finite_samples(shot, name):
    """Return the times and values at which a signal is not NaN."""
    is_finite = ~np.isnan(shot.signals[name])
    return shot.time[is_finite], shot.signals[name][is_finite]


def push_shot(stream, shot):
    """Push a shot in every supported form in turn: samples and blocks, by name and in order."""
    samples = shot.stack_signals(stream.signals)
    predictions = []
    for start in range(0, len(shot.time), 150):
        for index in range(start, min(start + 40, len(shot.time))):
            sample = dict(zip(stream.signals, samples[index], strict=True))
            predictions += stream.push(shot.time[index], sample if index % 2 else samples[index])
        block = slice(start + 40, start + 49)
        columns = {name: shot.signals[name][block] for name in stream.signals}
        predictions += stream.push(shot.time[block], columns)
        block = slice(start + 49, start + 150)
        predictions += stream.push(shot.time[block], samples[block])
    return predictions
