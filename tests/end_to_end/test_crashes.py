"""Durability: after a kill, a full disk or a concurrent run, nothing is lost."""

import os
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import psutil
import pytest

from fusion_core.serving.loading import load_model
from tests.support import factories, scenarios
from tests.support.processes import kill_remaining_processes, run_in_background
from tests.support.workspace import WorkspaceDriver

pytestmark = pytest.mark.slow
# When to kill, as fractions of the duration of an undisturbed run.
KILL_TIME_FRACTIONS = 0.9 * np.random.default_rng(6).random(22)
GUARANTEE_KILL_TIME_FRACTIONS = (0.3, 0.55, 0.8)


@dataclass(frozen=True)
class CrashScenario:
    """A workspace with unprocessed new shots, and the results of an undisturbed run on it."""

    driver: WorkspaceDriver
    expected_results: dict
    duration_s: float

    @classmethod
    def from_driver(cls, driver):
        driver.run_nightly()
        scenarios.add_shots(driver, range(41, 47))
        factories.write_east_files(driver.root / "east", [7])
        undisturbed = driver.copy_workspace(driver.root.with_name("undisturbed"))
        start_time = time.monotonic()
        undisturbed.run_fusion("run")
        return cls(driver, hash_results(undisturbed), time.monotonic() - start_time)

    def assert_recovers(self, driver):
        champion = load_model(driver.root / "champions" / "alarm")
        assert len(champion.predict_file(driver.root / "files" / "shot_1.parquet")) > 0
        driver.run_fusion("run")
        assert hash_results(driver) == self.expected_results

    def assert_survives_kill(self, directory, time_fraction, kill):
        driver = self.driver.copy_workspace(directory / "workspace")
        env = driver.create_environment(CRASH_TEST_ID=str(directory))
        options = {"cwd": driver.root, "env": env, "start_new_session": True}
        with run_in_background("fusion", "run", **options) as process:
            time.sleep(self.duration_s * time_fraction)
            with suppress(ProcessLookupError):
                kill(process.pid, signal.SIGKILL)
        orphans = [
            process
            for process in psutil.process_iter(["environ"])
            if (process.info["environ"] or {}).get("CRASH_TEST_ID") == str(directory)
        ]
        assert kill_remaining_processes(orphans, 30) == []
        self.assert_recovers(driver)


def hash_results(driver):
    studies = [path.name for path in driver.root.glob("champions/*")]
    report_directories = [f"reports/{study}" for study in studies]
    champions = {study: driver.find_champion(study).model for study in studies}
    return driver.hash_files(*scenarios.RESULT_DIRECTORIES, *report_directories) | champions


@pytest.fixture(scope="module")
def one_task(tmp_path_factory, prefect_url):
    root = tmp_path_factory.mktemp("one_task") / "workspace"
    return CrashScenario.from_driver(scenarios.create_scenario(root, prefect_url))


@pytest.fixture(scope="module")
def both_tasks(tmp_path_factory):
    """Uses the embedded Prefect server, so a kill may also interrupt its database."""
    driver = scenarios.create_scenario(tmp_path_factory.mktemp("both_tasks") / "workspace")
    scenarios.add_states_study(driver)
    return CrashScenario.from_driver(driver)


@pytest.mark.guarantee
@pytest.mark.parametrize("time_fraction", GUARANTEE_KILL_TIME_FRACTIONS)
def test_kill_of_the_process_group(one_task, tmp_path, time_fraction):
    one_task.assert_survives_kill(tmp_path, time_fraction, os.killpg)


@pytest.mark.parametrize("index", range(len(KILL_TIME_FRACTIONS)))
def test_kill_at_a_random_time(request, tmp_path, index):
    scenario = request.getfixturevalue("both_tasks" if index < 6 else "one_task")
    kill = os.killpg if index % 2 else os.kill
    scenario.assert_survives_kill(tmp_path, KILL_TIME_FRACTIONS[index], kill)


@pytest.mark.parametrize(
    "free_kb", [0, 300, pytest.param(800, marks=pytest.mark.guarantee), 1500, 2500, 4000]
)
def test_full_disk(one_task, tmp_path, free_kb):
    if subprocess.call(["mount", "-t", "tmpfs", "-o", "size=150m", "tmpfs", tmp_path]):
        pytest.skip("mounting a small file system needs root")
    try:
        driver = one_task.driver.copy_workspace(tmp_path / "workspace")
        with (tmp_path / "padding").open("wb") as padding:
            padding_size = psutil.disk_usage(str(tmp_path)).free - 1024 * free_kb
            os.posix_fallocate(padding.fileno(), 0, padding_size)
        driver.run_fusion("run", exit_code=1)
        (tmp_path / "padding").unlink()
        one_task.assert_recovers(driver)
    finally:
        subprocess.check_call(["umount", "--lazy", tmp_path])


def test_concurrent_runs_execute_one_after_the_other(one_task, tmp_path):
    driver = replace(one_task.driver.copy_workspace(tmp_path / "workspace"), prefect_url=None)
    options = {"cwd": driver.root, "stderr": subprocess.PIPE, "text": True}
    with (
        run_in_background("fusion", "run", **options) as first,
        run_in_background("fusion", "run", **options) as second,
    ):
        logs = first.communicate()[1] + second.communicate()[1]
        assert [first.returncode, second.returncode] == [0, 0], logs
    assert logs.count("waiting for another run") == 1
    assert [run["name"][:4] for run in driver.read_json("runs")] == ["0001", "0002", "0003"]
    assert hash_results(driver) == one_task.expected_results
