import io

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion_core.errors import DataError
from fusion_core.readers import delimited
from fusion_core.readers.base import ROW_ERROR
from fusion_core.readers.registry import open_table
from fusion_core.readers.shot_parser import parse_samples
from fusion_core.readers.signal_directory import read_time_series
from tests.support import formats


def open_text(path, text, key_column="time"):
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return open_table(path, key_column)


def read_labels(path):
    rows = open_table(path, "shot").read_rows([], label_columns=["t_disrupt"], shot_column="shot")
    return {
        shot: error or time for shot, time, error in rows["shot", "t_disrupt", ROW_ERROR].rows()
    }


@given(
    values=st.lists(st.floats(-1e21, 1e21) | st.none(), min_size=1, max_size=8),
    style=st.sampled_from([",.", ";.", ";,", "\t.", "\t,", "|.", " ."]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    preamble=st.sampled_from(["", "Current against time\n", "# time, in s\n\n", "sep=,\n"]),
    change_case=st.sampled_from([str.lower, str.upper, str.title]),
    units=st.sampled_from([(), ("s", "A"), ("[s]", "[-]"), ("-", "-")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    row_separator=st.sampled_from(["\n", "\n\n"]),
)
def test_text_dialects_give_the_same_numbers(
    tmp_path, values, style, newline, preamble, change_case, units, encoding, row_separator
):
    separator, decimal_mark = style
    cells = [
        "NaN" if value is None else f"{value:.17e}".replace(".", decimal_mark) for value in values
    ]
    rows = [f"{index}{separator}{cell}" for index, cell in enumerate(cells)]
    header = f"{change_case(f'time{separator}ip')}\n{separator.join(units)}"
    text = (preamble + row_separator.join([header, *rows])).replace("\n", newline)
    table = open_text(tmp_path / "a.csv", text.encode(encoding))
    assert table.read_columns(["time", "ip"]).rows() == list(enumerate(values))


@given(content=st.binary(max_size=200) | st.text('01.,;"\n #-e', max_size=40).map(str.encode))
def test_arbitrary_bytes_give_numbers_or_a_one_line_error(tmp_path, content):
    try:
        rows = open_text(tmp_path / "a.csv", b"time,ip\n" + content).read_columns(["time", "ip"])
    except DataError as error:
        assert "\n" not in str(error)
    else:
        assert rows.dtypes == [pl.Float64, pl.Float64]


@pytest.mark.parametrize("key_column", ["time", None])
@pytest.mark.parametrize(
    "text",
    [
        "time,ip,li\ns,kA,-\n0,1,5\n2,3,5\n",
        "Run 7,,\n,,\ntime,ip,li\n[s],[kA],1\n0,1,5\n2,3,5\n",
        "time,ip,li\n\n# units: sec,kA,1\n0,1,5\n2,3,5\n",
        "time;ip;li\ns;kA;\n0;1,0;5\n2;3;5\n",
        "% time ip li\n% s kA -\n  0.0D+00  1.0D+00  5\n  2.0D+00  3.0D+00  5\n",
        "time (s),ip_kA,li\n---,---,---\n0,1,5\ntime (s),ip_kA,li\n2,3,5\n",
        ",time,ip [kA],sxr,sxr\n0,0,1,,\n1,2,3,,\n",
    ],
)
def test_header_and_units_are_found(tmp_path, text, key_column):
    table = open_text(tmp_path / "a.txt", text, key_column)
    assert table.read_columns(["time", "ip"]).rows() == [(0, 1), (2, 3)]
    assert table.get_unit("ip") == "kA"


def test_file_without_header_has_positional_names(tmp_path):
    table = open_text(tmp_path / "a.dat", "0 1 nan\n2 3 4\n", "column_1")
    assert table.read_columns(["column_1", "column_3"]).rows() == [(0, None), (2, 4)]


def test_identical_duplicate_columns_are_one_column(tmp_path):
    table = open_text(tmp_path / "a.csv", "time,ip,ip,ip\n0,,1,1\n")
    assert table.read_columns(["ip"]).rows() == [(1,)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("time,ipla\n0,1\n", "no column ip"),
        ("time,ip\n0,high\n", "holds 'high' in data row 1"),
        ("time,ip\n0,1\n#REF!,1\n", "holds '#REF!' in data row 2"),
        ("time,ip\n0,1,5\n", "more cells than the header"),
        ("time,ip\n0,1\n1", "last row is truncated"),
        ('time,ip\n0,"1,234"\n', "decimals or thousands"),
        ("time,IP,Ip\n0,1,2\n", "column ip matches IP, Ip"),
        ("time,ip,ip\n0,1,2\n", "2 columns are named ip"),
        (b"\x89HDF\r\n\x1a\n\0\0", "binary, not text"),
    ],
)
def test_invalid_or_ambiguous_text_names_the_cause(tmp_path, text, message):
    with pytest.raises(DataError, match=message):
        open_text(tmp_path / "a.csv", text).read_columns(["time", "ip"])


@pytest.mark.parametrize(
    ("last_rows", "message"),
    [
        ("3,#N/A\n", "holds '#N/A' in data row 3"),
        ("3\n", "data row 3 is truncated"),
        ("3,", "data row 3 is truncated"),
    ],
)
def test_unknown_label_differs_from_empty_label(tmp_path, last_rows, message):
    (tmp_path / "labels.csv").write_text(f"shot,t_disrupt\n1,0.5\n2,\n{last_rows}")
    labels = read_labels(tmp_path / "labels.csv")
    assert message in labels.pop(3)
    assert labels == {1: 0.5, 2: None}


def test_workbook_errors_and_uncalculated_formulas_differ_from_empty_cells(tmp_path):
    rows = [["Shot", "T Disrupt"], [1, 0.5], [2], [3, "#N/A"], [4, "=B2*2"]]
    formats.write_workbook(tmp_path / "labels.xlsx", labels=rows)
    labels = read_labels(tmp_path / "labels.xlsx")
    assert "#N/A" in labels.pop(3)
    assert "#UNCALCULATED!" in labels.pop(4)
    assert labels == {1: 0.5, 2: None}


@pytest.mark.parametrize(
    "text", ["1,5,\n2,6,\n", "Shot 7\nt;U\n1,0;5\n2;6\n", "# U\n 1\t5\n 2\t6\n"]
)
def test_two_column_dialects(tmp_path, text):
    (tmp_path / "U.txt").write_text(text)
    assert np.array(read_time_series(tmp_path / "U.txt")).tolist() == [[1, 2], [5, 6]]


def test_block_size_does_not_change_the_result(tmp_path, monkeypatch):
    table = open_text(tmp_path / "a.csv", "# a long title line\n" * 5 + formats.format_text())
    expected = table.read_columns(["time", "ip"])
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 30)
    assert table.read_columns(["time", "ip"]).equals(expected)


def test_piped_rows_are_converted_like_a_file():
    table = delimited.PipedTable.from_pipe(io.BytesIO(formats.format_text().encode()), "time")
    _, times, values = zip(
        *parse_samples(table, formats.create_device().table_schema, ["ip"]), strict=True
    )
    np.testing.assert_allclose(np.concatenate(times), formats.TIME_MS / 1e3)
    np.testing.assert_allclose(np.concatenate(values)[:, 0], formats.IP_KA * 1e3)
