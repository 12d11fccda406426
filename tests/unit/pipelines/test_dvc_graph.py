"""dvc.yaml is rendered from the tasks, and updated without losing a user's additions."""

import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from fusion_core.errors import UsageError
from pipelines.workspace.dvc_graph import update_dvc_graph
from pipelines.workspace.paths import Workspace

ROOT = Path(__file__).parents[3]
USER_ADDITIONS = """\
  # The lab's own stage.
  convert:
    cmd: python convert.py
    outs: [converted]
plots:
  - extra.csv
"""


def update_graph(directory):
    update_dvc_graph(Workspace(directory))
    return YAML(typ="safe").load(directory / "dvc.yaml")


def test_checkout_has_the_rendered_graph(tmp_path):
    """After a change to a task's stages, `fusion-stage code` updates the checkout's file."""
    assert update_graph(tmp_path) == YAML(typ="safe").load(ROOT / "dvc.yaml")


def test_format1_graph_is_upgraded_with_the_same_stage_names(format1, tmp_path):
    expected = update_graph(tmp_path)
    old_path = format1 / "workspace" / "dvc.yaml"
    shutil.copy(old_path, tmp_path)
    assert update_graph(tmp_path) == expected
    assert list(expected["stages"]) == list(YAML(typ="safe").load(old_path)["stages"])


def test_upgrade_keeps_user_additions_and_is_idempotent(format1, tmp_path):
    text = (format1 / "workspace" / "dvc.yaml").read_text() + USER_ADDITIONS
    text = text.replace(
        "cmd: ${stage} discover ${key}\n      deps:\n",
        "cmd: nice ${stage} discover ${key}\n      frozen: true\n"
        "      deps:\n        - converted\n",
    )
    (tmp_path / "dvc.yaml").write_text(text)
    graph = update_graph(tmp_path)
    discover = graph["stages"]["discover"]["do"]
    assert discover["cmd"].startswith("nice ")
    assert discover["frozen"]
    assert "converted" in discover["deps"]
    assert graph["stages"]["convert"] == {"cmd": "python convert.py", "outs": ["converted"]}
    assert graph["plots"] == ["extra.csv"]
    assert "params" not in graph["stages"]["code"]
    assert "# The lab's own stage." in (tmp_path / "dvc.yaml").read_text()

    inode = (tmp_path / "dvc.yaml").stat().st_ino
    update_graph(tmp_path)
    assert (tmp_path / "dvc.yaml").stat().st_ino == inode


@pytest.mark.parametrize("text", ["stages: [", "- item", "stages: 3"])
def test_invalid_graph_is_reported_and_left_unchanged(tmp_path, text):
    (tmp_path / "dvc.yaml").write_text(text)
    with pytest.raises(UsageError, match=r"dvc\.yaml"):
        update_graph(tmp_path)
    assert (tmp_path / "dvc.yaml").read_text() == text
