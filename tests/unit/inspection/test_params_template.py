import numpy as np
import polars as pl
import pytest
from ruamel.yaml import YAML

from fusion_core.config.source import ConnectionConfig
from fusion_core.errors import DataError, UsageError
from fusion_core.inspection.params_template import propose_params
from fusion_core.inspection.sampling import sample_dataset
from fusion_core.params import Params
from fusion_core.sources.file_client import FileClient
from tests.support import formats

NOISE = np.random.default_rng(0).random(2000)


def propose_text(directory, time_unit=None):
    client = FileClient(ConnectionConfig(), directory / ".mirror")
    return propose_params(sample_dataset(str(directory), client), "lab", client, time_unit)


def propose_device(directory, time_unit=None):
    return Params.model_validate(YAML(typ="safe").load(propose_text(directory, time_unit))).devices[
        "lab"
    ]


def write_shot(directory, span=2.0, **columns):
    time = np.linspace(0, span, len(NOISE), endpoint=False)
    pl.DataFrame({"time": time, **columns}).write_csv(directory / "101.csv")


@pytest.mark.parametrize("name", formats.WRITERS)
def test_proposal_reads_each_format_in_si_units(tmp_path, name):
    formats.WRITERS[name](tmp_path / name)
    device = propose_device(tmp_path)
    assert (device.time.unit, device.signals["ip"].unit) == ("ms", "kA")
    shot = formats.read_single_shot(tmp_path / name, device.signals, time=device.time)
    assert shot.signals.keys() == {"ip", "q95"}
    np.testing.assert_allclose(shot.signals["ip"], 1e3 * formats.IP_KA)


@pytest.mark.parametrize(
    ("span", "columns", "expected"),
    [
        (0.02, {"ip": NOISE}, "s"),
        (2000, {"ip": 1e6 * NOISE}, "ms"),
        (20, {"ip": 1e6 * NOISE}, "s"),
        (20, {"ip [kA]": 4 * NOISE}, "ms"),
        (20, {"ip [MA]": 4 * NOISE}, "s"),
    ],
)
def test_time_unit_follows_from_duration_rate_and_current(tmp_path, span, columns, expected):
    write_shot(tmp_path, span, **columns)
    assert propose_device(tmp_path).time.unit == expected


def test_ambiguous_time_unit_must_be_given(tmp_path):
    write_shot(tmp_path, 20, ip=4 * NOISE)
    with pytest.raises(UsageError, match=r"20 s .* or 0\.02 s .* Pass --time-unit"):
        propose_text(tmp_path)
    assert propose_device(tmp_path, "ms").time.unit == "ms"


def test_time_unit_flag_cannot_contradict_the_file(tmp_path):
    formats.write_csv(tmp_path / "101.csv")
    with pytest.raises(DataError, match="unit ms for column time, but --time-unit is s"):
        propose_text(tmp_path, "s")


def test_columns_that_may_leak_the_label_are_no_signals(tmp_path):
    state = 1 + np.arange(2000) // 700
    codes = (3 * NOISE).astype(int)
    write_shot(
        tmp_path,
        ip=NOISE,
        state=state,
        ch1_marked=codes,
        ch2=codes,
        flag=NOISE > 0.5,
        counter=np.arange(2000),
        proxy=state + NOISE / 10,
        operator=["none given"] * 2000,
    )
    device = propose_device(tmp_path)
    assert list(device.signals) == ["ip"]
    assert device.states.column == "state"


def test_slower_signal_is_not_reported_as_missing(tmp_path):
    index = np.arange(2000)
    slow = np.where(index % 20 == 0, NOISE, np.nan)
    write_shot(tmp_path, ip=NOISE, slow=slow, half=np.where(index < 1000, slow, np.nan))
    rows = {line.split()[1]: line.split()[2:4] for line in propose_text(tmp_path).splitlines()[4:7]}
    assert rows == {"ip": ["0%", "1"], "slow": ["0%", "0.05"], "half": ["50%", "0.05"]}


def test_constant_quench_time_is_the_label(tmp_path):
    write_shot(tmp_path, ip=NOISE, thermal_quench_time=1.7, current_quench_time=1.8)
    assert propose_device(tmp_path).disruptions.column == "current_quench_time"


def test_label_table_has_its_own_time_unit(tmp_path):
    write_shot(tmp_path, 2000, ip=1e6 * NOISE)
    formats.write_workbook(tmp_path / "labels.xlsx", labels=[["shot", "t_disrupt"], [101, 1.8]])
    device = propose_device(tmp_path)
    assert (device.time.unit, device.disruptions.unit) == ("ms", "s")
    assert device.disruptions.file.endswith("labels.xlsx")


def test_column_name_cannot_inject_settings(tmp_path):
    columns = {"time": np.arange(2000) / 1e3, "x\nplugins: [a.py]\n": NOISE}
    pl.DataFrame(columns).write_parquet(tmp_path / "101.parquet")
    assert list(YAML(typ="safe").load(propose_text(tmp_path))) == ["devices"]


def test_file_without_header_is_proposed_by_position(tmp_path):
    np.savetxt(tmp_path / "101.dat", np.c_[np.arange(2000) / 1e3, NOISE])
    device = propose_device(tmp_path)
    shot = formats.read_single_shot(tmp_path / "101.dat", device.signals, time=device.time)
    np.testing.assert_array_equal(shot.signals["column_2"], NOISE)


def test_skipped_and_unreadable_files_are_named(tmp_path):
    write_shot(tmp_path, ip=NOISE)
    (tmp_path / "102.sav").write_text("IDL")
    (tmp_path / "103.parquet").write_text("corrupt")
    text = propose_text(tmp_path)
    assert "Skipped 1 files in no supported format: 102.sav" in text
    assert "Not read: 103.parquet: the file cannot be read" in text
