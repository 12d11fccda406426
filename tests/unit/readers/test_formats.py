"""Every format gives the same shot, and honors the units and fill values that the file states."""

import gzip
import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusion_core import plugins
from fusion_core.errors import DataError
from fusion_core.readers import compression, limits, registry
from fusion_core.readers.base import FrameTable, NamedTable
from fusion_core.readers.conformance import check_reader
from fusion_core.readers.shot_parser import compute_conversion_fingerprint
from tests.support import formats
from tests.support.formats import WRITERS, read_results, read_single_shot

MANUAL = Path(__file__).parents[3] / "docs/file-formats.md"


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("formats")
    for name, write in WRITERS.items():
        write(directory / name)
    return directory


def assert_is_reference_shot(shot):
    assert shot.number == 101
    np.testing.assert_allclose(shot.time, formats.TIME_MS / 1e3)
    np.testing.assert_allclose(shot.signals["ip"], formats.IP_KA * 1e3)
    np.testing.assert_allclose(shot.signals["q95"], formats.Q95)


@pytest.mark.parametrize("name", WRITERS)
def test_stated_units_and_fill_values_are_honored(directory, name):
    assert name.endswith(registry.list_suffixes())
    assert_is_reference_shot(read_single_shot(directory / name))
    signals = {"ip": {"unit": "1e3 A"}, "q95": {}}
    assert_is_reference_shot(read_single_shot(directory / name, signals, time={"unit": "ms"}))


@pytest.mark.parametrize("name", WRITERS)
def test_unit_conflict_names_both_units(directory, name):
    for unit in ("A", "kW"):
        with pytest.raises(
            DataError, match=rf"unit kA for column ip, but signals.ip.unit is {unit}"
        ):
            read_single_shot(directory / name, {"ip": {"unit": unit}})
    with pytest.raises(DataError, match=r"unit ms for column time, but time\.unit is s"):
        read_single_shot(directory / name, time={"unit": "s"})


def test_stated_unit_of_another_dimension_is_refused_for_a_canonical_signal(directory):
    with pytest.raises(DataError, match="unit kA for column ip, but signal p_rad is measured in W"):
        read_single_shot(directory / "101.csv", {"p_rad": {"column": "ip"}})


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith((".gz", ".zip"))])
def test_built_in_reader_conforms(directory, name):
    readers = registry.BUILT_IN_READERS.values()
    (reader_type,) = (reader for reader in readers if name.endswith(reader.suffixes))
    check_reader(reader_type, directory / name, pl.DataFrame(formats.COLUMNS), units={"ip": "kA"})


@pytest.mark.parametrize(
    ("frame", "units", "message"),
    [
        (pl.DataFrame(formats.COLUMNS).fill_nan(0), {"ip": "kA"}, "differ from the expected"),
        (pl.DataFrame(formats.COLUMNS), {}, "the unit of ip is ''"),
        (pl.DataFrame(formats.COLUMNS), {"ip": "kA"}, "an empty file gave 50 rows"),
    ],
)
def test_conformance_check_rejects_faulty_reader(directory, frame, units, message):
    class FaultyReader:
        suffixes = (".csv",)
        version = 1

        def read_tables(self, path, *, time_column):
            yield NamedTable(FrameTable.from_frame(frame, units))

    with pytest.raises(AssertionError, match=message):
        expected = pl.DataFrame(formats.COLUMNS)
        check_reader(FaultyReader, directory / "101.csv", expected, units={"ip": "kA"})


