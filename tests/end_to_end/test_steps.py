"""The flow of each step, triggered alone."""

import pytest

from tests.support import scenarios
from tests.support.processes import post_json

pytestmark = pytest.mark.slow


def list_flow_run_names(url):
    """Return the flow name of each flow run, newest first."""
    names = {flow["id"]: flow["name"] for flow in post_json(url, "/flows/filter")}
    flow_runs = post_json(url, "/flow_runs/filter", {"sort": "START_TIME_DESC"})
    return [names[flow_run["flow_id"]] for flow_run in flow_runs]


def test_each_flow_runs_only_its_stages(tmp_path, prefect_url):
    driver = scenarios.create_scenario(tmp_path, prefect_url)
    scenarios.add_states_study(driver)
    driver.run_fusion("ingest", "east")
    assert driver.list_executed_stages() == ["code", "discover@east", "ingest@east"]
    stages_by_flow = {
        "split": ["elm-split@states", "elm-dataset@states"],
        "rebuild-knowledge-base": ["elm-knowledge@states"],
        "train": ["elm-train@states"],
        "evaluate": ["elm-evaluate@states"],
    }
    for flow, stages in stages_by_flow.items():
        driver.run_fusion("run", "states", "--flow", flow)
        assert driver.list_executed_stages() == ["code", *stages]
    assert list_flow_run_names(prefect_url)[:5] == ["ingest", *stages_by_flow][::-1]
    assert driver.read_json("runs") == []
