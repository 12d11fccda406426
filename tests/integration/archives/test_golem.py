import shutil

import numpy as np
import polars as pl
import pytest

from fusion_core.errors import DataError
from tests.support.ingestion import Store, create_preset_device
from tests.support.servers import FAULTS, run_http_server

CONNECTION = {"timeout_s": 0.6, "backoff_s": 0.001, "retries": 2}
RESULTS_PATH = "Diagnostics/BasicDiagnostics/Results"
CURRENT_FILES = {
    "ip": ("Ip.csv", 1e3),
    "v_loop": ("U_loop.csv", 1),
    "bt": ("Bt.csv", 1),
    "n_e": ("ne_lav.csv", 1),
    "z": ("CameraVerticalPosition", 1e-3),
}
EARLY_FILES = {"ip": "plasma_current", "v_loop": "loop_voltage"}


@pytest.fixture
def server(real_data):
    with run_http_server(real_data / "golem") as server:
        yield server


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path)


def run_ingestion(store, server, shots, **changes):
    device = create_preset_device("golem", server.url, shots, connection=CONNECTION, **changes)
    return store.ingest_device(device)


def read_served_signals(directory, number):
    for name, (file_name, factor) in CURRENT_FILES.items():
        for path in directory.glob(f"shots/{number}/**/{file_name}"):
            yield name, np.genfromtxt(path, delimiter=",") * (1e-3, factor)
    for name, file_name in EARLY_FILES.items():
        for path in directory.glob(f"utils/data/{number}/{file_name}"):
            yield name, np.loadtxt(path)


def test_every_shot_is_read_and_no_clear_verdict_is_contradicted(store, server, real_data):
    directory = real_data / "golem"
    model_labels = dict(pl.read_csv(directory / "verdicts.csv").select("shot", "verdict").rows())
    index = run_ingestion(store, server, ",".join(map(str, model_labels)))

    assert index.quarantine.keys() == {"44687", "51851", "51852"}
    assert all(reason.startswith("no plasma") for reason in index.quarantine.values())
    expected = {s: label for s, label in model_labels.items() if label in ("normal", "disruptive")}
    actual = {shot: index.detections[shot].verdict for shot in expected}
    disagreements = [actual[shot] for shot in expected if actual[shot] != expected[shot]]
    assert disagreements in ([], ["unsure"], ["unsure"] * 2)
    unsure_shots = {s for s, detection in index.detections.items() if detection.verdict == "unsure"}
    assert index.outcomes.keys() == index.usable_shots.keys() - unsure_shots
    assert {outcome.origin for outcome in index.outcomes.values()} == {"detector"}

    compared_count = 0
    for number in index.usable_shots:
        shot = store.load_shot(number)
        for name, rows in read_served_signals(directory, number):
            expected_samples = rows[np.isfinite(rows).all(1)].T
            np.testing.assert_allclose(shot.get_finite_samples(name), expected_samples, 1e-9)
            compared_count += 1
    assert compared_count == 2 * 17 + 3 * 3


def test_local_copy_gives_the_same_shots_as_the_server(tmp_path, store, server, real_data):
    device = create_preset_device("golem", real_data / "golem", "44805")
    assert Store(tmp_path / "local").ingest_device(device) == run_ingestion(store, server, "44805")


def test_signals_of_the_paper_are_derived(store, server):
    run_ingestion(store, server, "46485")
    signals = store.load_shot(46485).signals
    peak = {name: values[np.nanargmax(signals["ip"])] for name, values in signals.items()}
    assert peak["p_input"] == pytest.approx(peak["v_loop"] * peak["ip"])
    assert peak["q95"] == pytest.approx(90.3 * peak["bt"] / (peak["ip"] / 1e3), rel=1e-3)
    assert peak["n_greenwald"] == pytest.approx(4.41e18 * peak["ip"] / 1e3, rel=1e-2)
    np.testing.assert_allclose(signals["n_e_line"], 0.17 * signals["n_e"])


