"""Commands that start no flow."""

import subprocess
import sys
from importlib.metadata import version

import polars as pl
import pytest

from fusion_cli.main import main
from fusion_core.serving.loading import load_model
from tests.support import factories, scenarios
from tests.support.workspace import WorkspaceDriver


@pytest.fixture(scope="module")
def new_workspace(tmp_path_factory):
    driver = WorkspaceDriver(tmp_path_factory.mktemp("new"))
    driver.call_cli("init", ".")
    return driver


def test_flow_process_imports_no_numerical_library():
    """An idle run is fast only if these are left to the worker, which starts concurrently."""
    code = "import sys, fusion_cli.flow_runner, pipelines.workflow.nightly; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"numba", "scipy", "torch", "sklearn", "dvc"} & set(modules)


def test_help_imports_no_library():
    code = "import sys, fusion_cli.main as m; m.create_parser().format_help(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "fusion_cli.commands.run" in modules
    assert not {"numpy", "pydantic", "rich", "prefect", "fusion_core.errors"} & set(modules)


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert capsys.readouterr().out == f"fusion {version('fusion-platform')}\n"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("fusion rol", ["rollback"]),
        ("fusion run sim-", ["sim-golem-alarm", "sim-east-states"]),
        ("fusion init lab --preset cm", ["cmod"]),
    ],
)
def test_shell_completion(new_workspace, tmp_path, line, expected):
    assert "_ARGCOMPLETE" in new_workspace.call_cli("completion", "bash").stdout
    output_path = tmp_path / "completions"
    new_workspace.run_fusion(
        _ARGCOMPLETE="1",
        _ARGCOMPLETE_STDOUT_FILENAME=str(output_path),
        COMP_LINE=line,
        COMP_POINT=str(len(line)),
    )
    assert output_path.read_text().split() == expected


@pytest.mark.parametrize(
    ("command_line", "exit_code", "message"),
    [
        ("init .", 2, "already has a params.yaml"),
        ("init new --preset jett --data .", 2, "Did you mean jet"),
        ("init new --preset jet", 2, "needs --data"),
        ("init new --preset jet --data nowhere", 2, "does not exist"),
        ("run sim-golem-alarn", 2, "Did you mean sim-golem-alarm"),
        ("ingest nothing", 2, "Choose from: sim-golem, sim-east"),
        ("predict sim-golem-alarm params.yaml", 1, "has no champion yet"),
        ("compare sim-golem-alarm --repeats 0", 2, "--repeats must be"),
        ("gc --keep 0", 2, "--keep must be at least 1"),
        ("reproduce 1", 2, "there is no run 1"),
        ("audit", 1, "no model to audit"),
    ],
)
def test_usage_error_is_one_line(new_workspace, command_line, exit_code, message):
    (line,) = new_workspace.call_cli(*command_line.split(), exit_code=exit_code).stderr.splitlines()
    assert message in line
    assert not (new_workspace.root / "new").exists()


def test_status_needs_a_workspace_and_says_simulated(new_workspace, tmp_path):
    assert "fusion init" in WorkspaceDriver(tmp_path).call_cli("status", exit_code=2).stderr
    assert new_workspace.call_cli("status").stdout.count("simulated") == 2


def test_predict_labels_valid_files_and_names_the_invalid_one(initial_workspace, tmp_path):
    factories.write_golem_files(tmp_path, (501, 502))
    (tmp_path / "503.csv").write_text("time,other\n0,1\n1,2\n")
    output_path = tmp_path / "output" / "rows.parquet"
    arguments = ("predict", "alarm", tmp_path, "--out", output_path)
    assert "503.csv" in initial_workspace.call_cli(*arguments, exit_code=1).stderr
    table = pl.read_parquet(output_path)
    assert {"shot", "time", "probability", "alarm", "causes"} <= set(table.columns)
    assert set(table["shot"]) == {501, 502}
    input_path = tmp_path / "shot_501.parquet"
    result = initial_workspace.call_cli(
        "predict", "alarm", input_path, "--out", input_path, exit_code=2
    )
    assert "one of the input files" in result.stderr


def test_export_is_self_contained_and_overwrites_nothing(initial_workspace, tmp_path):
    initial_workspace.call_cli("export", "alarm", tmp_path / "model")
    champion = load_model(initial_workspace.root / "champions" / "alarm")
    assert load_model(tmp_path / "model").metadata == champion.metadata
    assert "shot_auc" in (tmp_path / "model" / "README.md").read_text()
    assert "empty" in initial_workspace.call_cli("export", "alarm", tmp_path, exit_code=2).stderr


def test_compare_writes_its_tables(driver):
    driver.call_cli("compare", "alarm", "--models", "two_horizons", "--repeats", "1")
    table = pl.read_csv(driver.root / "reports/alarm/compare/by_shot.csv")
    assert table["shot_auc_low"].max() > 0.5


def test_failing_device_and_study_stop_no_other_in_a_copy_without_git(driver):
    (driver.root / ".git").rename(driver.root.parent / "git")
    factories.write_golem_files(driver.root / "few", range(101, 104))
    driver.update_params("devices", "few", **factories.create_golem_device("few"))
    driver.update_params("devices", "absent", **factories.create_golem_device("absent"))
    for device in ("few", "absent"):
        study = scenarios.ALARM_STUDY | {"device": device}
        driver.update_params("disruption", f"{device}-alarm", **study)

    record = driver.run_nightly(failing=["device absent", "study few-alarm"])
    assert "3 shots are labeled" in record.failures["study few-alarm"]
    expected = {"alarm": "unchanged", "few-alarm": "failed", "absent-alarm": "failed"}
    assert driver.get_statuses() == expected
    assert len(list(driver.root.glob("data/shots/few/*.parquet"))) == 3
    assert record.failures["study few-alarm"] in driver.call_cli("runs").stdout
