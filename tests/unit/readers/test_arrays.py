"""Hierarchical formats: fill values, time axes, channels and size limits."""

import h5py
import netCDF4
import numpy as np
import pytest
import scipy.io
import xarray
import zarr

from fusion_core.errors import DataError
from fusion_core.readers.zarr_store import read_zarr_signal
from tests.support.formats import read_single_shot, write_hdf5

TIME = np.arange(20) / 100
VALUES = np.arange(20.0) + 1


def get_samples(shot, name):
    is_finite = np.isfinite(shot.signals[name])
    return shot.time[is_finite], shot.signals[name][is_finite]


@pytest.mark.parametrize("file_format", ["NETCDF4", "NETCDF3_64BIT_OFFSET"])
@pytest.mark.parametrize(
    ("dtype", "attributes"),
    [
        ("f4", {}),
        ("f8", {}),
        ("i4", {}),
        ("i2", {"scale_factor": 0.01, "add_offset": 5.0}),
        ("f4", {"missing_value": np.float32(-0.1)}),
        ("f4", {"valid_range": np.float32([3, 15])}),
    ],
)
def test_masked_samples_match_the_netcdf_library(tmp_path, file_format, dtype, attributes):
    with netCDF4.Dataset(tmp_path / "1.nc", "w", format=file_format) as dataset:
        dataset.createDimension("time", 20)
        dataset.createVariable("time", "f8", ("time",))[:] = TIME
        variable = dataset.createVariable("ip", dtype, ("time",))
        variable.setncatts(attributes)
        variable[:] = np.ma.masked_inside(VALUES, 5, 8)
        expected = variable[:].astype(float).filled(np.nan)
    assert np.isnan(expected).sum() >= 4
    np.testing.assert_allclose(
        read_single_shot(tmp_path / "1.nc", {"ip": {}}).signals["ip"], expected
    )


@pytest.mark.parametrize("signal", [{}, {"optional": True, "missing": 0}])
def test_length_mismatch_names_the_array_and_both_lengths(tmp_path, signal):
    write_hdf5(tmp_path / "1.h5", {"time": TIME, "ip": VALUES, "p_nbi": np.ones(21)})
    with pytest.raises(DataError, match="p_nbi has 21 samples, but its time axis time has 20"):
        read_single_shot(tmp_path / "1.h5", {"ip": {}, "p_nbi": signal})


def test_each_group_has_its_own_time_axis_and_unit(tmp_path):
    arrays = {
        "magnetics/time": (TIME, {"units": "s"}),
        "magnetics/coils/ip": VALUES,
        "efit/t": (1e3 * TIME[::4], {"units": "msec"}),
        "efit/q95": VALUES[:5],
        "efit/li": VALUES[:2],
        "efit/li_time": ([0.005, 0.1], {"units": "s"}),
    }
    write_hdf5(tmp_path / "1.h5", arrays)
    shot = read_single_shot(tmp_path / "1.h5", {"ip": {}, "q95": {}, "li": {}})
    assert len(shot.time) == 21
    np.testing.assert_allclose(get_samples(shot, "ip"), (TIME, VALUES))
    np.testing.assert_allclose(get_samples(shot, "q95"), (TIME[::4], VALUES[:5]))
    np.testing.assert_allclose(get_samples(shot, "li"), ([0.005, 0.1], VALUES[:2]))


def test_name_in_two_groups_needs_its_path(tmp_path):
    write_hdf5(tmp_path / "1.h5", {"time": TIME, "efit01/ip": VALUES, "efit02/ip": -VALUES})
    with pytest.raises(DataError, match="column ip matches efit01/ip, efit02/ip"):
        read_single_shot(tmp_path / "1.h5", {"ip": {}})
    shot = read_single_shot(tmp_path / "1.h5", {"ip": {"column": "efit02/ip"}})
    np.testing.assert_array_equal(shot.signals["ip"], -VALUES)


def test_compound_dataset_fields_are_columns(tmp_path):
    write_hdf5(tmp_path / "1.h5", {"table": np.rec.fromarrays([TIME, VALUES], names="time,ip")})
    np.testing.assert_array_equal(
        read_single_shot(tmp_path / "1.h5", {"ip": {}}).signals["ip"], VALUES
    )


