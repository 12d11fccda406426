import json
from concurrent.futures import ThreadPoolExecutor
from io import StringIO

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.support.scenarios import add_shots
from tests.support.web import create_client, get_json
from tests.support.workspace import WorkspaceDriver


def find_shot_path(driver, shot):
    return next((driver.root / "files").glob(f"*{shot}.parquet"))


def post_file(client, path, accept="application/json", **query):
    files = {"file": (path.name, path.read_bytes())}
    return client.post(
        "studies/alarm/predict", files=files, params=query, headers={"Accept": accept}
    )


def test_json_and_csv_equal_the_command(client, trained):
    path = find_shot_path(trained.driver, 41)
    expected_csv = trained.driver.call_cli("predict", "alarm", path, "--explain").stdout
    response = post_file(client, path, "text/csv", explain=True)
    assert response.headers["Content-Type"].startswith("text/csv")
    assert response.text == expected_csv
    expected_table = pl.read_csv(StringIO(expected_csv), infer_schema_length=None)
    body = post_file(client, path, explain=True).json()
    assert body["run"] == trained.run
    assert_frame_equal(pl.DataFrame(body["predictions"], expected_table.schema), expected_table)


def test_current_in_other_units_is_refused(client, trained, tmp_path):
    table = pl.read_parquet(find_shot_path(trained.driver, 41))
    table.with_columns(pl.col("ip") / 1e3).write_csv(tmp_path / "41.csv")
    response = post_file(client, tmp_path / "41.csv")
    assert response.status_code == 422
    assert "ip" in response.json()["detail"]


def test_ten_clients_get_the_same_result(client, trained):
    path = find_shot_path(trained.driver, 42)
    with ThreadPoolExecutor(10) as executor:
        responses = list(executor.map(lambda _: post_file(client, path), range(30)))
    assert {(response.status_code, response.text) for response in responses} == {
        (200, responses[0].text)
    }


@pytest.mark.slow
def test_new_champion_is_served_without_a_restart_and_can_be_compared(driver, trained):
    path = find_shot_path(driver, 41)
    with create_client(driver.root) as client:
        previous_response = post_file(client, path, "text/csv")
        add_shots(driver, range(50, 70))
        driver.update_params("disruption", "alarm", promotion={"margin": 1})
        run = driver.run_nightly()
        assert run.studies["alarm"].status == "promoted"
        response = post_file(client, path, "text/csv")
        assert json.loads(response.headers["Fusion-Run"]) == run.name
        assert response.text != previous_response.text
        assert response.text == driver.call_cli("predict", "alarm", path).stdout
        comparison = get_json(client, "studies/alarm/comparison", first="1", second="2")
        expected_text = driver.call_cli("diff", "alarm", 1, 2, "--json").stdout
        assert comparison == json.loads(expected_text)


@pytest.mark.slow
def test_state_intervals_equal_the_command(format1_root, tmp_path):
    path = next((format1_root / "simulated-east").glob("*.parquet"))
    output_path = tmp_path / "intervals.csv"
    WorkspaceDriver(format1_root).call_cli("predict", "states", path, "--intervals", output_path)
    with create_client(format1_root) as client:
        response = client.post(
            "studies/states/predict?table=intervals",
            files={"file": (path.name, path.read_bytes())},
            headers={"Accept": "text/csv"},
        )
    assert response.text == output_path.read_text()
