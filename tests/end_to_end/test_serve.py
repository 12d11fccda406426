"""The label round trip on real JET shots: browser, server, `fusion run`."""

import shutil

import httpx
import polars as pl
import pytest
from filelock import FileLock

from tests.support.browser import create_page, launch_browser
from tests.support.processes import find_free_port, wait_until
from tests.support.web import AUTHORIZATION, open_route, run_server, sign_in
from tests.support.workspace import WorkspaceDriver

DISRUPTIVE_SHOT_COUNT = 12
NORMAL_SHOT_COUNT = 28


def create_jet_workspace(root, real_data, prefect_url):
    device = {
        "source": {"kind": "files", "path": "files", "settle_s": 0},
        "signals": {
            "ip": {"column": "IPLA", "unit": "A"},
            "ip_prog": {"column": "IPref", "unit": "A"},
            "sxr": {"column": "SSXcore"},
            "v_loop": {"column": "Vloop", "unit": "V"},
        },
        "disruptions": {"file": "labels.csv"},
    }
    study = {"device": "jet", "dt_ms": 10, "min_current_a": 3e5, "model": "reptree"}
    study |= {"horizon_ms": 300, "min_warning_ms": 30}
    params = {"devices": {"jet": device}, "disruption": {"alarm": study}}
    driver = WorkspaceDriver.from_params(root, params, prefect_url)
    labels = pl.read_csv(real_data / "jet" / "labels.csv").select("shot", "t_disrupt")
    normal_labels = labels.filter(pl.col("t_disrupt").is_null()).head(NORMAL_SHOT_COUNT)
    labels = pl.concat([labels.drop_nulls().head(DISRUPTIVE_SHOT_COUNT), normal_labels])
    labels.write_csv(root / "labels.csv")
    (root / "files").mkdir()
    for shot in labels["shot"]:
        shutil.copy(next((real_data / "jet").rglob(f"*{shot}*")), root / "files")
    return driver, dict(labels.drop_nulls().rows())


def enter_time(page, time):
    page.get_by_label("Disruption time (s)").fill(str(time))
    page.keyboard.press("Enter")


def click_save(page):
    page.get_by_role("button", name="Save", exact=True).click()


def get_ingested_time(driver, shot):
    return driver.workspace.load_store_indexes(["jet"])["jet"].outcomes[shot].t_disrupt


def get_trained_time(driver, shot):
    return driver.workspace.open_dataset("alarm")[shot].outcome.t_disrupt


@pytest.mark.slow
@pytest.mark.guarantee
def test_edit_survives_a_kill_and_the_next_run_trains_on_it(tmp_path, real_data, prefect_url):
    driver, source_times = create_jet_workspace(tmp_path / "lab", real_data, prefect_url)
    first_run = driver.run_nightly()
    shot = next(s for s in driver.load_split("alarm").list_shots("train") if s in source_times)
    first_time, second_time, third_time = (round(source_times[shot] - k / 20, 3) for k in (1, 2, 3))
    source_table = (driver.root / "labels.csv").read_bytes()
    port = find_free_port()
    url = f"http://127.0.0.1:{port}/"
    editor_route = f"/shots/jet/{shot}?edit=blind"
    labels_url = f"{url}api/v1/devices/jet/shots/{shot}/labels"

    with launch_browser() as browser, create_page(browser, url, expected_errors=["net::"]) as page:
        with run_server(driver.root, port) as (server, _):
            sign_in(page, url)
            open_route(page, editor_route)
            enter_time(page, first_time)
            click_save(page)
            page.get_by_text("Saved.").wait_for()
            enter_time(page, second_time)
            # Holding the store's lock stops the server in the middle of the second save.
            with FileLock(driver.workspace.get_label_edit_directory("jet") / ".lock"):
                with page.expect_request(labels_url):
                    click_save(page)
                page.wait_for_timeout(500)
                server.kill()
                page.get_by_text("Not saved").wait_for()

        with run_server(driver.root, port, PREFECT_API_URL=prefect_url):
            labels = httpx.get(labels_url, headers=AUTHORIZATION, timeout=60).json()
            assert labels["labels"]["disruption"]["t_disrupt"] == first_time
            page.reload()
            click_save(page)
            page.get_by_text("Saved.").wait_for()

            open_route(page, "/")
            page.get_by_role("button", name="Run now").click()
            wait_until(lambda: get_ingested_time(driver, shot) == second_time)
            open_route(page, editor_route)
            enter_time(page, third_time)
            click_save(page)
            page.get_by_text("Saved.").wait_for()
            open_route(page, "/")
            page.get_by_text("succeeded").wait_for(timeout=600_000)
            page.get_by_text("Label edits of 1 shot are pending").wait_for()

    second_run = driver.load_last_run()
    assert get_trained_time(driver, shot) == second_time
    assert second_run.studies["alarm"].model != first_run.studies["alarm"].model
    driver.run_nightly()
    assert get_trained_time(driver, shot) == third_time
    assert (driver.root / "labels.csv").read_bytes() == source_table
    driver.run_fusion("reproduce", second_run.name)
