import os
from types import SimpleNamespace
from unittest import mock

import pytest

from pipelines.workspace.paths import Workspace


@pytest.fixture
def environment(tmp_path, monkeypatch):
    """The module under test. Importing `flows` sets variables, which must not outlive the test."""
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ):
        from flows import environment

        os.environ.pop("SLURM_JOB_ID", None)
        (tmp_path / "local").mkdir()
        monkeypatch.setattr(environment, "_LOCAL_STATE_DIRECTORY", tmp_path / "local")
        yield environment


@pytest.mark.parametrize(
    ("file_system", "variables", "expected_parent"),
    [
        ("xfs", {}, ".fusion"),
        ("nfs4", {}, "local"),
        ("lustre", {}, "local"),
        ("xfs", {"SLURM_JOB_ID": "1"}, "local"),
    ],
)
def test_prefect_database_is_never_on_a_shared_disk(
    environment, tmp_path, monkeypatch, file_system, variables, expected_parent
):
    workspace = Workspace(tmp_path / "lab")
    (workspace.get_scratch_directory("prefect") / "prefect.db").write_text("history")
    partitions = [
        SimpleNamespace(mountpoint=str(workspace.root), fstype=file_system),
        SimpleNamespace(mountpoint="/", fstype="ext4"),
    ]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: partitions)
    os.environ.update(variables)
    home = environment.create_prefect_home(workspace)
    assert home.parent.name == expected_parent
    assert (home / "prefect.db").read_text() == "history"


@pytest.mark.parametrize(
    ("configured", "expected"), [("", "127.0.0.1"), (".lab", ".lab,127.0.0.1"), ("*", "*")]
)
def test_loopback_is_added_to_the_proxy_exemptions(environment, configured, expected):
    os.environ.update(no_proxy="", NO_PROXY=configured)
    environment.configure_prefect()
    assert os.environ["no_proxy"] == expected
