"""Push, pull, reproduction and garbage collection, with a directory as the remote."""

import shutil
import subprocess

import pytest

from fusion_core.errors import FusionError
from pipelines.execution.session import open_session
from pipelines.runs.garbage_collection import collect_garbage
from pipelines.runs.sync import push_runs
from pipelines.workspace.run_tags import list_run_names, read_run_messages, tag_run
from tests.support.workspace import WorkspaceDriver


def write_local_dvc_config(driver, text):
    (driver.root / ".dvc" / "config.local").write_text(text)


def add_remote(driver, url):
    write_local_dvc_config(driver, f"[core]\nremote = store\n['remote \"store\"']\nurl = {url}\n")


def push_to_remote(driver):
    with open_session(driver.workspace) as session:
        push_runs(session, git_remote=None)


def count_models(cache_directory):
    listings = cache_directory.glob("files/md5/*/*.dir")
    return sum("model.json" in path.read_text() for path in listings)


def test_clone_pulls_predicts_and_reproduces_a_run_from_before_the_remote(driver, tmp_path):
    driver.run_program("dvc", "remote", "add", "--default", "store", tmp_path / "store")
    driver.run_git("init", "--bare", tmp_path / "history.git")
    driver.run_git("remote", "add", "history", tmp_path / "history.git")
    driver.set_params(operation={"git_remote": "history", "silent_days": 1e-6, "old_days": 1e-6})
    driver.run_nightly()
    device_message, champion_message = driver.read_json("status")["attention"]
    assert "device golem has had no new shots" in device_message
    assert "the champion of alarm is older than" in champion_message

    driver.run_git("clone", tmp_path / "history.git", tmp_path / "clone é")
    clone = WorkspaceDriver(tmp_path / "clone é")
    clone.call_cli("pull", "--with-shots")
    assert clone.hash_files("data/shots", "champions") == driver.hash_files(
        "data/shots", "champions"
    )
    assert clone.workspace.load_params() == driver.workspace.load_params()
    assert "all are the same" in clone.call_cli("reproduce", "1").stdout


def test_pull_replaces_the_initial_settings_of_a_cloned_branch(driver, tmp_path):
    driver.run_program("dvc", "remote", "add", "--default", "store", tmp_path / "store")
    driver.run_nightly()
    driver.run_git("clone", driver.root, tmp_path / "clone")
    clone = WorkspaceDriver(tmp_path / "clone")
    assert "sim-golem" in clone.workspace.params_path.read_text()
    clone.call_cli("pull")
    assert clone.workspace.load_params() == driver.workspace.load_params()
    assert clone.find_champion("alarm") == driver.find_champion("alarm")


def test_reproduction_detects_a_difference(driver):
    path = driver.workspace.get_stage_config_path("train", "alarm")
    path.write_text(path.read_text().replace('"seed": 0', '"seed": 1'))
    (name,) = list_run_names(driver.workspace)
    message = read_run_messages(driver.workspace)[0].replace("0001-", "0002-")
    tag_run(driver.workspace, f"0002{name[4:]}", message, [])
    lines = driver.call_cli("reproduce", "2", exit_code=1).stdout.splitlines()
    results = {cells[1]: cells[2] for line in lines if len(cells := line.split()) == 3}
    assert results["data/datasets/alarm"] == "same"
    assert results["models/alarm"] == "DIFFERS"


def test_gc_removes_old_runs_and_spares_the_champion(retrained_driver):
    driver = retrained_driver
    cache_directory = driver.root / ".dvc" / "cache"
    driver.call_cli("rollback", "alarm")
    driver.call_cli("gc", "--keep", "1")
    assert count_models(cache_directory) == 2

    driver.call_cli("rollback", "alarm", "2")
    assert "kept whole: 0002-" in driver.call_cli("gc", "--keep", "1").stdout
    assert count_models(cache_directory) == 1
    assert [path.name[:4] for path in driver.root.glob("reports/*.html")] == ["0002"]


def test_gc_keeps_a_run_until_the_remote_holds_it(retrained_driver, tmp_path):
    driver = retrained_driver
    cache_directory = driver.root / ".dvc" / "cache"
    first_run, _ = list_run_names(driver.workspace)
    add_remote(driver, tmp_path / "store")
    assert collect_garbage(driver.workspace, 1).unpushed_runs == [first_run]

    push_to_remote(driver)
    (tmp_path / "store").rename(tmp_path / "unmounted")
    assert collect_garbage(driver.workspace, 1).unpushed_runs == [first_run]
    assert count_models(cache_directory) == 2

    shutil.rmtree(tmp_path / "store", ignore_errors=True)
    (tmp_path / "unmounted").rename(tmp_path / "store")
    assert collect_garbage(driver.workspace, 1).unpushed_runs == []
    assert count_models(cache_directory) == 1
    shutil.rmtree(driver.root / "champions")
    driver.call_cli("rollback", "alarm", "1")
    assert driver.find_champion("alarm").run == first_run


def test_run_with_missing_cache_files_is_not_marked_as_pushed(driver, tmp_path):
    cache_directory = driver.root / ".dvc" / "cache"
    add_remote(driver, tmp_path / "store")
    cache_directory.rename(tmp_path / "unmounted")
    with pytest.raises(FusionError, match="neither in DVC's cache nor on the remote"):
        push_to_remote(driver)
    result = collect_garbage(driver.workspace, 1)
    assert result.complete_runs == []
    assert result.incomplete_runs == list_run_names(driver.workspace)

    shutil.rmtree(cache_directory, ignore_errors=True)
    (tmp_path / "unmounted").rename(cache_directory)
    push_to_remote(driver)
    assert count_models(tmp_path / "store") == 1


@pytest.mark.parametrize("is_symbolic_link", [False, True])
def test_gc_removes_nothing_from_a_shared_cache(retrained_driver, tmp_path, is_symbolic_link):
    driver = retrained_driver
    shared_cache = (driver.root / ".dvc" / "cache").rename(tmp_path / "shared")
    if is_symbolic_link:
        (driver.root / ".dvc" / "cache").symlink_to(shared_cache)
    else:
        write_local_dvc_config(driver, f"[cache]\ndir = {shared_cache}\n")
    other_project_object = shared_cache / "files" / "md5" / "00" / ("0" * 30)
    other_project_object.parent.mkdir(exist_ok=True)
    other_project_object.write_text("data")
    expected_paths = set(shared_cache.rglob("*"))
    assert "nothing was removed" in driver.call_cli("gc", "--keep", "1").stdout
    assert set(shared_cache.rglob("*")) == expected_paths


def test_credentials_reach_no_stored_file_or_git_object(driver):
    options = {"key": "FAKE-KEY-ID", "secret": "FAKE-SECRET-1", "endpoint_url": "http://127.0.0.1"}
    driver.update_params("devices", "golem", connection={"options": options})
    with (driver.root / ".dvc" / "config").open("a") as file:
        file.write("['remote \"other\"']\nurl = s3://bucket\nsecret_access_key = FAKE-SECRET-2\n")
    record = driver.run_nightly()

    files = [path for path in driver.root.rglob("*") if path.is_file()]
    leaking_files = {path.name for path in files if b"FAKE-" in path.read_bytes()}
    assert leaking_files == {"params.yaml", "config"}
    git_objects = subprocess.check_output(
        ["git", "cat-file", "--batch-all-objects", "--batch"], cwd=driver.root
    )
    assert b"FAKE-" not in git_objects
    assert "endpoint_url" in driver.run_git("show", f"run/{record.name}:params.yaml")
    assert "s3://bucket" in driver.run_git("show", f"run/{record.name}:.dvc/config")
