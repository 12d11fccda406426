"""A task from an installed distribution, and plugin files, with no edit to the project."""

import os
import shutil
from pathlib import Path

import polars as pl
import psutil
import pytest

from fusion_core import plugins
from fusion_core.serving.loading import load_model
from tests.support import scenarios
from tests.support.processes import kill_remaining_processes, run_in_background, wait_until

PACKAGE_DIRECTORY = Path(scenarios.__file__).with_name("screening_plugin")
SCREENING_STUDY = {"device": "golem", "dt_ms": 0.05, "signal": "z"}
CLASSIFIER_PLUGIN = """
import numpy as np
from fusion_core.plugins import register

@register("classifiers", "custom")
class LeastSquaresClassifier:
    description = "linear regression on the labels"

    def fit(self, training_set, *, seed):
        # fit
        features = np.nan_to_num(training_set.features).astype(float)
        scales = np.abs(features).max(0) + 1e-30
        self.weights = np.linalg.lstsq(features / scales, training_set.labels * 1.0)[0] / scales
        return self

    def predict_scores(self, features):
        return np.nan_to_num(features) @ self.weights

    def to_tensors(self):
        return {"weights": self.weights}

    @classmethod
    def from_tensors(cls, tensors):
        classifier = cls()
        classifier.weights = tensors["weights"]
        return classifier
"""


@pytest.fixture
def site_directory(tmp_path, monkeypatch):
    """A directory on the import path, in which the screening distribution is installed."""
    directory = tmp_path / "site-packages"
    shutil.copytree(PACKAGE_DIRECTORY, directory / "screening_plugin")
    metadata_directory = directory / "screening_plugin-1.0.dist-info"
    metadata_directory.mkdir()
    (metadata_directory / "METADATA").write_text("Name: screening-plugin\nVersion: 1.0\n")
    (metadata_directory / "entry_points.txt").write_text(
        "[fusion.tasks]\nscreening = screening_plugin.task:ScreeningTask\n"
    )
    monkeypatch.syspath_prepend(directory)
    monkeypatch.setenv("PYTHONPATH", str(directory), prepend=os.pathsep)
    plugins._list_entry_points.cache_clear()
    yield directory
    plugins._list_entry_points.cache_clear()


def test_installed_task_is_trained_promoted_reported_and_retrained(driver, site_directory):
    driver.set_params(screening={"screen": SCREENING_STUDY})
    record = driver.run_nightly()
    assert driver.get_statuses() == {"alarm": "unchanged", "screen": "promoted"}
    assert record.studies["screen"].metrics.test["balanced_accuracy"].value > 0.5
    assert "screening-peaks@screen" in driver.list_executed_stages()
    report = driver.workspace.get_report_path(record.name).read_text().replace("<wbr>", "")
    assert "balanced_accuracy" in report
    assert "balanced_accuracy" in driver.call_cli("status").stdout
    output = driver.call_cli("predict", "screen", "files/shot_1.parquet").stdout
    assert "flag" in pl.read_csv(output.encode()).columns
    assert load_model(driver.root / "champions" / "screen").metadata.task == "screening"

    model_path = site_directory / "screening_plugin" / "model.py"
    model_path.write_text(model_path.read_text().replace("np.abs(", "2 * np.abs("))
    record = driver.run_nightly()
    assert driver.get_statuses() == {"alarm": "unchanged", "screen": "promoted"}
    assert record.studies["screen"].decision.metric == "balanced_accuracy"
    assert not [stage for stage in driver.list_executed_stages() if stage.endswith("@alarm")]


def test_changed_plugin_file_retrains_only_the_studies_that_use_it(driver):
    plugin_path = driver.root / "my_models.py"
    plugin_path.write_text(CLASSIFIER_PLUGIN)
    driver.set_params(plugins=["my_models.py"])
    driver.update_params("disruption", "custom", **scenarios.ALARM_STUDY | {"model": "custom"})
    record = driver.run_nightly()
    assert driver.get_statuses() == {"alarm": "unchanged", "custom": "promoted"}
    assert driver.run_git("show", f"run/{record.name}:my_models.py") == CLASSIFIER_PLUGIN

    plugin_path.write_text(CLASSIFIER_PLUGIN.replace("# fit", "raise KeyError('depth')"))
    record = driver.run_nightly(failing=["study custom"])
    assert driver.list_executed_stages() == ["code", "discover@golem", "disruption-train@custom"]
    assert record.failures["study custom"].startswith("KeyError: 'depth' (my_models.py, line ")


@pytest.mark.slow
@pytest.mark.guarantee
def test_killed_flow_leaves_no_stage_running(driver, tmp_path):
    started_path = scenarios.add_blocking_study(driver)
    with run_in_background("fusion", "run", "blocking", cwd=driver.root) as process:
        wait_until(lambda: started_path.exists() or process.poll() is not None)
        descendants = process.children(recursive=True)
        assert psutil.Process(int(started_path.read_text())) in descendants
        process.kill()
    assert kill_remaining_processes(descendants, 10) == []
    assert load_model(driver.root / "champions" / "alarm").metadata.task == "disruption"