@pytest.mark.parametrize("fault", FAULTS)
def test_transient_fault_is_retried(tmp_path, server, fault):
    expected = run_ingestion(Store(tmp_path / "baseline"), server, "14400,51848")
    paths = {path for path in server.request_counts if path.endswith(("Ip.csv", "loop_voltage"))}
    server.request_counts.clear()
    server.select_fault = lambda path, attempt: fault if path in paths and attempt == 1 else None
    assert run_ingestion(Store(tmp_path / "with_fault"), server, "14400,51848") == expected
    assert max(server.request_counts.values()) == 2


@pytest.mark.parametrize("fault", FAULTS)
def test_outage_is_not_a_missing_signal(tmp_path, store, server, fault):
    before = run_ingestion(store, server, "51848")
    server.select_fault = lambda path, attempt: fault
    assert run_ingestion(store, server, "51848,51849") == before
    assert "51849 will be requested again" in store.manifest.errors[0]
    server.select_fault = lambda path, attempt: None
    expected = run_ingestion(Store(tmp_path / "baseline"), server, "51849").conversions[51849]
    assert run_ingestion(store, server, "51848,51849").conversions[51849] == expected
    assert store.manifest.errors == ()


@pytest.mark.parametrize("fault", ["html", "empty"])
def test_signal_that_is_always_html_or_empty_is_missing(store, server, fault):
    server.select_fault = lambda path, attempt: fault if path.endswith("ne_lav.csv") else None
    record = run_ingestion(store, server, "46485").conversions[46485]
    assert record.quality_flags["n_e"] == "has no values"
    assert store.manifest.errors == ()


def test_failing_server_receives_few_requests(store, server):
    server.select_fault = lambda path, attempt: "500"
    with pytest.raises(DataError, match="HTTP 500"):
        run_ingestion(store, server, "50000-50999")
    assert server.request_counts.total() <= 15


def test_shots_that_always_fail_do_not_block_later_ones(store, server):
    run_ingestion(store, server, "14400")
    server.select_fault = lambda path, attempt: "500" if "/5000" in path else None
    for _ in range(2):
        index = run_ingestion(store, server, "14400,50001-50005,51848")
    assert list(index.usable_shots) == [14400, 51848]


def test_latest_is_followed_and_no_file_is_fetched_twice(tmp_path, store, real_data):
    directory = tmp_path / "archive" / "shots"
    for shot in ("51848", "51849"):
        shutil.copytree(
            real_data / "golem/shots" / shot, directory / shot, copy_function=shutil.copy
        )
    (directory / "0").mkdir()
    (directory / "0/shot_no").write_text("51848\n")
    with run_http_server(directory.parent) as server:
        assert list(run_ingestion(store, server, "latest").usable_shots) == [51848]
        (directory / "0/shot_no").write_text("51849\n")
        server.select_fault = lambda path, attempt: "404" if path.endswith("Ip.csv") else None
        assert "serves no current" in run_ingestion(store, server, "latest").quarantine["51849"]
        server.select_fault = lambda path, attempt: None
        assert list(run_ingestion(store, server, "latest").usable_shots) == [51848, 51849]
        assert server.request_counts[f"/shots/51848/{RESULTS_PATH}/Ip.csv"] == 1
        assert server.request_counts[f"/shots/51849/{RESULTS_PATH}/U_loop.csv"] == 1


def test_label_table_overrides_the_detector(tmp_path, store, server):
    (path := tmp_path / "labels.csv").write_text("shot,t_disrupt\n51848,\n")
    detector = create_preset_device("golem", server.url, "1").disruptions.detector
    labels = {"file": str(path), "detector": detector}
    outcomes = run_ingestion(store, server, "51848,51849", disruptions=labels).outcomes
    actual = {shot: (outcome.disruptive, outcome.origin) for shot, outcome in outcomes.items()}
    assert actual == {51848: (False, "label file"), 51849: (True, "detector")}
