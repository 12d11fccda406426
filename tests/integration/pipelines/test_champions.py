"""Promotion, rollback, and recovery from an interrupted promotion."""

import shutil

import pytest

from fusion_core.serving.champion import hash_model_directory
from pipelines.workflow import nightly


def hash_served_model(driver):
    champion_directory = driver.workspace.get_champion_directory("alarm")
    return hash_model_directory(champion_directory / driver.find_champion("alarm").run)


def test_worse_model_is_rejected_but_can_be_pinned(driver):
    first_champion = driver.find_champion("alarm")
    driver.update_params("disruption", "alarm", ignored_signals=["z"])
    record = driver.run_nightly().studies["alarm"]
    assert record.status == "rejected"
    assert driver.find_champion("alarm") == first_champion

    driver.call_cli("rollback", "alarm", "2")
    assert driver.find_champion("alarm").run.startswith("0002")
    assert hash_served_model(driver) == record.model != first_champion.model


def test_rollback_holds_until_released(retrained_driver):
    driver = retrained_driver
    driver.call_cli("rollback", "alarm")
    pinned_champion = driver.find_champion("alarm")
    assert pinned_champion.run.startswith("0001")
    assert driver.run_nightly().studies["alarm"].status == "pinned"
    assert driver.find_champion("alarm") == pinned_champion

    driver.call_cli("rollback", "alarm", "--release")
    assert driver.run_nightly().studies["alarm"].status == "promoted"
    assert driver.find_champion("alarm").run.startswith("0004")


def test_released_rollback_is_not_undone_by_reading_the_history(retrained_driver):
    retrained_driver.call_cli("rollback", "alarm")
    retrained_driver.call_cli("rollback", "alarm", "--release")
    retrained_driver.call_cli("runs")
    assert retrained_driver.find_champion("alarm").run.startswith("0001")


def test_promotion_interrupted_after_the_record_is_completed_by_the_next_reader(
    driver, monkeypatch
):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    shutil.rmtree(driver.root / "champions")
    driver.run_git("tag", "--delete", *driver.run_git("tag").split())
    monkeypatch.setattr(nightly, "promote_model", raise_interrupt)
    with pytest.raises(KeyboardInterrupt):
        driver.run_nightly()
    assert driver.find_champion("alarm") is None

    (run,) = driver.read_json("runs")
    assert run["studies"]["alarm"]["status"] == "promoted"
    assert driver.find_champion("alarm").run == run["name"]
    assert hash_served_model(driver) == run["studies"]["alarm"]["model"]


def test_new_split_needs_a_new_edition_and_retires_the_champion(driver):
    expected_hashes = driver.hash_files("data/splits")
    driver.update_params("disruption", "alarm", split={"seed": 1})
    assert "split.edition" in driver.run_step("split")["study alarm"]
    assert driver.hash_files("data/splits") == expected_hashes
    assert driver.find_champion("alarm") is not None

    driver.update_params("disruption", "alarm", split={"seed": 1, "edition": 2})
    assert driver.run_step("split") == {}
    assert driver.read_json("status")["studies"]["alarm"]["champion"] is None
    assert "split.edition 1" in driver.call_cli("rollback", "alarm", "1", exit_code=2).stderr