def test_documented_plugin_adds_a_format_and_changes_the_fingerprint(tmp_path, monkeypatch):
    monkeypatch.setitem(plugins._registrations, "readers", {})
    source = MANUAL.read_text().partition("```python")[2].partition("```")[0]
    fingerprints = {compute_conversion_fingerprint(formats.create_device())}
    pl.DataFrame(formats.COLUMNS).write_ipc(tmp_path / "101.arrow")
    for version in (1, 2):
        (tmp_path / "plugin.py").write_text(source.replace("version = 1", f"version = {version}"))
        plugins.load_plugin_file(tmp_path / "plugin.py")
        fingerprints.add(compute_conversion_fingerprint(formats.create_device()))
    assert len(fingerprints) == 3
    assert ".arrow.gz" in registry.list_suffixes()
    assert_is_reference_shot(read_single_shot(tmp_path / "101.arrow"))


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith(".zarr")])
@settings(max_examples=5)
@given(fraction=st.floats(0, 1))
def test_truncated_file_gives_a_shot_or_a_one_line_error(directory, tmp_path, name, fraction):
    content = (directory / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(fraction * len(content))])
    try:
        shot = read_single_shot(tmp_path / name)
    except DataError as error:
        assert "\n" not in str(error)
    else:
        np.testing.assert_allclose(shot.signals["ip"], 1e3 * formats.IP_KA[: len(shot.time)])


def test_missing_optional_dependency_is_an_error_of_that_file(directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(DataError, match=r"openpyxl is not installed.*\[excel\]"):
        read_single_shot(directory / "101.xlsx")


def test_duration_column_is_a_time(tmp_path):
    time = pl.Series(formats.TIME_MS).cast(pl.Int64).cast(pl.Duration("ms"))
    pl.DataFrame(formats.COLUMNS | {"time": time}).write_parquet(tmp_path / "101.parquet")
    signals = {"ip": {"unit": "kA"}, "q95": {}}
    assert_is_reference_shot(read_single_shot(tmp_path / "101.parquet", signals))


def test_signal_directory_honors_stated_units(tmp_path):
    (directory := tmp_path / "101").mkdir()
    rows = pl.DataFrame(formats.COLUMNS)
    rows.select(**{"t [ms]": "time", "I [kA]": "ip"}).write_csv(directory / "ip.csv")
    text = rows.select("time", "q95").write_csv(include_header=False, separator=" ")
    (directory / "q95.txt.gz").write_bytes(gzip.compress(text.encode()))
    assert_is_reference_shot(read_single_shot(directory))
    (directory / "q95.txt.gz").write_bytes(gzip.compress(f"t q\ns -\n{text}".encode()))
    with pytest.raises(DataError, match=r"ip\.csv in ms, q95\.txt\.gz in s"):
        read_single_shot(directory)


def test_worksheets_named_after_shots_are_shots(tmp_path):
    rows = [["time", "ip", "q95"], [0, 1, 2], [1, 3, 4]]
    formats.write_workbook(tmp_path / "all.xlsx", **{"Shot 7": rows, "Shot 8": rows})
    assert list(read_results(tmp_path / "all.xlsx")) == [7, 8]
    formats.write_workbook(tmp_path / "7.xlsx", Sheet1=rows, Sheet2=rows)
    with pytest.raises(DataError, match="Sheet1 and Sheet2 both have column time"):
        read_results(tmp_path / "7.xlsx")


def test_file_over_the_size_limit_is_refused(tmp_path):
    with (tmp_path / "1.csv").open("wb") as file:
        file.truncate(limits.MAX_FILE_BYTES + 1)
    with pytest.raises(DataError, match="exceeds the limit of 20,000,000,000 bytes"):
        read_results(tmp_path / "1.csv")


def test_compression_limits_are_enforced(tmp_path, monkeypatch):
    content = b"time,ip,q95\n" + b"0,0,0\n" * 1_000_000
    (tmp_path / "4.csv.gz").write_bytes(gzip.compress(content))
    with pytest.raises(DataError, match="200 times its size"):
        read_results(tmp_path / "4.csv.gz")
    with zipfile.ZipFile(tmp_path / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("4.csv", content)
    with pytest.raises(DataError, match=r"4\.csv: .*200 times its size"):
        read_results(tmp_path / "all.zip")
    monkeypatch.setattr(compression, "MAX_ZIP_MEMBER_COUNT", 0)
    with pytest.raises(DataError, match="limit of 0 members"):
        read_results(tmp_path / "all.zip")
