"""Every real file that holds shots, compared with a read by another library."""

import json
import zipfile

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray
from ruamel.yaml import YAML

from fusion_cli.commands import inspect
from fusion_core.config.device import DeviceConfig
from fusion_core.params import Params
from fusion_core.readers.shot_numbers import parse_shot_number
from pipelines.workspace.presets import render_preset
from tests.support.factories import create_preset_device, ingest_device, read_stored_shot

# Times that passed through single precision are stored as their shortest decimal.
TIME_TOLERANCE = 1e-7
CMOD_COLUMNS = {"ip", "n_e", "li", "wmhd", "kappa"}
TCV_COLUMNS = {"IP", "SXR", "FIR", "PD", "DML"}


def run_inspect(path, capsys):
    assert inspect.run_command(str(path), "lab", None) == 0
    return Params.model_validate(YAML(typ="safe").load(capsys.readouterr().out))


def assert_shot_equals_rows(shot, device, rows):
    rows = rows.sort_values(device.time.column)
    np.testing.assert_allclose(shot.time, rows[device.time.column], rtol=TIME_TOLERANCE)
    for name, column in device.table_schema.columns.items():
        expected = rows[column].replace([np.inf, -np.inf], np.nan) if column in rows else np.nan
        np.testing.assert_allclose(shot.signals[name], expected, rtol=1e-12, err_msg=name)


def assert_outcome_matches_countdown(outcome, rows):
    expected = (rows.time + rows.time_until_disrupt).mean()
    assert (outcome.t_disrupt or np.nan) == pytest.approx(expected, 1e-3, nan_ok=True)


@pytest.mark.parametrize(
    ("name", "preset", "shot_count"),
    [
        ("jet", "jet", 115),
        ("tcv-regimes", "tcv", 9),
        ("tcv-regimes", None, 9),
        ("tcv-dalpha/qce", None, 2),
        ("tcv-lhd", None, 20),
        ("mast", None, 3),
    ],
)
def test_one_file_per_shot(tmp_path, real_data, capsys, name, preset, shot_count):
    directory = real_data / name
    if preset:
        device = create_preset_device(preset, directory)
    else:
        device = run_inspect(directory, capsys).devices["lab"]
    index = ingest_device(tmp_path, device)
    assert (len(index.usable_shots), index.quarantine) == (shot_count, {})
    for path in (*directory.glob("*.parquet"), *directory.rglob("TCV*.csv")):
        rows = pd.read_csv(path) if path.suffix == ".csv" else pd.read_parquet(path).reset_index()
        shot = read_stored_shot(tmp_path, parse_shot_number(path.name))
        assert_shot_equals_rows(shot, device, rows)
        if device.states and not device.states.file:
            codes = np.array([*sorted(map(int, device.states.classes)), 0])[shot.states]
            np.testing.assert_array_equal(codes, rows[device.states.column].fillna(0).round())
    if name == "jet":
        labels = pd.read_csv(directory / "labels.csv", index_col="shot")["t_disrupt"]
        actual = {shot: outcome.t_disrupt or -1 for shot, outcome in index.outcomes.items()}
        assert actual == labels.fillna(-1).to_dict()


def test_cmod_long_table(tmp_path, real_data):
    path = real_data / "cmod/cmod_100_shots.csv"
    device = create_preset_device("cmod", path)
    index = ingest_device(tmp_path, device)
    for number, rows in pd.read_csv(path).groupby("shot"):
        assert_shot_equals_rows(read_stored_shot(tmp_path, number), device, rows)
        assert_outcome_matches_countdown(index.outcomes[number], rows)
    assert sum(outcome.t_disrupt is not None for outcome in index.outcomes.values()) == 45


@pytest.mark.parametrize("name", ["dataset.nc", "frame.csv", "per_shot", "tree.nc"])
def test_disruption_py_layouts(tmp_path, real_data, name):
    directory = real_data / "formats/disruption-py"
    index = ingest_device(tmp_path, create_preset_device("disruption-py", directory / name))
    with xarray.open_dataset(directory / "dataset.nc", engine="h5netcdf") as dataset:
        table = dataset.to_dataframe()
    assert set(index.usable_shots) == set(table.shot)
    for number, rows in table.groupby("shot"):
        shot = read_stored_shot(tmp_path, number)
        np.testing.assert_allclose(shot.time, rows.time, rtol=1e-6)
        for signal in CMOD_COLUMNS:
            np.testing.assert_allclose(shot.signals[signal], rows[signal], rtol=1e-6)
        assert_outcome_matches_countdown(index.outcomes[number], rows)


