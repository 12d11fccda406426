import sys

from pipelines.workspace.creation import create_workspace
from tests.support.processes import wait_until
from tests.support.web import MARKUP, create_client, get_json


def test_status_equals_the_command(client, trained):
    assert get_json(client, "status") == trained.driver.read_json("status")


def test_overview_has_the_champion_and_the_reasons(client, trained):
    overview = get_json(client, "overview")
    champion = overview["studies"][0]["champion"]
    test_metrics = get_json(client, "studies/alarm/metrics")["sides"]["test"]
    assert champion["run"] == trained.run == get_json(client, "runs/1")["name"]
    assert champion["metrics"]["shot_auc"] == test_metrics["shot_auc"]
    rows_by_title = {table["title"]: table["rows"] for table in overview["tables"]}
    assert rows_by_title["Excluded"] == [["golem", "40", MARKUP]]
    assert "77" in rows_by_title["Quarantine"][0][1]


def test_study_report_lists_split_members_and_says_that_plots_are_a_selection(client, trained):
    section = get_json(client, "studies/alarm/report")
    rows_by_title = {table["title"]: table["rows"] for table in section["tables"]}
    assert rows_by_title["Split members"][-1][2] == ", ".join(map(str, trained.test_shots))
    assert f"of the {len(rows_by_title['Every scored shot'])} scored shots" in section["shots_note"]
    assert all("threshold" in chart["note"] for chart in section["shots"])


def test_new_workspace_has_empty_results(tmp_path):
    create_workspace(tmp_path / "lab")
    with create_client(tmp_path / "lab") as client:
        study = get_json(client, "overview")["studies"][0]
        assert study["champion"] is None
        assert get_json(client, "runs") == []
        assert get_json(client, f"devices/{study['device']}/shots")["total_count"] == 0
        response = client.post(f"studies/{study['name']}/predict", files={"file": b"a"})
        assert response.status_code == 404
        assert "no champion" in response.json()["detail"]


def test_one_flow_runs_at_a_time_and_reports_its_output(driver):
    script = (
        "import pathlib, sys, time\n"
        "while not pathlib.Path('done').exists(): time.sleep(0.02)\n"
        "sys.exit(' '.join(sys.argv[1:]))"
    )
    with create_client(driver.root, fusion_command=[sys.executable, "-c", script]) as client:
        assert get_json(client, "flow-run") is None
        assert client.post("flow-run", json={"studies": ["--help"]}).status_code == 404
        assert client.post("flow-run", json={"studies": ["alarm"]}).status_code == 202
        assert client.post("flow-run", json={}).status_code == 409
        (driver.root / "done").touch()
        wait_until(lambda: get_json(client, "flow-run")["status"] == "failed")
        assert get_json(client, "flow-run")["output"] == "run --flow=nightly -- alarm\n"
