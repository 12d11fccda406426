import numpy as np
import polars as pl
import pytest

from fusion_core.errors import DataError
from fusion_core.shots.store import StoreIndex
from tests.support.ingestion import create_table


def test_shots_are_stored_in_si_units(store):
    store.run_ingestion()
    shot = store.load_shot(2)
    np.testing.assert_allclose(shot.time, np.arange(400) / 1e3)
    np.testing.assert_allclose(shot.signals["ip"], 1e3 * create_table(2)["I"])


def test_only_new_and_revised_shots_are_converted(store):
    store.run_ingestion()
    before = store.get_file_identities()
    store.write_table("4.parquet", create_table(4))
    store.write_table("shot_2.csv", create_table(20))
    (store.source_directory / "shot_1.csv").touch()
    store.run_ingestion()
    after = store.get_file_identities()
    assert {shot for shot in after if after[shot] != before.get(shot)} == {2, 4}


def test_idle_ingestion_leaves_identical_bytes(store):
    store.write_table("9.csv", create_table(1))
    store.run_ingestion()
    expected = {path: path.read_bytes() for path in store.store_directory.iterdir()}
    store.run_ingestion()
    assert {path: path.read_bytes() for path in store.store_directory.iterdir()} == expected


def test_bad_file_is_quarantined_and_retried_when_it_changes(store):
    (store.source_directory / "4.parquet").write_bytes(b"PAR1 truncated")
    store.write_table("5.csv", create_table(5).rename({"I": "other"}))
    index = store.run_ingestion()
    assert list(index.usable_shots) == [1, 2, 3]
    assert "cannot be read" in index.quarantine["4.parquet"]
    assert "no column I" in index.quarantine["5"]
    store.write_table("4.parquet", create_table(4))
    store.write_table("5.csv", create_table(5))
    assert list(store.run_ingestion().usable_shots) == [1, 2, 3, 4, 5]


def test_excluded_shot_keeps_its_file_and_reason(store):
    store.run_ingestion()
    index = store.run_ingestion(exclude={2: "calibration"})
    assert list(index.usable_shots) == [1, 3]
    assert index.excluded == {2: "calibration"}
    assert (store.store_directory / "2.parquet").exists()


def test_index_of_later_format_is_refused(store):
    store.run_ingestion()
    path = store.store_directory / "index.json"
    path.write_text(path.read_text().replace('"format": 1', '"format": 99', 1))
    with pytest.raises(DataError, match="format 99"):
        StoreIndex.load(path)


@pytest.mark.parametrize(
    ("expression", "expected_flag"),
    [
        (pl.lit(None, pl.Float64), "has no values"),
        (pl.lit(1.0), "is stuck at one value"),
        ((pl.col("q95") * 20).round() / 20, "is coarsely quantised"),
        (pl.when(pl.col("t") < 100).then("q95"), "covers only part of the record"),
    ],
)
def test_signal_defect_is_flagged_and_missing_stays_missing(store, expression, expected_flag):
    table = create_table(4).with_columns(q95=expression)
    store.write_table("4.parquet", table)
    assert store.run_ingestion().usable_shots[4].quality_flags == {"q95": expected_flag}
    is_missing = np.isnan(store.load_shot(4).signals["q95"])
    np.testing.assert_array_equal(is_missing, table["q95"].is_null())


@pytest.mark.parametrize(("column", "signal"), [("q95", "q95"), ("I", "ip")])
@pytest.mark.parametrize("fill_value", [-9999, -999, 1e30])
def test_run_of_fill_values_is_missing_and_flagged(store, column, signal, fill_value):
    is_filled = pl.col("t").is_between(100, 129)
    filled_column = pl.when(is_filled).then(fill_value).otherwise(column).alias(column)
    store.write_table("4.csv", create_table(4).with_columns(filled_column))
    assert "fill value" in store.run_ingestion().usable_shots[4].quality_flags[signal]
    missing_rows = np.flatnonzero(np.isnan(store.load_shot(4).signals[signal]))
    assert missing_rows.tolist() == list(range(100, 130))


def test_measured_extreme_that_equals_a_fill_value_is_kept(store):
    store.write_table("4.csv", create_table(4).with_columns(I=-999 + pl.col("t")))
    store.run_ingestion()
    assert store.load_shot(4).signals["ip"][0] == -999e3


@pytest.mark.parametrize(("column", "factor"), [("I", 1e-3), ("I", 1e3), ("q95", 1e3)])
def test_signal_in_another_unit_is_quarantined(store, column, factor):
    store.write_table("4.csv", create_table(4).with_columns(pl.col(column) * factor))
    index = store.run_ingestion()
    assert list(index.usable_shots) == [1, 2, 3]
    assert "Check its unit" in index.quarantine["4"]


def test_idle_channel_and_low_current_stay_usable(store):
    table = create_table(4).with_columns(pl.col("I") / 10, (pl.col("q95") - 3.5) / 100)
    store.write_table("4.csv", table)
    index = store.run_ingestion()
    assert 4 in index.usable_shots
    assert "signal q95 is far from its median magnitude of 3.6 in shot 4" in index.warnings[0]


def test_signal_without_unit_whose_gain_varies_is_only_reported(store):
    for number, gain in ((4, 8), (5, 1e-3)):
        store.write_table(f"{number}.csv", create_table(number).with_columns(pl.col("q95") * gain))
    index = store.run_ingestion()
    assert index.quarantine == {}
    assert "in shot 5" in index.warnings[0]


def test_times_in_another_unit_are_quarantined(store):
    store.write_table("4.csv", create_table(4).with_columns(pl.col("t") * 1000))
    assert "same unit as the others" in store.run_ingestion().quarantine["4"]


@pytest.mark.parametrize(("shift_ms", "is_usable"), [(20, True), (-300, False), (200, False)])
def test_current_on_another_clock_is_quarantined(store, shift_ms, is_usable):
    for number, shift in ((7, 0), (8, shift_ms)):
        table = create_table(number)
        store.write_table(f"{number}/I.csv", table.select(pl.col("t") + shift, "I"))
        store.write_table(f"{number}/q95.csv", table.select("t", "q95"))
    source = {"kind": "folders", "path": str(store.source_directory), "settle_s": 0}
    index = store.run_ingestion(source=source, disruptions={"detector": {}})
    assert index.outcomes[7].t_disrupt == pytest.approx(0.35, abs=0.002)
    assert (8 in index.outcomes) == is_usable
    assert is_usable or "time base of ip" in index.quarantine["8"]


def test_later_copy_is_quarantined_whatever_its_number(store):
    store.run_ingestion()
    store.write_table("0.csv", create_table(3).head(300).select(pl.all().round(2)))
    assert store.run_ingestion().quarantine.keys() == {"0"}
    assert "copy of shot 3" in store.index.quarantine["0"]


@pytest.mark.parametrize("withdrawal", ["exclusion", "removal"])
def test_copy_returns_when_the_other_is_withdrawn(store, withdrawal):
    store.write_table("shot_9.csv", create_table(3))
    assert list(store.run_ingestion().usable_shots) == [1, 2, 3]
    if withdrawal == "removal":
        store.remove_file("shot_3.csv")
    index = store.run_ingestion(exclude={3: "misnumbered"} if withdrawal == "exclusion" else {})
    assert list(index.usable_shots) == [1, 2, 9]
    assert index.get_equivalent_shots(9) == (3,)