def test_jddb_file(tmp_path, real_data):
    device = create_preset_device("jddb", real_data / "formats/jddb")
    index = ingest_device(tmp_path, device)
    shot = read_stored_shot(tmp_path, 1057000)
    with h5py.File(real_data / "formats/jddb/1057000.hdf5") as file:
        for name, tag in device.table_schema.columns.items():
            array = file["data"][tag]
            time = array.attrs["StartTime"] + np.arange(array.size) / array.attrs["SampleRate"]
            values = array[:] * (1e3 if name == "ip" else 1)
            np.testing.assert_allclose(shot.get_finite_samples(name), (time, values), rtol=1e-6)
        is_disruptive = np.ravel(file["meta/IsDisrupt"])[0]
        expected = np.ravel(file["meta/DownTime"])[0] if is_disruptive else None
    assert index.outcomes[1057000].t_disrupt == pytest.approx(expected)
    assert index.metadata[1057000].keys() == {"intentional_disrupt"}


def test_directory_of_npz_files(tmp_path, real_data, capsys):
    directory = real_data / "formats/golem-npz"
    device = run_inspect(directory, capsys).devices["lab"]
    ingest_device(tmp_path, device)
    shot = read_stored_shot(tmp_path, 22471)
    assert len(device.signals) == 3
    for name, column in device.table_schema.columns.items():
        with np.load(directory / f"22471/{column}.npz") as arrays:
            values = arrays["data"] * arrays["scale"]
            time = np.linspace(arrays["t_start"], arrays["t_end"], len(values))
        np.testing.assert_allclose(shot.get_finite_samples(name), (time, values))


def test_interval_table_below_another_table(tmp_path, real_data):
    device = DeviceConfig(
        source={"kind": "files", "path": str(real_data / "mast/*.parquet")},
        signals={"d_alpha": {"column": "dalpha"}},
        states={
            "file": str(real_data / "mast/labels"),
            "column": "Type",
            "classes": {"Type I": "large_elm", "Type II": "small_elm"},
        },
    )
    expected = {30421: ((0.33, 0.367, 0), (0.388, 0.548, 1), (0.58, 0.6, 1))}
    assert ingest_device(tmp_path, device).intervals == expected


@pytest.mark.parametrize(
    ("name", "expected_columns", "shot_count"),
    [
        ("tcv-dalpha/dither/TCV_00000_labeled.csv", TCV_COLUMNS, 1),
        ("cmod", CMOD_COLUMNS - {"wmhd"} | {"Wmhd"}, 100),
        ("compass", {"h_alpha"}, 49),
        ("formats", CMOD_COLUMNS, 2),
        ("formats/disruption-py/tree.nc", CMOD_COLUMNS, 2),
        ("formats/jddb", None, 1),
        ("tcv-dalpha", TCV_COLUMNS | {"WP", "P_LHfr_RT"}, 3),
        ("golem", None, 17),
    ],
)
def test_inspect_proposes_a_labeled_device(
    tmp_path, real_data, capsys, name, expected_columns, shot_count
):
    params = run_inspect(real_data / name, capsys)
    device = params.devices["lab"]
    columns = set(device.table_schema.columns.values())
    assert columns == expected_columns if expected_columns else "alarm_tag" not in columns
    index = ingest_device(tmp_path, device)
    assert len(index.usable_shots) == shot_count
    assert len(params.studies) == 1
    assert index.outcomes or all(
        any(index.count_state_samples(shot)) for shot in index.usable_shots
    )


def test_inspect_finds_what_the_jet_preset_reads(real_data, capsys):
    directory = (real_data / "jet").resolve()
    device = run_inspect(directory, capsys).devices["lab"]
    expected = create_preset_device("jet", directory)
    assert set(device.table_schema.columns.values()) == set(expected.table_schema.columns.values())
    assert (device.time, device.disruptions.file) == (expected.time, expected.disruptions.file)


def test_confinement_zip_and_its_official_test_shots(tmp_path, real_data):
    """A real shot, under the database's column names."""
    rows = pd.read_csv(real_data / "tcv-dalpha/dither/TCV_69129_marceca_labeled.csv")
    rows = rows.rename(columns={"IP": "IPLA", "PD": "Halpha1"})
    rows["label_conf"] = (rows["LHD_label"] - 1).where(rows["LHD_label"] > 0)
    with zipfile.ZipFile(tmp_path / "data.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data/TCV_confstate_69129.parquet", rows.to_parquet())
        archive.writestr("data/TCV_confstate_5.parquet", b"corrupt")
        archive.writestr("metadata/data_splits.json", json.dumps({"test_all": [69129]}))
    text = render_preset("tcv-confinement", str(tmp_path / "data.zip"), None)
    params = Params.model_validate(YAML(typ="safe").load(text))
    assert params.studies["tcv-confinement-states"].split.test_shots == (69129,)
    index = ingest_device(tmp_path, params.devices["tcv-confinement"])
    shot = read_stored_shot(tmp_path, 69129)
    assert (list(index.usable_shots), list(index.quarantine)) == ([69129], ["5"])
    np.testing.assert_allclose(shot.signals["h_alpha"], rows["Halpha1"])
    np.testing.assert_array_equal(shot.states, rows["label_conf"].fillna(-1))
    assert not shot.signals["p_nbi"].any()
