"""A preset, a run and a prediction on real shots, one of which the workspace has never seen."""

import polars as pl
import pytest

from tests.support.servers import FAULTS, run_http_server
from tests.support.workspace import WorkspaceDriver

pytestmark = pytest.mark.slow
JET_97835_DISRUPTION_TIME_S = 11.477


def run_preset_without_shot(preset, withheld_path, directory):
    """Train on the other files beside `withheld_path`. Return the status and its predictions."""
    (directory / "shots").mkdir()
    for path in set(withheld_path.parent.iterdir()) - {withheld_path}:
        (directory / "shots" / path.name).symlink_to(path)
    WorkspaceDriver(directory).call_cli("init", "workspace", "--preset", preset, "--data", "shots")
    driver = WorkspaceDriver(directory / "workspace")
    driver.run_fusion("run")
    ((name, status),) = driver.read_json("status")["studies"].items()
    assert status["champion"]["metrics"]["data"] == "real"
    output = driver.run_fusion("predict", name, withheld_path).stdout
    return status, pl.read_csv(output.encode(), infer_schema_length=None)


def test_jet(real_data, tmp_path):
    withheld_path = real_data / "jet" / "JET_DATAno97835.parquet"
    status, predictions = run_preset_without_shot("jet", withheld_path, tmp_path)
    assert sum(status["shots"].values()) == 113
    assert status["champion"]["metrics"]["test"]["shot_auc"]["value"] > 0.85
    first_alarm = predictions.filter(alarm=1).row(0, named=True)
    assert first_alarm["shot"] == 97835
    assert 0.03 <= JET_97835_DISRUPTION_TIME_S - first_alarm["time"] < 3
    assert first_alarm["causes"]


@pytest.mark.parametrize(
    ("preset", "directory_name"),
    [("tcv", "tcv-regimes"), ("tcv-lhd", "tcv-lhd"), ("compass", "compass")],
)
def test_state_preset(real_data, tmp_path, preset, directory_name):
    withheld_path = max((real_data / directory_name).glob("*[0-9]*"))
    status, predictions = run_preset_without_shot(preset, withheld_path, tmp_path)
    estimate = status["champion"]["metrics"]["test"]["macro_f1"]
    assert estimate["value"] > estimate["baseline"]
    assert predictions["state"].drop_nulls().len() > len(predictions) / 2
    assert "l_mode" in predictions["state"]


def test_golem_from_an_unreliable_server(real_data, tmp_path):
    *shots, new_shot = pl.read_csv(real_data / "golem/verdicts.csv")["shot"]
    driver = WorkspaceDriver(tmp_path)
    with run_http_server(real_data / "golem") as server:

        def select_fault(path, attempt_number):
            return FAULTS[len(server.request_counts) % len(FAULTS)] if attempt_number == 1 else None

        server.select_fault = select_fault
        driver.call_cli("init", ".", "--preset", "golem", "--data", server.url, "--shots", *shots)
        driver.update_params("devices", "golem", connection={"backoff_s": 0.001, "timeout_s": 0.5})
        assert "golem-alarm promoted" in driver.run_fusion("run").stdout
        output = driver.run_fusion("predict", "golem-alarm", "--shots", new_shot).stdout
    quarantine = driver.read_json("status")["devices"]["golem"]["quarantine"]
    assert set(quarantine) == {"44687", "51851", "51852"}
    assert output.splitlines()[1].startswith(f"{new_shot},")
