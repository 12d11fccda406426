"""PostgreSQL, S3, Dask, DDP and torchrun, as real processes on loopback."""

import json
import os
import shlex
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import pytest
import s3fs

from tests.support import scenarios
from tests.support.processes import (
    find_free_port,
    is_listening,
    run_in_background,
    run_prefect_server,
    wait_until,
)
from tests.support.servers import S3_ENVIRONMENT, run_s3_server
from tests.support.workspace import SCRIPTS, WorkspaceDriver

pytestmark = pytest.mark.slow
DASK_LOOPBACK_OPTIONS = (
    *("--host", "127.0.0.1"),
    *("--no-dashboard", "--dashboard-address", "127.0.0.1:0"),
)


@contextmanager
def run_postgres():
    initdb_paths = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not initdb_paths:
        pytest.skip("Debian's PostgreSQL is not installed")
    port = find_free_port()
    with TemporaryDirectory() as directory:
        options = {"cwd": directory}
        # PostgreSQL refuses to run as root.
        if os.geteuid() == 0:
            shutil.chown(directory, "postgres")
            options["user"] = "postgres"
        command = [initdb_paths[-1], "-D", directory, "-U", "prefect", "-A", "trust"]
        subprocess.run(command, check=True, **options)
        arguments = ("-D", directory, "-h", "127.0.0.1", "-p", port, "-k", directory)
        with run_in_background(initdb_paths[-1].with_name("postgres"), *arguments, **options):
            wait_until(lambda: is_listening(port))
            yield f"postgresql://prefect@127.0.0.1:{port}/postgres"


def test_prefect_on_postgresql(tmp_path):
    with run_postgres() as database_url:
        variables = {
            "PREFECT_API_DATABASE_CONNECTION_URL": database_url.replace("://", "+asyncpg://")
        }
        with run_prefect_server(tmp_path / "home", **variables) as url:
            scenarios.create_scenario(tmp_path / "workspace", url).run_fusion("run")
        query = "select count(*) from flow_run where state_name = 'Completed'"
        assert int(subprocess.check_output(["psql", "-tAc", query, database_url])) == 6


def test_push_and_pull_through_s3(tmp_path, monkeypatch):
    for name, value in S3_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    driver = scenarios.create_scenario(tmp_path / "workspace")
    with run_s3_server() as endpoint_url:
        s3fs.S3FileSystem(endpoint_url=endpoint_url).mkdirs("runs", exist_ok=True)
        driver.run_program("dvc", "remote", "add", "--default", "store", "s3://runs/lab")
        driver.run_program("dvc", "remote", "modify", "store", "endpointurl", endpoint_url)
        driver.run_nightly()
        driver.run_git("clone", driver.root, tmp_path / "clone")
        clone = WorkspaceDriver(tmp_path / "clone")
        clone.call_cli("pull", "--with-shots")
        assert "all are the same" in clone.call_cli("reproduce", "1").stdout
    arguments = ("predict", "alarm", "data/shots/golem/3.parquet")
    assert clone.call_cli(*arguments).stdout == driver.call_cli(*arguments).stdout


def test_two_dask_workers_match_one_machine(tmp_path, prefect_url):
    port = find_free_port()
    address = f"tcp://127.0.0.1:{port}"
    local = scenarios.create_scenario(tmp_path / "local", prefect_url)
    scenarios.add_states_study(local)
    (local.root / "files" / "shot_99.parquet").write_text("corrupt")
    distributed = local.copy_workspace(tmp_path / "distributed")
    distributed.set_params(operation={"dask_scheduler": address})
    env = local.create_environment(PREFECT_HOME=str(tmp_path / "home"), DO_NOT_TRACK="1")
    worker_options = ("--nworkers", 2, "--nthreads", 1, *DASK_LOOPBACK_OPTIONS)
    with (
        run_in_background("dask", "scheduler", "--port", port, *DASK_LOOPBACK_OPTIONS, env=env),
        run_in_background("dask", "worker", address, *worker_options, env=env),
    ):
        wait_until(lambda: is_listening(port))
        for driver in (local, distributed):
            driver.run_fusion("ingest")
            driver.run_fusion("compare", "alarm", "--models", "reptree", "lda", "--repeats", 1)
            driver.run_fusion("compare", "states", "--parts", "classes", "--repeats", 2)
        with pytest.importorskip("distributed").Client(address) as client:
            task_counts = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(task_counts) == 2
    assert min(task_counts.values()) > 0
    directories = ("data/shots", "reports/states")
    assert distributed.hash_files(*directories) == local.hash_files(*directories)
    expected, actual = (
        pl.read_csv(driver.root / "reports/alarm/compare/by_shot.csv").drop("fit_s")
        for driver in (local, distributed)
    )
    assert actual.equals(expected)


def create_single_and_parallel_studies(root, **parallel_settings):
    driver = scenarios.create_scenario(root, shot_count=0, disruption={})
    settings = {"windows_per_epoch": 96, "batch_size": 16}
    scenarios.add_states_study(driver, **settings)
    driver.update_params("elm", "parallel", **scenarios.STATES_STUDY, **parallel_settings)
    driver.update_params("elm", "parallel", **settings)
    return driver


def assert_training_curves_match(driver):
    expected_epochs, actual_epochs = (
        json.loads((driver.root / "models" / study / "model.json").read_text())["epochs"]
        for study in ("states", "parallel")
    )
    assert actual_epochs != expected_epochs
    for actual, expected in zip(actual_epochs, expected_epochs, strict=True):
        assert actual == pytest.approx(expected, abs=2e-3)
        assert actual["validation_samples"] == expected["validation_samples"]


def test_two_ddp_processes_match_one(tmp_path):
    driver = create_single_and_parallel_studies(tmp_path, devices=2)
    driver.run_nightly("states", "parallel")
    assert_training_curves_match(driver)


def test_two_torchrun_launches_match_one_process(tmp_path, monkeypatch):
    driver = create_single_and_parallel_studies(tmp_path, nodes=2)
    record = driver.run_nightly("states", "parallel", failing=["study parallel"])
    assert "FUSION_LAUNCHER" in record.failures["study parallel"]
    options = f"--nnodes 2 --master-addr 127.0.0.1 --master-port {find_free_port()} --no-python"
    torchrun = shlex.quote(str(SCRIPTS / "torchrun"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    stage_command = (SCRIPTS / "fusion-stage", "train", "parallel", "elm")
    with run_in_background(
        "torchrun", *options.split(), "--node-rank", 1, *stage_command, cwd=tmp_path
    ) as second_node:
        monkeypatch.setenv("FUSION_LAUNCHER", f"{torchrun} {options} --node-rank 0")
        driver.run_nightly("parallel")
        assert second_node.wait(60) == 0
    assert_training_curves_match(driver)
