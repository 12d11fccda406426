"""`fusion run` with Prefect, DVC and git, on one study of each task."""

import sqlite3
import subprocess
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from fusion_core.serving.loading import load_model
from tests.support import factories, scenarios
from tests.support.browser import open_page
from tests.support.processes import run_in_background
from tests.support.servers import run_http_server
from tests.support.workspace import WorkspaceDriver

# Logs each process and each host that a Python socket addresses, and blocks all but loopback.
SOCKET_MONITOR = """
import sys
def record(name, text):
    with open({directory!r} + "/" + name, "a") as log:
        print(text, file=log)
def monitor_socket(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.getaddrinfo", "socket.gethostbyname"):
        address = arguments[0] if "get" in event else arguments[1]
        host = address[0] if isinstance(address, tuple) else address
        host = host.decode() if isinstance(host, bytes) else str(host)
        record("hosts", host)
        if host not in ("127.0.0.1", "localhost"):
            raise OSError("not loopback")
record("processes", " ".join(sys.orig_argv))
sys.addaudithook(monitor_socket)
"""
MARKUP_FILE_NAME = "<img src=x onerror=alert(1)>&.csv"


@dataclass(frozen=True)
class InitialRun:
    driver: WorkspaceDriver
    result: subprocess.CompletedProcess
    log_directory: Path
    proxy_request_count: int


@pytest.fixture(scope="module")
def initial_run(tmp_path_factory):
    """A first run in an awkward but ordinary environment, on the embedded Prefect server.

    The path has a space and an accent, `http_proxy` is set, the user's global ignore file matches
    DVC's files, and the user has a staged change.
    """
    directory = tmp_path_factory.mktemp("initial")
    driver = scenarios.create_scenario(directory / "lab é")
    scenarios.add_states_study(driver)
    (driver.root / "files" / MARKUP_FILE_NAME).write_text("<b>")
    driver.run_git("add", "labels.csv")
    (directory / "sitecustomize.py").write_text(SOCKET_MONITOR.format(directory=str(directory)))
    (directory / "git").mkdir()
    (directory / "git" / "ignore").write_text("*.lock\n*.yaml\n")
    python_path = [str(directory), driver.create_environment().get("PYTHONPATH")]
    with run_http_server(directory / "git") as proxy:
        result = driver.run_fusion(
            "run",
            PYTHONPATH=":".join(filter(None, python_path)),
            XDG_CONFIG_HOME=str(directory),
            http_proxy=proxy.url,
            no_proxy="",
            NO_PROXY="",
        )
        return InitialRun(driver, result, directory, len(proxy.request_counts))


@pytest.fixture
def driver(initial_run):
    return initial_run.driver


def test_first_run_scores_records_and_promotes(initial_run, driver):
    expected_texts = ("shot_auc", "macro_f1", "interval", "baseline")
    assert all(text in initial_run.result.stdout for text in expected_texts)
    assert "Warning" not in initial_run.result.stderr
    run_name = driver.read_json("runs")[0]["name"]
    assert run_name in driver.call_cli("runs").stdout
    for study, task in (("alarm", "disruption"), ("states", "elm")):
        assert driver.find_champion(study).run == run_name
        assert load_model(driver.root / "champions" / study).metadata.task == task
    tagged_paths = set(driver.run_git("ls-tree", "-r", "--name-only", f"run/{run_name}").split())
    expected_paths = {"dvc.lock", "params.yaml", "data/listings/east.json", "data/splits/alarm.csv"}
    assert expected_paths < tagged_paths


def test_run_leaves_branch_and_index_unchanged(driver):
    assert driver.run_git("log", "--format=%s") == "Create the workspace\n"
    assert driver.run_git("diff", "--cached", "--name-only") == "labels.csv\n"


