import shutil

import numpy as np
import pytest
from ruamel.yaml import YAML

from fusion_core.config.device import DeviceConfig
from fusion_core.shots.duplicates import StoredShot, find_stored_duplicates
from fusion_core.shots.manifest import ShotManifest
from fusion_core.shots.parquet import load_labeled_shot
from fusion_core.shots.store import StoreIndex
from tests.support.ingestion import Store

DEVICE_NAMES = ["simulated-golem", "simulated-east"]


@pytest.mark.parametrize("name", DEVICE_NAMES)
@pytest.mark.parametrize("has_source", [True, False])
def test_store_is_upgraded_with_or_without_its_source(
    tmp_path, format1, monkeypatch, name, has_source
):
    workspace = format1 / "workspace"
    old_directory = workspace / "data/shots" / name
    old_index = StoreIndex.load(old_directory / "index.json")
    store = Store(tmp_path)
    store.manifest = ShotManifest.load(workspace / f"data/listings/{name}.json")
    shutil.copytree(old_directory, store.store_directory)
    shutil.copy(workspace / "simulated-labels.csv", tmp_path)
    if has_source:
        shutil.copytree(workspace / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    settings = YAML(typ="safe").load(workspace / "params.yaml")["devices"][name]
    settings["signals"]["added"] = {"optional": True}

    index = store.ingest_device(DeviceConfig(**settings))

    assert index.usable_shots.keys() == old_index.usable_shots.keys()
    assert index.outcomes == old_index.outcomes
    for number in index.usable_shots:
        expected = load_labeled_shot(old_directory, old_index, number)
        shot = store.load_shot(number)
        np.testing.assert_array_equal(shot.time, expected.time)
        np.testing.assert_array_equal(shot.states, expected.states)
        for signal, values in expected.signals.items():
            np.testing.assert_array_equal(shot.signals[signal], values)


def test_copies_are_found_in_a_store_without_signatures(format1):
    directory = format1 / "workspace/data/shots/simulated-golem"
    records = StoreIndex.load(directory / "index.json").usable_shots
    shots = {n: StoredShot(directory, n, record.digest) for n, record in records.items()}
    first_shot = min(shots)
    assert find_stored_duplicates(shots | {999: shots[first_shot]}) == {999: first_shot}
