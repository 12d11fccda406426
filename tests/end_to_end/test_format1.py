"""Workspaces, exports and models of format 1 open in this release. See tests/fixtures."""

import json

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import fusion_core
from pipelines.runs.records import find_run, load_run_records
from pipelines.runs.reproduction import reproduce_run
from tests.support.workspace import WorkspaceDriver

STUDIES = ("alarm", "states")
FIRST_RUN = "0001-20270106"
MODEL_PATHS = [
    *(f"exports/{study}" for study in STUDIES),
    *(f"workspace/champions/{study}/{FIRST_RUN}" for study in STUDIES),
    *(f"models/alarm-{kind}" for kind in ("stacking", "voting", "knn", "lightgbm")),
    "models/states-crosslinear",
]


def assert_predictions_unchanged(model, format1, model_path):
    study = "alarm" if "alarm" in model_path else "states"
    expected_table = pl.read_parquet(format1 / "expected" / f"{model_path}.parquet")
    for (shot, causal), expected in expected_table.group_by("shot", "causal"):
        input_path = format1 / "inputs" / study / f"simulated_{shot}.parquet"
        actual = model.predict_file(input_path, causal=causal)
        expected = expected.drop("causal")
        assert_frame_equal(actual.select(expected.columns), expected, abs_tol=1e-4)


def assert_contains(actual, expected):
    """Assert equality, except that dictionaries in `actual` may have further keys."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected


@pytest.mark.parametrize("model_path", MODEL_PATHS)
def test_stored_model_predicts_same_values(format1, model_path):
    assert_predictions_unchanged(fusion_core.load_model(format1 / model_path), format1, model_path)


def test_workspace_keeps_history_retrains_and_rolls_back(format1, tmp_path):
    driver = WorkspaceDriver(format1 / "workspace").copy_workspace(tmp_path / "workspace")
    expected_runs = json.loads((format1 / "expected" / "runs.json").read_text())
    expected_status = json.loads((format1 / "expected" / "status.json").read_text())
    expected_splits = {study: driver.load_split(study) for study in STUDIES}
    assert_contains(driver.read_json("runs"), expected_runs)
    assert_contains(driver.read_json("status")["studies"], expected_status["studies"])

    driver.run_nightly()
    *earlier_runs, new_run = driver.read_json("runs")
    assert_contains(earlier_runs, expected_runs)
    assert_contains(driver.read_json("status")["devices"], expected_status["devices"])
    for study in STUDIES:
        assert new_run["studies"][study]["status"] != "failed"
        assert new_run["studies"][study]["shots"] == expected_runs[-1]["studies"][study]["shots"]
        assert driver.load_split(study).split_by_shot == expected_splits[study].split_by_shot
        driver.call_cli("rollback", study, FIRST_RUN)
        champion = fusion_core.load_model(driver.root / "champions" / study)
        assert_predictions_unchanged(champion, format1, f"workspace/champions/{study}/{FIRST_RUN}")


@pytest.mark.slow
def test_format1_run_can_be_reproduced_and_collected(format1, tmp_path):
    driver = WorkspaceDriver(format1 / "workspace").copy_workspace(tmp_path / "workspace")
    run = find_run(load_run_records(driver.workspace), FIRST_RUN)
    artifacts = reproduce_run(driver.workspace, run, ["alarm"])
    is_identical = {artifact.path: artifact.is_identical for artifact in artifacts}
    assert is_identical["data/splits/alarm.csv"]
    assert "models/alarm" in is_identical
    assert "Runs kept whole: 0002-" in driver.call_cli("gc", "--keep", "1").stdout
