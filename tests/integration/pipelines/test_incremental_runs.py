"""What a run recomputes, and what it must leave unchanged."""

import json

import polars as pl
import pytest

from tests.support import factories, scenarios


def test_idle_run_trains_nothing_and_keeps_one_report(driver):
    for _ in range(2):
        assert driver.run_nightly().studies["alarm"].status == "unchanged"
        assert driver.list_executed_stages() == ["code", "discover@golem"]
    report_numbers = sorted(path.name[:4] for path in driver.root.glob("reports/*.html"))
    assert report_numbers == ["0001", "0003"]
    assert driver.run_dvc_repro() == ["code"]


def test_new_shots_alone_are_converted_and_the_model_is_retrained(driver):
    previous_split = driver.load_split("alarm").split_by_shot
    shot_paths = list(driver.root.glob("data/shots/golem/*.parquet"))
    modification_times = [path.stat().st_mtime_ns for path in shot_paths]
    scenarios.add_shots(driver, range(41, 47))
    (driver.root / "files" / "shot_99.parquet").write_text("corrupt")
    (driver.root / "files" / "shot_98.xyz").write_text("unknown format")
    driver.workspace.get_split_path("alarm").unlink()

    record = driver.run_nightly().studies["alarm"]
    assert len(shot_paths) == scenarios.SHOT_COUNT
    assert [path.stat().st_mtime_ns for path in shot_paths] == modification_times
    assert previous_split.items() < driver.load_split("alarm").split_by_shot.items()
    assert "disruption-train@alarm" in driver.list_executed_stages()
    assert record.status == ("promoted" if record.decision.promote else "rejected")
    assert record.drift.shots == 6
    status_text = driver.call_cli("status").stdout
    assert "shot_99.parquet" in status_text
    assert "shot_98.xyz" in status_text
    skipped_files = driver.read_json("status")["devices"]["golem"]["skipped_files"]
    assert [name.rpartition("/")[2] for name in skipped_files] == ["shot_98.xyz"]


@pytest.mark.slow
@pytest.mark.guarantee
def test_altering_test_shots_changes_no_fitted_value(initial_workspace, tmp_path):
    driver = initial_workspace.copy_workspace(tmp_path / "copy")
    model_hashes = driver.hash_files("models")
    report_hashes = driver.hash_files("reports/alarm")
    for shot in driver.load_split("alarm").list_shots("test"):
        path = driver.root / "files" / f"shot_{shot}.parquet"
        pl.read_parquet(path).with_columns(-pl.col("z"), pl.col("p_rad") * 1.5).write_parquet(path)
    assert driver.run_nightly().studies["alarm"].status == "unchanged"
    assert "disruption-train@alarm" in driver.list_executed_stages()
    assert driver.hash_files("models") == model_hashes
    assert driver.hash_files("reports/alarm") != report_hashes


def test_leak_fails_the_audit_and_the_run(driver):
    metadata_path = driver.workspace.get_model_directory("alarm") / "model.json"
    metadata = json.loads(metadata_path.read_text())
    leaked_shot = driver.load_split("alarm").list_shots("test")[0]
    metadata["tuned_on"]["threshold"] = [leaked_shot]
    metadata_path.write_text(json.dumps(metadata))
    driver.run_program("dvc", "commit", "--force", "disruption-train@alarm")
    assert f"FAILS for shot {leaked_shot}" in driver.call_cli("audit", exit_code=1).stdout
    assert "audit" in driver.run_nightly(failing=["study alarm"]).failures["study alarm"]
    assert driver.find_champion("alarm").run.startswith("0001")


def test_edited_split_is_refused_and_never_recorded(driver):
    path = driver.workspace.get_split_path("alarm")
    original_text = path.read_text()
    path.write_text(original_text.replace("test", "train", 1))
    record = driver.run_nightly(failing=["study alarm"])
    assert "data/splits/alarm.csv" in record.failures["study alarm"]
    assert driver.run_git("show", f"run/{record.name}:data/splits/alarm.csv") == original_text


@pytest.mark.slow
def test_label_suggestions_train_nothing_until_adopted(driver):
    factories.write_golem_files(driver.root / "files", range(61, 66))
    assert driver.run_step("ingest") == {}
    driver.call_cli("review", "alarm")
    suggestions = pl.read_csv(driver.root / "reports/alarm/review.csv")
    assert set(suggestions["shot"]) == set(range(61, 66))
    assert max(driver.load_split("alarm").split_by_shot) == scenarios.SHOT_COUNT

    suggestions.write_csv(driver.root / "adopted.csv")
    labels = {"file": "labels.csv", "adopted": "adopted.csv"}
    driver.update_params("devices", "golem", disruptions=labels)
    assert driver.run_step("split") == {}
    assert set(suggestions["shot"]) < set(driver.load_split("alarm").list_shots("train"))
    assert driver.read_json("status")["devices"]["golem"]["label_origins"]["model-labelled"] == 5


@pytest.mark.slow
@pytest.mark.guarantee
def test_plain_dvc_gives_identical_bytes_in_another_directory(initial_workspace, tmp_path):
    driver = scenarios.create_scenario(tmp_path / "another name")
    assert "Ran experiment" in driver.run_program("dvc", "exp", "run", "--name", "first").stdout
    directories = (*scenarios.RESULT_DIRECTORIES, "reports/alarm")
    assert driver.hash_files(*directories) == initial_workspace.hash_files(*directories)

    table = driver.run_program("dvc", "exp", "show", "--csv").stdout
    experiment = pl.read_csv(table.encode()).filter(Experiment="first").row(0, named=True)
    metrics = driver.workspace.load_headline_metrics("alarm")
    assert experiment["development.shot_auc.value"] == metrics.development["shot_auc"].value
    assert experiment["disruption.alarm.model"] == scenarios.ALARM_STUDY["model"]
    difference = driver.run_program("dvc", "metrics", "diff")
    assert "development.shot_auc.value" in difference.stdout
    assert difference.stderr == ""


@pytest.mark.slow
def test_dvc_plots_and_graph_cover_both_tasks(driver):
    scenarios.add_states_study(driver)
    driver.run_dvc_repro()
    assert "elm-knowledge@states" in driver.run_program("dvc", "dag").stdout
    driver.run_program("dvc", "plots", "show")
    plots = (driver.root / "dvc_plots" / "index.html").read_text()
    assert "false alarm rate" in plots
    assert "confidence" in plots
    driver.update_params("elm", "states", cases=100)
    expected_stages = ["elm-knowledge@states", "elm-train@states", "elm-evaluate@states"]
    assert driver.run_dvc_repro() == ["code", *expected_stages]
