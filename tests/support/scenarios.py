"""Small workspaces for the pipeline tests: simulated shots as files, with a label table."""

import numpy as np
import polars as pl

from fusion_core.sources.simulators import golem
from tests.support import factories
from tests.support.workspace import WorkspaceDriver

RESULT_DIRECTORIES = ("data/shots", "data/splits", "data/datasets", "data/knowledge", "models")
SHOT_COUNT = 40
_PRECURSOR_M = 0.1
_PRECURSOR_TIME_S = 0.001
# A fast model of each task.
ALARM_STUDY = {"device": "golem", **factories.ALARM_CONFIG, "model": "two_horizons"}
STATES_STUDY = {"device": "east", **factories.STATES_CONFIG}

# A task whose training writes its process id to a file, and never ends.
BLOCKING_TASK_PLUGIN = """
import os, pathlib, threading
from fusion_core.disruption.task import DisruptionTask
from fusion_core.plugins import register

@register("tasks", "blocking")
class BlockingTask(DisruptionTask):
    name = "blocking"

    def train_model(self, dataset, config, context):
        pathlib.Path("starting").write_text(str(os.getpid()))
        os.rename("starting", "started")
        threading.Event().wait()
"""


def create_scenario(root, prefect_url=None, shot_count=SHOT_COUNT, **sections):
    """Create a workspace with the device `golem` and the disruption study `alarm`."""
    driver = WorkspaceDriver.from_params(root, {}, prefect_url)
    add_alarm_study(driver, shot_count)
    driver.set_params(**sections)
    return driver


def add_alarm_study(driver, shot_count=SHOT_COUNT):
    device = factories.create_golem_device("files") | {"disruptions": {"file": "labels.csv"}}
    driver.update_params("devices", "golem", **device)
    driver.update_params("disruption", "alarm", **ALARM_STUDY)
    add_shots(driver, range(1, shot_count + 1))


def add_states_study(driver, **changes):
    """Add the device `east` with 6 shots, and the ELM study `states`."""
    driver.update_params("devices", "east", **factories.create_east_device("east"))
    driver.update_params("elm", "states", **STATES_STUDY | changes)
    factories.write_east_files(driver.root / "east", range(1, 7))


def add_blocking_study(driver):
    """Add the study `blocking`. Return the file that exists once its training has started."""
    (driver.root / "blocking.py").write_text(BLOCKING_TASK_PLUGIN)
    driver.set_params(plugins=["blocking.py"], blocking={"blocking": ALARM_STUDY})
    return driver.root / "started"


def add_shots(driver, numbers):
    """Write and label simulated shots, with an added vertical drift before each disruption.

    Any model learns that precursor from few shots, so promotions do not depend on model quality.
    """
    (driver.root / "files").mkdir(exist_ok=True)
    disruption_times = {}
    for number in numbers:
        shot = golem.simulate_shot(number, 0)
        disruption_times[number] = shot.outcome.t_disrupt
        signals = {name: shot.signals[name] for name in factories.ALARM_SIGNALS}
        if shot.outcome.disruptive:
            distance_s = np.abs(shot.time - shot.outcome.t_disrupt)
            signals["z"] = signals["z"] + _PRECURSOR_M * np.exp(-distance_s / _PRECURSOR_TIME_S)
        table = pl.DataFrame({"time": shot.time, **signals})
        table.write_parquet(driver.root / "files" / f"shot_{number}.parquet")
    update_labels(driver, disruption_times)


def read_labels(driver):
    """Return each shot's disruption time, which is None for a non-disruptive shot."""
    path = driver.root / "labels.csv"
    return dict(pl.read_csv(path).rows()) if path.exists() else {}


def update_labels(driver, disruption_times):
    rows = list((read_labels(driver) | disruption_times).items())
    table = pl.DataFrame(rows, {"shot": pl.Int64, "t_disrupt": pl.Float64}, orient="row")
    table.write_csv(driver.root / "labels.csv")
