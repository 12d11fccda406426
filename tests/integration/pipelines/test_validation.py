"""`fusion predict`, `diff` and `review`, the gate's history, and a study without test shots."""

import io
import json
from contextlib import chdir
from types import SimpleNamespace

import polars as pl
import pytest

from fusion_cli.main import main
from pipelines.runs.promotion import find_best_runs
from pipelines.runs.records import get_study_records, load_run_records
from tests.support import factories, scenarios


def read_shot_table(driver, number=3):
    return pl.read_parquet(driver.root / "files" / f"shot_{number}.parquet")


def test_pipe_writes_statuses_and_exits_1_for_a_current_in_kiloamperes(
    initial_workspace, monkeypatch
):
    valid_table = read_shot_table(initial_workspace).with_columns(shot=1)
    invalid_table = valid_table.with_columns(pl.col("ip") / 1e3, shot=2)
    text = pl.concat([invalid_table, valid_table]).write_csv()
    buffer = io.BufferedReader(io.BytesIO(text.encode()))
    monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=buffer))
    result = initial_workspace.call_cli("predict", "alarm", "-", exit_code=1)
    assert "stdin, shot 2: signal ip is too small" in result.stderr
    table = pl.read_csv(io.StringIO(result.stdout), infer_schema_length=None)
    valid_rows = table.filter(shot=1)
    invalid_rows = table.filter(shot=2).filter(valid_rows["status"] != "no_plasma")
    assert valid_rows["probability"].null_count() == 0
    assert invalid_rows["probability"].null_count() == len(invalid_rows) > 0


def test_model_directory_predicts_without_a_workspace(initial_workspace, tmp_path, capsys):
    shots_directory = tmp_path / "shots"
    shots_directory.mkdir()
    read_shot_table(initial_workspace).write_parquet(shots_directory / "shot_3.parquet")
    (shots_directory / "labels.csv").write_text("shot,t_disrupt\n3,\n")
    with chdir(tmp_path):
        exit_code = main(["predict", str(initial_workspace.root / "champions/alarm"), "shots"])
    assert exit_code == 0
    expected = initial_workspace.call_cli("predict", "alarm", "files/shot_3.parquet").stdout
    assert capsys.readouterr().out == expected


def test_diff_gives_the_paired_figures_of_the_gate(retrained_workspace):
    result = json.loads(retrained_workspace.call_cli("diff", "alarm", 1, 2, "--json").stdout)
    decision = retrained_workspace.load_last_run().studies["alarm"].decision
    metric = result["metrics"]["shot_auc"]
    assert metric["difference"] == decision.metric_difference
    assert metric["low"] <= metric["difference"] <= metric["high"]
    split = retrained_workspace.load_split("alarm")
    assert result["shot_count"] == len(split.list_shots("train", "validation"))
    assert "coverage" in retrained_workspace.call_cli("diff", "alarm", 1, 2).stdout


@pytest.mark.slow
def test_gate_compares_with_the_best_champion_until_a_rollback(driver):
    first_run = driver.find_champion("alarm").run
    driver.update_params("disruption", "alarm", smooth_ms=300, promotion={"margin": 1})
    assert driver.run_nightly().studies["alarm"].decision.metric_difference < -0.03
    assert driver.find_champion("alarm").run != first_run

    driver.update_params("disruption", "alarm", false_alarm_budget=0.051, promotion={})
    decision = driver.run_nightly().studies["alarm"].decision
    assert decision.metric_difference == 0
    assert not decision.promote
    assert f"earlier champion of run {first_run}" in decision.reason

    driver.call_cli("rollback", "alarm", 2)
    records = get_study_records(load_run_records(driver.workspace), "alarm")
    assert find_best_runs(driver.find_champion("alarm"), records) == {}


@pytest.mark.slow
def test_study_without_test_shots_says_so_and_gets_a_champion(driver):
    driver.update_params("disruption", "alarm", split={"test": 0, "edition": 2})
    record = driver.run_nightly().studies["alarm"]
    assert record.status == "promoted"
    assert record.shots["test"] == 0
    assert record.metrics.development["shot_auc"].shots == scenarios.SHOT_COUNT
    assert "no test score" in driver.call_cli("runs").stdout
    driver.call_cli("status")


@pytest.mark.slow
def test_adopted_shots_only_train(driver):
    factories.write_golem_files(driver.root / "files", range(61, 66))
    driver.run_step("ingest")
    driver.call_cli("review", "alarm", "--out", "adopted.csv")
    labels = {"file": "labels.csv", "adopted": "adopted.csv"}
    driver.update_params("devices", "golem", disruptions=labels)
    assert driver.run_nightly().studies["alarm"].decision.new.shots < scenarios.SHOT_COUNT
    assert set(range(61, 66)) < set(driver.load_split("alarm").list_shots("train"))
    assert max(driver.load_split("alarm").fold_by_shot) <= scenarios.SHOT_COUNT
    assert "no adopted shot" in driver.call_cli("audit").stdout


@pytest.mark.slow
def test_champion_that_cannot_be_loaded_is_replaced(driver):
    champion_directory = driver.root / "champions/alarm" / driver.find_champion("alarm").run
    (champion_directory / "profile.safetensors").write_text("truncated")
    driver.update_params("disruption", "alarm", seed=1)
    decision = driver.run_nightly().studies["alarm"].decision
    assert decision.promote
    assert "cannot be loaded" in decision.reason
