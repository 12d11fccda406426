import sys

import numpy as np
import pytest

from fusion_core.errors import FusionError
from fusion_core.sources.conformance import check_source
from tests.support.ingestion import Store, create_preset_device
from tests.support.servers import run_mdsplus_server

TIME = np.arange(-6000, 5000) / 1e3
CURRENT_NODE = r"\pcrl01"


def create_trees(shot, fall_s=0.005):
    """Return a simulated discharge whose current falls from 3 s on, with an offset of 20 kA."""
    current = np.interp(TIME, [0, 1, 3, 3 + fall_s], [0, 5e5, 5e5, 0]) + 2e4
    current += np.random.default_rng(shot).random(len(TIME))
    density = (TIME[::10].copy(), np.linspace(1, 3, 1100) + shot % 7)
    return {("pcs_east", shot): {CURRENT_NODE: (TIME, current), r"\dfsdev": density}}


def create_device(server, shots):
    return create_preset_device("east", server.url, shots, connection={"retries": 0})


def ingest_trees(directory, trees, shots):
    store = Store(directory)
    with run_mdsplus_server(trees) as server:
        store.ingest_device(create_device(server, shots))
    return store


def test_shots_are_read_labeled_and_kept_through_an_outage(tmp_path):
    store = Store(tmp_path)
    with run_mdsplus_server(create_trees(70001) | create_trees(70003, fall_s=1)) as server:
        check_source(device := create_device(server, "70001-latest"))
        index = store.ingest_device(device)
        server.trees = None
        server.RequestHandlerClass = lambda *_: None
        assert store.ingest_device(device) == index
    assert "failed" in store.manifest.errors[0]
    assert index.outcomes[70001].t_disrupt == pytest.approx(3, abs=0.005)
    assert not index.outcomes[70003].disruptive
    time, density = store.load_shot(70003).get_finite_samples("n_e")
    np.testing.assert_array_equal(time, TIME[::10])
    np.testing.assert_allclose(density, np.linspace(4e19, 6e19, 1100))


@pytest.mark.parametrize(("shot", "expected_shift_s"), [(44431, -0.017), (44432, 0)])
def test_east_current_is_shifted_despiked_and_zeroed(tmp_path, shot, expected_shift_s):
    trees = create_trees(shot)
    trees["pcs_east", shot][CURRENT_NODE][1][8000:8002] = 5e6
    shot = ingest_trees(tmp_path, trees, str(shot)).load_shot(shot)
    time, current = shot.get_finite_samples("ip")
    np.testing.assert_allclose(time, TIME + expected_shift_s, atol=1e-9)
    assert current.max() == pytest.approx(5e5, abs=2)
    assert current[-1] == pytest.approx(0, abs=2)


def test_east_drops_bad_equilibria_and_reduces_the_mirnov_signal(tmp_path):
    slice_time = np.array([1.0, 1.5, 2.0])
    mirnov_time = 1 + np.arange(500_000) / 5e6
    mirnov = 2 * np.sin(2 * np.pi * 5e4 * mirnov_time)
    trees = create_trees(70001) | {
        ("east", 70001): {r"\cmp1t": (mirnov_time.astype(np.float32), mirnov)},
        ("efit_east", 70001): {
            r"\efit_aeqdsk:wmhd": (slice_time, np.array([1e5, 9e5, 2e5])),
            r"\efit_aeqdsk:chisq": (slice_time, np.array([10.0, 51.0, 50.0])),
        },
    }
    shot = ingest_trees(tmp_path, trees, "70001").load_shot(70001)
    np.testing.assert_array_equal(shot.get_finite_samples("wmhd"), [[1, 2], [1e5, 2e5]])
    np.testing.assert_allclose(shot.get_finite_samples("mirnov")[1], np.full(1000, np.sqrt(2)))


@pytest.mark.parametrize("error_name", ["TreeNOPATH", "TreeBADRECORD"])
def test_permanent_node_error_is_no_outage(tmp_path, error_name):
    trees = {key: nodes for shot in range(1, 7) for key, nodes in create_trees(shot).items()}
    for shot in range(1, 5):
        trees["pcs_east", shot][r"\dfsdev"] = error_name
    trees["pcs_east", 5][CURRENT_NODE] = error_name
    store = ingest_trees(tmp_path, trees, "1-6")
    assert store.manifest.errors == ()
    assert list(store.index.usable_shots) == [1, 2, 3, 4, 6]
    assert error_name in store.index.quarantine["5"]


def test_missing_extra_is_named(tmp_path, monkeypatch):
    with run_mdsplus_server({}) as server:
        monkeypatch.setitem(sys.modules, "mdsthin", None)
        with pytest.raises(FusionError, match=r"mdsthin.*\[mdsplus\]"):
            Store(tmp_path).ingest_device(create_device(server, "1"))