@pytest.mark.parametrize("transpose", [np.transpose, np.asarray])
def test_matlab_matrix_needs_a_channel(tmp_path, transpose):
    scipy.io.savemat(tmp_path / "1.mat", {"time": TIME, "sxr": transpose([VALUES, -VALUES])})
    shot = read_single_shot(tmp_path / "1.mat", {"sxr": {"column": "sxr[1]"}})
    np.testing.assert_array_equal(shot.signals["sxr"], -VALUES)
    for column in ("sxr", "sxr[2]"):
        with pytest.raises(DataError, match=r"one channel along that axis, as in sxr\[0\]"):
            read_single_shot(tmp_path / "1.mat", {"sxr": {"column": column}})


def test_time_may_be_a_channel_of_the_matrix(tmp_path):
    scipy.io.savemat(tmp_path / "1.mat", {"data": np.c_[TIME, VALUES]})
    shot = read_single_shot(
        tmp_path / "1.mat", {"ip": {"column": "data[1]"}}, time={"column": "data[0]"}
    )
    np.testing.assert_array_equal(get_samples(shot, "ip"), (TIME, VALUES))


def test_empty_array_is_missing_and_complex_array_is_refused(tmp_path):
    write_hdf5(tmp_path / "1.h5", {"time": TIME, "ip": VALUES, "li": [], "z": 1j * VALUES})
    assert np.isnan(read_single_shot(tmp_path / "1.h5", {"ip": {}, "li": {}}).signals["li"]).all()
    with pytest.raises(DataError, match="Save the column as numbers"):
        read_single_shot(tmp_path / "1.h5", {"z": {}})


@pytest.mark.parametrize("zarr_format", [2, 3])
def test_zarr_signal_is_on_the_axis_that_its_dimension_names(tmp_path, zarr_format):
    probes = (("channel", "time_mirnov"), [VALUES, -VALUES], {"units": "T"})
    dataset = xarray.Dataset({"probes": probes}, {"time": TIME, "time_mirnov": TIME / 10})
    dataset.to_zarr(tmp_path, group="magnetics", zarr_format=zarr_format, consolidated=False)
    open_array = zarr.open_group(tmp_path, mode="r").get
    series, unit, _ = read_zarr_signal(open_array, "magnetics/probes[1]")
    np.testing.assert_array_equal(series, (TIME / 10, -VALUES))
    assert unit == "T"
    assert read_zarr_signal(open_array, "magnetics/absent") is None


@pytest.mark.parametrize(("is_disrupt", "expected"), [(True, 0.15), (False, None)])
def test_jddb_attributes_give_times_and_label(tmp_path, is_disrupt, expected):
    arrays = {
        "data/\\ip": (VALUES, {"StartTime": 0.0, "SampleRate": 100.0}),
        "data/bt": (VALUES[:3], {"Dim": [0.0, 0.05, 0.1]}),
        "meta/IsDisrupt": [is_disrupt],
        "meta/DownTime": 0.15,
    }
    write_hdf5(tmp_path / "1.hdf5", arrays)
    shot = read_single_shot(
        tmp_path / "1.hdf5",
        {"ip": {}, "bt": {}},
        disruptions={"column": "time_until_disrupt"},
    )
    np.testing.assert_allclose(get_samples(shot, "ip"), (TIME, VALUES))
    np.testing.assert_allclose(get_samples(shot, "bt")[0], [0, 0.05, 0.1])
    assert shot.outcome.t_disrupt == expected


def test_unwritten_datasets_are_refused_before_allocation(tmp_path):
    with h5py.File(tmp_path / "1.h5", "w") as file:
        for name in ("time", "ip", "q95"):
            file.create_dataset(name, (49_000_000,), "f8", chunks=True)
    with pytest.raises(DataError, match="declares 98,000,000 values in"):
        read_single_shot(tmp_path / "1.h5")


def test_links_to_other_files_are_not_followed(tmp_path):
    write_hdf5(tmp_path / "other.h5", {"ip": VALUES})
    with h5py.File(tmp_path / "1.h5", "w") as file:
        file["time"] = TIME
        file["ip"] = h5py.ExternalLink(tmp_path / "other.h5", "ip")
    with pytest.raises(DataError, match="no column ip"):
        read_single_shot(tmp_path / "1.h5", {"ip": {}})
