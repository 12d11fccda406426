import shutil

import numpy as np
import polars as pl
import pytest

from fusion_core.errors import DataError
from fusion_core.shots.parquet import read_shot
from tests.support.ingestion import SIGNALS, create_table


def assert_current_equals(shot, table, factor=1e3):
    np.testing.assert_allclose(shot.signals["ip"], factor * table["I"])


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"signals": SIGNALS | {"n_e": {"optional": True}}},
        {"signals": {"ip": SIGNALS["ip"]}},
        {"time": {"column": "t", "unit": "ms", "longest_s": 10}},
        {"states": {"column": "mode", "classes": {1: "l_mode", 2: "h_mode"}}},
    ],
)
def test_shot_without_source_survives_a_changed_setting(store, changes):
    store.run_ingestion()
    original_bytes = (store.store_directory / "1.parquet").read_bytes()
    store.remove_file("shot_1.csv")
    assert store.run_ingestion(**changes).quarantine == {}
    shot = store.load_shot(1)
    assert shot.signals.keys() == store.create_device(**changes).signals.keys()
    assert_current_equals(shot, create_table(1))
    identities = store.get_file_identities()
    store.run_ingestion(**changes)
    assert store.get_file_identities() == identities
    store.run_ingestion()
    assert (store.store_directory / "1.parquet").read_bytes() == original_bytes


def test_shot_without_source_follows_renamed_signals_units_and_classes(store):
    store.write_table("shot_1.csv", create_table(1).with_columns(mode=1 + (pl.col("t") >= 100)))
    store.run_ingestion(states={"column": "mode", "classes": {1: "l_mode", 2: "h_mode"}})
    store.remove_file("shot_1.csv")
    store.run_ingestion(
        signals={"ip": {"column": "I", "unit": "A"}, "q_edge": {"column": "q95"}},
        states={"column": "mode", "classes": {0: "ohmic", 1: "low", 2: "high"}},
    )
    shot = store.load_shot(1)
    assert_current_equals(shot, create_table(1), factor=1)
    np.testing.assert_allclose(shot.signals["q_edge"], create_table(1)["q95"])
    assert np.bincount(shot.states).tolist() == [0, 100, 300]


def test_unit_that_the_removed_file_stated_is_not_applied_twice(store):
    store.write_table("shot_1.csv", create_table(1).rename({"I": "I [kA]"}))
    store.run_ingestion(signals={"ip": {"column": "I"}}, exclude={2: "unit", 3: "unit"})
    store.remove_file("shot_1.csv")
    store.run_ingestion()
    assert_current_equals(store.load_shot(1), create_table(1))


def test_returning_source_supplies_a_signal_that_was_added_meanwhile(store):
    store.run_ingestion(signals={"ip": SIGNALS["ip"]})
    store.remove_file("shot_1.csv")
    assert store.run_ingestion().conversions[1].quality_flags == {"q95": "has no values"}
    store.write_table("shot_1.csv", create_table(1))
    assert store.run_ingestion().conversions[1].quality_flags == {}


def test_undoing_a_wrong_column_restores_a_shot_without_source(store):
    store.run_ingestion()
    store.remove_file("shot_1.csv")
    with pytest.raises(DataError, match=r"no usable shots.*no column J"):
        store.run_ingestion(signals={"ip": {"column": "J"}})
    assert list(store.run_ingestion().usable_shots) == [1, 2, 3]
    assert_current_equals(store.load_shot(1), create_table(1))


@pytest.mark.parametrize(
    ("table", "reason"),
    [(create_table(2).head(250), "truncated"), (create_table(2).drop("I"), "no column I")],
)
def test_damaged_source_does_not_replace_the_stored_shot(store, table, reason):
    expected_record = store.run_ingestion().conversions[2]
    store.write_table("shot_2.csv", table)
    for _ in range(2):
        index = store.run_ingestion()
        assert reason in index.quarantine["shot_2.csv"]
        assert index.usable_shots[2].digest == expected_record.digest
    store.write_table("shot_2.csv", create_table(2))
    assert store.run_ingestion().quarantine == {}


def test_deleting_the_stored_file_accepts_a_shorter_source(store):
    store.run_ingestion()
    store.write_table("shot_2.csv", create_table(2).head(250))
    store.run_ingestion()
    (store.store_directory / "2.parquet").unlink()
    assert store.run_ingestion().quarantine == {}
    assert len(store.load_shot(2).time) == 250


def test_other_file_does_not_overwrite_a_stored_shot(store):
    store.run_ingestion()
    store.remove_file("shot_2.csv")
    store.write_table("export_2.csv", create_table(30))
    assert "another discharge than shot_2.csv" in store.run_ingestion().quarantine["export_2.csv"]
    assert_current_equals(store.load_shot(2), create_table(2))


def test_renamed_and_rescaled_file_is_a_revision(store):
    store.run_ingestion()
    store.remove_file("shot_2.csv")
    store.write_table("export_2.parquet", create_table(2).with_columns(pl.col("I") * 1.05))
    assert store.run_ingestion().quarantine == {}
    assert_current_equals(store.load_shot(2), create_table(2), factor=1050)


def test_revision_keeps_the_version_that_it_replaces(store):
    store.write_table("shot_3.csv", create_table(3).head(200))
    store.run_ingestion()
    store.write_table("shot_2.csv", create_table(20))
    store.write_table("shot_3.csv", create_table(3))
    store.run_ingestion()
    assert_current_equals(store.load_shot(2), create_table(20))
    assert_current_equals(store.load_shot(3), create_table(3))
    (superseded_path,) = (store.store_directory / "superseded").iterdir()
    assert_current_equals(read_shot(superseded_path), create_table(2))


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("")])
def test_missing_or_empty_files_remove_nothing(store, damage):
    labels = {"file": store.write_text("labels.csv", "shot,t_disrupt\n1,0.35\n2,\n")}
    expected = store.run_ingestion(disruptions=labels)
    for path in (store.directory / "labels.csv", *store.source_directory.iterdir()):
        damage(path)
    index = store.run_ingestion(disruptions=labels)
    assert index.usable_shots == expected.usable_shots
    assert index.outcomes == expected.outcomes
    assert "stays in use" in store.manifest.errors[-1]


def test_shots_survive_a_changed_setting_without_the_source_directory(store):
    store.run_ingestion()
    shutil.rmtree(store.source_directory)
    index = store.run_ingestion(signals=SIGNALS | {"n_e": {"optional": True}})
    assert list(index.usable_shots) == [1, 2, 3]
