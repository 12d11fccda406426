import shutil
from itertools import product

import h5py
import numpy as np
import polars as pl
import pytest

from fusion_core.config.device import DetectorConfig
from fusion_core.preprocessing.current_quench import detect_current_quench
from fusion_core.shots.comparison import is_same_discharge
from tests.support.copies import CHANGES, find_copies
from tests.support.ingestion import REAL_DATA_SETS, Store, create_preset_device


@pytest.fixture(scope="module")
def stores(tmp_path_factory, real_data):
    stores = {preset: Store(tmp_path_factory.mktemp(preset)) for preset in REAL_DATA_SETS}
    for preset, (path, _) in REAL_DATA_SETS.items():
        stores[preset].ingest_device(create_preset_device(preset, real_data / path))
    return stores


@pytest.mark.parametrize("preset", REAL_DATA_SETS)
def test_no_real_shot_is_quarantined(stores, preset):
    assert stores[preset].index.quarantine == {}
    assert len(stores[preset].index.usable_shots) == REAL_DATA_SETS[preset][1]


@pytest.mark.parametrize("preset", ["jet", "tcv", "tcv-lhd", "compass"])
def test_changed_copies_of_real_shots_are_found(stores, preset):
    store = stores[preset]
    numbers = list(store.index.usable_shots)[: len(CHANGES)]
    shots = [store.load_shot(number) for number in numbers]
    copies = [change(shots[i % len(shots)]) for i, change in enumerate(CHANGES.values())]
    expected = {len(shots) + i: i % len(shots) for i in range(len(copies))}
    assert find_copies(shots + copies) == expected


def test_short_real_shots_differ_even_when_compared_directly(stores):
    store = stores["cmod"]
    shots = sorted(map(store.load_shot, store.index.usable_shots), key=lambda s: s.time[-1])
    for shot, other_shot in product(shots[:6], shots[6:]):
        assert not is_same_discharge(shot, other_shot, 0, shot.sampling_step_s)


def test_default_detector_agrees_with_the_jet_labels(stores):
    store = stores["jet"]
    detected_classes = {True: [], False: []}
    for number, outcome in store.index.outcomes.items():
        detection = detect_current_quench(store.load_shot(number), DetectorConfig())
        detected_classes[outcome.disruptive].append(detection.verdict)
        if detection.verdict == "disruptive":
            assert 0 <= detection.time - outcome.t_disrupt < 0.7, number
    assert "normal" not in detected_classes[True]
    assert "disruptive" not in detected_classes[False]
    assert detected_classes[True].count("disruptive") >= 18
    assert detected_classes[False].count("normal") >= 89


def test_tcv_elm_markers_become_elm_times(stores, real_data):
    rows = pl.read_csv(real_data / "tcv-lhd/TCV_30268_apau_and_marceca_labeled.csv")
    expected = rows.filter(ELM_label=1)["time"]
    assert len(expected) > 0
    np.testing.assert_allclose(stores["tcv-lhd"].load_shot(30268).elm_times, expected, atol=1e-6)


def test_jddb_preset_uses_the_current_tag_that_the_files_have(tmp_path, real_data):
    path = shutil.copyfile(real_data / "formats/jddb/1057000.hdf5", tmp_path / "1057000.hdf5")
    with h5py.File(path, "r+") as file:
        file["data"].move("plasma current", "\\ip")
        expected_peak = 1e3 * np.abs(file["data/\\ip"]).max()
    index = Store(tmp_path / "workspace").ingest_device(create_preset_device("jddb", tmp_path))
    assert index.usable_shots[1057000].peak_current == pytest.approx(expected_peak)