def test_audit_checks_every_model_against_its_shots(driver):
    audits = driver.read_json("audit")["models"]
    studies = ("alarm", "states")
    kinds = ("latest model", "champion")
    assert set(audits) == {f"{study}, {kind}" for study in studies for kind in kinds}
    for name, audit in audits.items():
        split = driver.load_split(name.partition(",")[0])
        shot_counts = [check["shots"] for check in audit["checks"]]
        assert len(shot_counts) >= 3
        assert max(shot_counts) == len(split.split_by_shot)
        assert all(check["offenders"] == [] for check in audit["checks"])


def test_only_loopback_is_contacted_and_not_through_the_proxy(initial_run):
    assert "fusion-stage train states" in (initial_run.log_directory / "processes").read_text()
    hosts = set((initial_run.log_directory / "hosts").read_text().split())
    assert {"127.0.0.1"} <= hosts <= {"127.0.0.1", "localhost"}
    assert initial_run.proxy_request_count == 0


def test_idle_run_is_a_prefect_flow_run_that_starts_no_stage_process(driver):
    assert "states unchanged" in driver.run_fusion("run").stdout
    assert sorted(driver.list_executed_stages()) == ["code", "discover@east", "discover@golem"]
    assert "fusion-stage" not in (driver.root / ".fusion" / "dvc.log").read_text()
    with closing(sqlite3.connect(driver.root / ".fusion" / "prefect" / "prefect.db")) as database:
        flow_runs = database.execute(
            "select flow_run.id, state_name from flow_run join flow on flow.id = flow_id "
            "where flow.name = 'nightly' order by start_time"
        ).fetchall()
        query = "select name from task_run where flow_run_id = ? and state_name = 'Completed'"
        task_names = {name.split()[0] for (name,) in database.execute(query, flow_runs[-1][:1])}
    assert [state for _, state in flow_runs] == ["Completed", "Completed"]
    assert {"record", "report", "push"} < task_names


def test_report_renders_offline_and_markup_stays_text(driver):
    (report_path,) = driver.root.glob("reports/0001-*.html")
    with open_page(report_path, 375) as page:
        text = page.inner_text("body")
        assert all(part in text for part in (MARKUP_FILE_NAME, "alarm", "states", "Lineage"))
        assert page.locator(".js-plotly-plot").count() >= 8
        assert page.locator("img").count() == 0


def test_predict_writes_plot_intervals_and_elms(driver, tmp_path):
    factories.write_east_files(tmp_path, [90])
    driver.run_fusion(
        *("predict", "states", tmp_path / "shot_90.parquet"),
        *("--plot", tmp_path / "plot.html"),
        *("--intervals", tmp_path / "intervals.csv"),
        *("--elms", tmp_path / "elms.csv"),
    )
    intervals = pl.read_csv(tmp_path / "intervals.csv")
    assert len(intervals) > 1
    assert intervals["start"][1:].to_list() == intervals["end"][:-1].to_list()
    expected_columns = {"shot", "time", "state", "size", "frequency_hz", "energy_lost_j"}
    assert expected_columns <= set(pl.read_csv(tmp_path / "elms.csv").columns)
    assert "Predictions of states" in (tmp_path / "plot.html").read_text()


def test_pipe_is_answered_row_by_row_with_the_values_of_the_file(driver, tmp_path):
    factories.write_golem_files(tmp_path, [501])
    path = tmp_path / "shot_501.parquet"
    expected = load_model(driver.root / "champions" / "alarm").predict_file(path).drop("shot")
    lines = pl.read_parquet(path).write_csv(separator=";").encode().splitlines(keepends=True)
    # Unbuffered, since communicate() omits what readline() has read ahead.
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with run_in_background("fusion", "predict", "alarm", "-", cwd=driver.root, **pipes) as process:
        process.stdin.write(b"".join(lines[:20]))
        early_output = b"".join(process.stdout.readline() for _ in range(3))
        late_output = process.communicate(b"".join(lines[20:]))[0]
    actual = pl.read_csv(early_output + late_output, schema_overrides=expected.schema)
    assert_frame_equal(actual.drop("shot"), expected, abs_tol=1e-4)
