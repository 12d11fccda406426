import zipfile

import numpy as np
import polars as pl
import pytest

from fusion_core.errors import DataError
from tests.support.ingestion import FileStore, create_table


@pytest.fixture
def store(tmp_path):
    return FileStore(tmp_path)


def create_long_table():
    return pl.concat(create_table(number).with_columns(shot=number) for number in (11, 12, 13))


def assert_shots_are_complete(store, numbers):
    assert store.run_ingestion().quarantine == {}
    for number in numbers:
        expected = 1e3 * create_table(number)["I"]
        np.testing.assert_allclose(store.load_shot(number).signals["ip"], expected)


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("part_length", [1200, 770, 401])
def test_shots_of_a_long_table_are_joined_over_part_files(store, part_length, is_shuffled):
    table = create_long_table().sample(fraction=1, shuffle=is_shuffled, seed=0)
    for index, part in enumerate(table.iter_slices(part_length)):
        store.write_table(f"part-{index}.parquet", part)
    assert_shots_are_complete(store, (11, 12, 13))


def test_part_that_arrives_later_extends_the_shot_and_may_leave_again(store):
    store.write_table("part-0.parquet", create_long_table().head(770))
    store.run_ingestion()
    store.write_table("part-1.parquet", create_long_table().slice(770))
    assert_shots_are_complete(store, (11, 12, 13))
    store.remove_file("part-1.parquet")
    assert "truncated" in store.run_ingestion().quarantine["part-0.parquet"]
    assert len(store.load_shot(12).time) == 400


def test_parts_in_partitions_named_files_and_zips_are_joined(store):
    with zipfile.ZipFile(store.source_directory / "more.zip", "w") as archive:
        for index, rows in enumerate((slice(0, 300), slice(300, 400))):
            store.write_table(f"shot=11/part-{index}.parquet", create_table(11)[rows])
            store.write_table(f"12_part{index}.csv", create_table(12)[rows])
            archive.writestr(f"13_part{index}.csv", create_table(13)[rows].write_csv())
    assert_shots_are_complete(store, (11, 12, 13))


def test_shot_with_an_invalid_part_is_quarantined(store):
    store.write_table("12_part0.csv", create_table(12).head(300))
    store.write_table("12_part1.csv", create_table(12).tail(100).with_columns(I=pl.lit("x")))
    assert "not a number" in store.run_ingestion().quarantine["12"]


@pytest.mark.parametrize("shift_ms", [0, 0.5])
def test_second_version_of_a_shot_is_not_mixed_into_the_first(store, shift_ms):
    store.run_ingestion()
    store.write_table("shot_3_v2.csv", create_table(30).with_columns(pl.col("t") + shift_ms))
    assert "read from shot_3.csv" in store.run_ingestion().quarantine["shot_3_v2.csv"]
    store.remove_file("shot_3_v2.csv")
    assert_shots_are_complete(store, (2, 3))


def test_skipped_files_are_counted_and_named(store):
    for name in ("4.xyz", "notes.txt", ".hidden"):
        (store.source_directory / name).write_text("no table\n")
    index = store.run_ingestion()
    assert index.skipped_files.keys() == {"4.xyz", "notes.txt"}
    assert index.warnings == ("skipped 2 files: 4.xyz, notes.txt.",)
    assert index.quarantine == {}


def test_source_with_only_skipped_files_names_them(store):
    for path in store.source_directory.iterdir():
        path.rename(path.with_suffix(".xyz"))
    with pytest.raises(DataError, match=r"No reader has the suffix of shot_1\.xyz"):
        store.run_ingestion()


def test_dangling_link_is_named_and_a_link_loop_ends(store):
    (store.source_directory / "4.csv").symlink_to("absent.csv")
    (store.source_directory / "loop").symlink_to(".")
    index = store.run_ingestion()
    assert list(index.usable_shots) == [1, 2, 3]
    assert index.quarantine == {"4.csv": "the symbolic link is dangling: absent.csv does not exist"}


def test_bad_files_of_one_name_are_each_listed(store):
    for directory in ("shot=4", "shot=5"):
        (store.source_directory / directory).mkdir()
        (store.source_directory / directory / "part-0.parquet").write_bytes(b"PAR1")
    quarantine = store.run_ingestion().quarantine
    assert quarantine.keys() == {"shot=4/part-0.parquet", "shot=5/part-0.parquet"}


def test_file_that_is_being_written_waits(store):
    text = create_table(4).write_csv()
    with (store.source_directory / "4.csv").open("w") as file:
        file.write(text[: text.index("\n", len(text) // 2) + 1])
        file.flush()
        assert "still being written" in store.run_ingestion().quarantine["4.csv"]
        file.write(text[file.tell() :])
    assert_shots_are_complete(store, [4])


def test_bad_zip_member_stops_no_other(store):
    with zipfile.ZipFile(store.source_directory / "more.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("4.csv", "t,I\n" + "0,0\n" * 2_000_000)
        archive.writestr("5.csv", create_table(5).write_csv())
    index = store.run_ingestion()
    assert "times its" in index.quarantine["4"]
    assert 5 in index.usable_shots
