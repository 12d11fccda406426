import numpy as np
import polars as pl
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st

from fusion_core.errors import DataError
from fusion_core.readers.registry import read_tables
from fusion_core.readers.shot_numbers import parse_shot_number
from fusion_core.readers.shot_parser import list_shot_numbers
from tests.support import formats

ROWS = pl.DataFrame(formats.COLUMNS)


def list_numbers(path, **arguments):
    schema = formats.create_device().table_schema
    tables = read_tables(path, "time", **arguments)
    return [number for table in tables for number in list_shot_numbers(table, schema)]


@given(
    number=st.integers(100, 1800) | st.integers(10_000, 9_999_999),
    prefix=st.sampled_from(["", "shot_", "D3D_", "JET_DATAno", "2024-01-05_", "run7_shot", "#"]),
    ending=st.sampled_from(
        ["", "_v2", " (1)", " - Copy (2)", "_20240105", "_2024-01-05T12-30-00", "_10kHz", "_efit01"]
    ),
    suffix=st.sampled_from([".csv", ".h5", ".csv.gz", ".NC4", ""]),
)
def test_other_numbers_in_a_name_are_ignored(number, prefix, ending, suffix):
    assert parse_shot_number(f"{prefix}{number}{ending}{suffix}") == number


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("shot_3_v2.csv", 3),
        ("TCV_00000.csv", 0),
        ("1150612032.nc", 1150612032),
        ("61056_2.csv", 61056),
    ],
)
def test_shot_number_in_name(name, expected):
    assert parse_shot_number(name) == expected


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("101_2.csv", "several numbers that may be the shot: 101, 2"),
        ("2024_101.csv", "several numbers that may be the shot: 2024, 101"),
        ("part-0.parquet", "no shot number"),
        ("export_2024-01-05.csv", "no shot number"),
        ("data (1).csv", "no shot number"),
    ],
)
def test_ambiguous_name_needs_a_shot_column(tmp_path, name, message):
    write = pl.DataFrame.write_csv if name.endswith(".csv") else pl.DataFrame.write_parquet
    write(ROWS, tmp_path / name)
    with pytest.raises(DataError, match=message):
        list_numbers(tmp_path / name)
    write(ROWS.with_columns(shot_id=7), tmp_path / name)
    assert list_numbers(tmp_path / name) == [7]


@pytest.mark.parametrize(
    "name",
    ["shot=101/part-0.parquet", "pulse=101/year=2024/00000000.parquet", "101/signals.parquet"],
)
def test_directory_gives_the_shot(tmp_path, name):
    (tmp_path / name).parent.mkdir(parents=True)
    ROWS.write_parquet(tmp_path / name)
    assert list_numbers(tmp_path / name) == [101]
    assert formats.read_single_shot(tmp_path / name, time={"unit": "ms"}).number == 101


def test_partitions_of_a_mirrored_file_come_from_its_url(tmp_path):
    ROWS.write_parquet(tmp_path / "part-0.parquet")
    location = "s3://bucket/shot%3D101/part-0.parquet"
    assert list_numbers(tmp_path / "part-0.parquet", location=location) == [101]


def test_partition_is_a_metadata_column(tmp_path):
    (tmp_path / "wall=carbon").mkdir()
    ROWS.write_parquet(path := tmp_path / "wall=carbon/5.parquet")
    shot = formats.read_single_shot(path, metadata={"columns": ["wall"]})
    assert shot.metadata == {"wall": "carbon"}


@pytest.mark.parametrize(
    ("name", "groups", "expected"),
    [
        ("102.h5", ["summary"], [102]),
        ("102.h5", ["efit01", "efit02"], [102]),
        ("102.h5", ["1", "2"], [102]),
        ("all.h5", ["1", "2"], [1, 2]),
        ("2024.h5", ["101", "102"], [101, 102]),
        ("7.h5", ["shot_1/efit01", "shot_2/efit01"], [1, 2]),
        ("campaign7.h5", ["shots/1", "shots/2"], [1, 2]),
        ("all.h5", ["JET_81206", "JET_81207"], [81206, 81207]),
    ],
)
def test_only_groups_named_after_shots_are_shots(tmp_path, name, groups, expected):
    arrays = {f"{g}/{n}": values for g in groups for n, values in formats.COLUMNS.items()}
    formats.write_hdf5(tmp_path / name, arrays)
    assert list_numbers(tmp_path / name) == expected


def test_shot_dimension_gives_a_shot_for_each_index(tmp_path):
    ip = np.arange(100.0).reshape(50, 2)
    dataset = xarray.Dataset(
        {"ip": (("time", "shot"), ip)}, {"time": formats.TIME_MS, "shot": [8, 9]}
    )
    dataset.to_netcdf(tmp_path / "all.nc", engine="h5netcdf")
    shots = formats.read_results(tmp_path / "all.nc", {"ip": {}})
    assert list_numbers(tmp_path / "all.nc") == [8, 9]
    np.testing.assert_array_equal(shots[9].signals["ip"], ip[:, 1])


@pytest.mark.parametrize(
    ("shot", "message"),
    [
        (pl.lit(1150612032, pl.Float32), "Float32, is exact only below 16,777,216"),
        (pl.lit("1.15061E+09"), "notation is rounded"),
        (pl.lit(-25536, pl.Int16), "negative shot number -25536"),
        (pl.lit(101.5), "not a whole number"),
        (pl.lit("Total"), "not a shot number"),
    ],
)
def test_shot_column_that_lost_digits_is_refused(tmp_path, shot, message):
    ROWS.with_columns(shot=shot).write_parquet(tmp_path / "all.parquet")
    with pytest.raises(DataError, match=message):
        list_numbers(tmp_path / "all.parquet")


@pytest.mark.parametrize("cell", ["1150612032", "1150612032.0", "1.150612032000e+09"])
def test_exact_shot_column_is_read(tmp_path, cell):
    ROWS.with_columns(shot=pl.lit(cell)).write_csv(tmp_path / "all.csv")
    assert list_numbers(tmp_path / "all.csv") == [1150612032]
