"""`fusion schedule`: cron triggers, cancellation and notifications."""

import json
import subprocess
import sys
import time

import pytest

from tests.support import scenarios
from tests.support.processes import (
    find_free_port,
    is_listening,
    kill_remaining_processes,
    post_json,
    run_in_background,
    wait_until,
)
from tests.support.servers import run_http_server
from tests.support.workspace import WorkspaceDriver

pytestmark = pytest.mark.slow
DEPLOYMENT_COUNT = 6
SAVE_BLOCK_SCRIPT = """
from prefect.blocks.notifications import CustomWebhookNotificationBlock as Webhook
Webhook(name="hook", url="{url}/hook", json_data={{"text": "{{{{body}}}}"}}).save("hook")
"""


def list_flow_runs(url, flow_name):
    return post_json(url, "/flow_runs/filter", {"flows": {"name": {"any_": [flow_name]}}})


def list_states(url, flow_name="nightly"):
    return [flow_run["state"]["name"] for flow_run in list_flow_runs(url, flow_name)]


def start_schedule(driver):
    env = driver.create_environment(PREFECT_RUNNER_POLL_FREQUENCY="2")
    return run_in_background("fusion", "schedule", cwd=driver.root, env=env)


def wait_for_deployments(port):
    wait_until(lambda: is_listening(port))
    url = f"http://127.0.0.1:{port}/api"
    wait_until(lambda: len(post_json(url, "/deployments/filter")) == DEPLOYMENT_COUNT)
    return url


def test_cron_ingests_new_shots_and_late_runs_are_skipped(tmp_path):
    port = find_free_port()
    schedule = {"cron": "* * * * * */10", "timezone": "Europe/Prague", "port": port}
    driver = scenarios.create_scenario(tmp_path / "my lab", schedule=schedule)
    driver.update_params("disruption", "alarm", promotion={"margin": 1})
    with start_schedule(driver):
        url = wait_for_deployments(port)
        first_champion = wait_until(lambda: driver.find_champion("alarm"))
        scenarios.add_shots(driver, range(41, 51))
        wait_until(lambda: len(driver.load_split("alarm").split_by_shot) == 50, timeout_s=400)
        wait_until(lambda: driver.find_champion("alarm") != first_champion)
        wait_until(lambda: "Skipped" in list_states(url))
        query = {"artifacts": {"key": {"any_": ["nightly-summary"]}}}
        summaries = post_json(url, "/artifacts/filter", query)
        assert any("promoted" in summary["data"] for summary in summaries)
    assert not is_listening(port)


def test_triggered_run_can_be_cancelled_and_a_failure_notifies(tmp_path):
    port = find_free_port()
    driver = scenarios.create_scenario(
        tmp_path,
        schedule={"cron": None, "port": port, "name": "lab"},
        operation={"notify": "custom-webhook/hook", "old_days": 1e-6},
    )
    started_path = scenarios.add_blocking_study(driver)
    client_variables = {"PREFECT_HOME": str(tmp_path / "client"), "DO_NOT_TRACK": "1"}
    with start_schedule(driver) as server, run_http_server(tmp_path) as webhook:
        url = wait_for_deployments(port)
        client = WorkspaceDriver(tmp_path, url)
        command = [sys.executable, "-c", SAVE_BLOCK_SCRIPT.format(url=webhook.url)]
        subprocess.run(command, env=client.create_environment(**client_variables), check=True)

        def trigger_flow(flow_name, study):
            arguments = ("deployment", "run", f"{flow_name}/lab")
            parameter = f"studies={json.dumps([study])}"
            client.run_program("prefect", *arguments, "-p", parameter, **client_variables)

        trigger_flow("train", "blocking")
        wait_until(started_path.exists)
        (tmp_path / "labels.csv").rename(tmp_path / "moved.csv")
        trigger_flow("nightly", "alarm")
        time.sleep(5)
        assert list_states(url) in (["Scheduled"], ["Late"])
        trainers = [
            child for child in server.children(recursive=True) if "train" in child.cmdline()
        ]
        assert trainers
        (flow_run,) = list_flow_runs(url, "train")
        post_json(url, f"/flow_runs/{flow_run['id']}/set_state", {"state": {"type": "CANCELLING"}})
        assert kill_remaining_processes(trainers, 90) == []
        wait_until(lambda: list_states(url, "train") == ["Cancelled"])
        wait_until(lambda: any("labels.csv" in text for text in webhook.posted_bodies))

        (tmp_path / "moved.csv").rename(tmp_path / "labels.csv")
        trigger_flow("nightly", "alarm")
        wait_until(lambda: any("operation.old_days" in text for text in webhook.posted_bodies))
