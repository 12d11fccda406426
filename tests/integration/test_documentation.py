"""The manual's plugin example runs, its links resolve, and it names every setting."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from fusion_core.config.base import Config
from fusion_core.params import Params
from fusion_core.task_registry import TASKS
from pipelines.notebook import open_workspace
from pipelines.workspace.creation import create_workspace

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("docs/*.md")), ROOT / "README.md", ROOT / "CHANGELOG.md"]


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def list_config_types(config_type):
    for subclass in config_type.__subclasses__():
        if subclass.__module__.startswith("fusion_core"):
            yield subclass
            yield from list_config_types(subclass)


@pytest.mark.slow
@pytest.mark.ci
def test_plugin_example_passes_checks_and_trains(tmp_path):
    create_workspace(tmp_path)
    text = (ROOT / "docs" / "architecture.md").read_text()
    for file_name, content in re.findall(r"```\w+\n# (\S+)\n(.*?)```", text, re.DOTALL):
        (tmp_path / file_name).write_text(content)
    subprocess.run([sys.executable, "test_my_models.py"], cwd=tmp_path, check=True)
    workspace = open_workspace(tmp_path)
    assert workspace.train_study("alarm").studies["alarm"].status == "promoted"
    assert "p_rad_peak" in workspace.load_model("alarm").channels


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    broken_links = []
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(f"{path}#{anchor}")
    assert broken_links == []


def test_every_setting_is_documented():
    config_types = set(list_config_types(Config))
    assert {Params, *(task.config_type for task in TASKS.builtins.values())} <= config_types
    keys = {
        field.alias or name
        for config_type in config_types
        if not config_type.__module__.endswith("definitions")
        for name, field in config_type.model_fields.items()
    }
    code_spans = re.findall(r"`([^`\n]+)`", "".join(page.read_text() for page in PAGES))
    assert keys - set(re.findall(r"\w+", " ".join(code_spans))) == set()
