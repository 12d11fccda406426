import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion_core.errors import DataError
from fusion_core.readers import delimited, limits
from fusion_core.readers.base import FrameTable, NamedTable
from fusion_core.readers.numeric import parse_integers
from fusion_core.readers.shot_loading import read_shots_from_frame
from fusion_core.readers.shot_parser import read_joined_shots
from fusion_core.readers.time_order import restore_decimal_times
from fusion_core.readers.time_series import TimeSeries, join_time_series
from tests.support import formats

ROWS = pl.DataFrame(formats.COLUMNS)
SCHEMA = formats.create_device().table_schema


def parse_frame(frame):
    ((_, result),) = read_shots_from_frame(frame, SCHEMA)
    if isinstance(result, DataError):
        raise result
    return result


@given(indices=st.permutations(range(50)), repeated=st.lists(st.integers(0, 49), max_size=80))
def test_row_order_and_repeated_rows_do_not_change_the_shot(indices, repeated):
    shot = parse_frame(ROWS[[*indices, *repeated]])
    np.testing.assert_array_equal(shot.time, formats.TIME_MS)
    np.testing.assert_array_equal(shot.signals["ip"], formats.IP_KA)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (ROWS.with_columns(pl.col("time") // 2), "50 different rows share 25 times"),
        (ROWS.with_columns(pl.col("time") * 1e3), "lasts 49000 s, outside time.shortest_s"),
        (ROWS.with_columns(ip=None, q95=None), "no signal has a value"),
        (ROWS.head(1), "fewer than 2"),
        (ROWS.head(0), "no data rows"),
    ],
)
def test_invalid_shot_names_the_cause(frame, message):
    with pytest.raises(DataError, match=message):
        parse_frame(frame)


@pytest.mark.parametrize("start_s", [0, 60, 1000])
@pytest.mark.parametrize("dtype", [pl.Float32, pl.Float64])
def test_single_precision_times_are_restored(start_s, dtype):
    expected = (start_s + np.arange(50) / 1e3).round(3)
    frame = ROWS.with_columns(time=pl.Series(expected).cast(pl.Float32).cast(dtype))
    np.testing.assert_array_equal(parse_frame(frame).time, expected)


def test_exact_binary_times_are_unchanged():
    time = 1000 + np.arange(50) / 1024
    np.testing.assert_array_equal(restore_decimal_times(time), time)


def test_invalid_cell_affects_only_its_own_shot(tmp_path, monkeypatch):
    rows = pl.concat(ROWS.cast(pl.String).with_columns(shot=number) for number in (1, 2, 3))
    rows[70, "ip"] = "overload"
    rows.sample(fraction=1, shuffle=True, seed=0).write_csv(tmp_path / "all.csv")
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 500)
    results = formats.read_results(tmp_path / "all.csv")
    assert "holds 'overload'" in str(results[2])
    for number in (1, 3):
        np.testing.assert_array_equal(results[number].signals["ip"], formats.IP_KA)


def test_label_column_honors_its_unit_and_rejects_failed_lookups(tmp_path):
    labels = {"column": "ttd"}
    ROWS.with_columns(**{"ttd [ms]": 1e3 * (40 - pl.col("time"))}).write_csv(tmp_path / "1.csv")
    assert formats.read_single_shot(tmp_path / "1.csv", disruptions=labels).outcome.t_disrupt == 40
    ROWS.with_columns(ttd=pl.lit("#N/A")).write_csv(tmp_path / "1.csv")
    with pytest.raises(DataError, match="column ttd holds '#N/A'"):
        formats.read_single_shot(tmp_path / "1.csv", disruptions=labels)


def test_parts_are_joined_unless_they_disagree():
    def join_parts(*frames):
        tables = (NamedTable(FrameTable.from_frame(f.with_columns(shot=5))) for f in frames)
        return dict(read_joined_shots(tables, SCHEMA, None, [5]))[5]

    np.testing.assert_array_equal(join_parts(ROWS[30:], ROWS[:31]).signals["ip"], formats.IP_KA)
    error = join_parts(ROWS[30:], ROWS[:31].with_columns(q95=1.0))
    assert "different values at 1 of the same times" in str(error)


def test_fast_signal_is_decimated_only_if_the_union_exceeds_the_limit(monkeypatch):
    slow = TimeSeries(np.arange(20) / 1e3 + 1e-8, np.arange(20.0))
    fast = TimeSeries(np.arange(100_000) / 5e6, np.arange(100_000.0))
    series = {"ip": slow, "mirnov": fast}
    assert len(join_time_series(series)[0]) == 100_020
    monkeypatch.setattr(limits, "MAX_SHOT_VALUE_COUNT", 200_000)
    time, columns = join_time_series(series)
    is_fast = np.isfinite(columns["mirnov"])
    np.testing.assert_array_equal(time[is_fast], fast.time[::7])
    np.testing.assert_array_equal(columns["mirnov"][is_fast], fast.values[::7])
    np.testing.assert_array_equal(columns["ip"][~is_fast], slow.values)


def test_class_codes_are_rounded_but_fractions_are_refused():
    assert parse_integers(pl.Series([2.99999999998, 1.0])).to_list() == [3, 1]
    with pytest.raises(DataError, match="not a whole number"):
        parse_integers(pl.Series([2.5]))
