import imas
import numpy as np
import pytest

from fusion_core.errors import DataError
from fusion_core.readers.registry import is_dataset_directory
from tests.support.formats import read_single_shot

TIME = np.arange(10) / 10
SIGNALS = {
    "ip": {"column": "summary/global_quantities/ip/value", "unit": "A"},
    "q95": {"column": "time_slice.global_quantities.q_95"},
    "flux": {"column": "magnetics/flux_loop/flux/data[1]"},
}


def write_entry(uri):
    factory = imas.IDSFactory()
    summary = factory.summary()
    summary.ids_properties.homogeneous_time = 1
    summary.time = TIME
    summary.global_quantities.ip.value = np.where(TIME == 0.3, -9e40, 1e6 + TIME)
    equilibrium = factory.equilibrium()
    equilibrium.ids_properties.homogeneous_time = 1
    equilibrium.time = TIME[::5]
    equilibrium.time_slice.resize(2)
    magnetics = factory.magnetics()
    magnetics.ids_properties.homogeneous_time = 0
    magnetics.flux_loop.resize(2)
    for index in range(2):
        equilibrium.time_slice[index].global_quantities.q_95 = 3.0 + index
        magnetics.flux_loop[index].flux.time = TIME[index : 4 - index]
        magnetics.flux_loop[index].flux.data = TIME[index : 4 - index] + index
    with imas.DBEntry(uri, "w") as entry:
        for ids in (summary, equilibrium, magnetics):
            entry.put(ids)


@pytest.mark.parametrize(("name", "prefix"), [("101.nc", ""), ("101/1", "imas:hdf5?path=")])
def test_both_backends_give_the_same_shot(tmp_path, name, prefix):
    write_entry(f"{prefix}{tmp_path / name}")
    modification_times = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    shot = read_single_shot(tmp_path / name, SIGNALS)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")} == modification_times
    assert is_dataset_directory(tmp_path / name) == bool(prefix)
    assert shot.number == 101
    np.testing.assert_allclose(shot.time, TIME)
    np.testing.assert_allclose(shot.signals["ip"], np.where(TIME == 0.3, np.nan, 1e6 + TIME))
    np.testing.assert_array_equal(shot.signals["q95"][[0, 1, 5]], [3, np.nan, 4])
    np.testing.assert_allclose(shot.signals["flux"][:4], [np.nan, 1.1, 1.2, np.nan])
    with pytest.raises(DataError, match=r"unit A .* signals\.ip\.unit is kA"):
        read_single_shot(tmp_path / name, {"ip": {"column": "ip&value", "unit": "kA"}})
