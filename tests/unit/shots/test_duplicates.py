from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fusion_core.shots import duplicates
from fusion_core.shots.duplicates import DuplicateCache, StoredShot, find_stored_duplicates
from fusion_core.shots.parquet import write_shot
from fusion_core.shots.shot import Shot
from fusion_core.sources.simulators import east, golem
from tests.support.copies import CHANGES, find_copies, map_signals

TIME = np.arange(1000) / 1e3
WAVEFORM = np.interp(TIME, [0, 0.1, 0.8, 1], [0, 1e6, 1e6, 0])


@pytest.fixture(scope="module")
def simulated_shots():
    return [golem.simulate_shot(number, 0) for number in range(1, 9)]


@pytest.mark.parametrize("change", CHANGES)
def test_changed_copy_is_found(simulated_shots, change):
    assert find_copies([*simulated_shots, CHANGES[change](simulated_shots[3])]) == {8: 3}


@pytest.mark.parametrize(("simulator", "shot_count"), [(golem, 60), (east, 8)])
def test_no_simulated_shot_is_a_copy(simulator, shot_count):
    assert find_copies([simulator.simulate_shot(n, 0) for n in range(1, shot_count + 1)]) == {}


@pytest.mark.parametrize("noise_levels", [(0.01, 0.01), (0.001, 0.001), (0.01, 0.02)])
def test_repeat_discharge_with_its_own_noise_is_no_copy(noise_levels):
    rng = np.random.default_rng(0)
    programmed = WAVEFORM * (1 + 0.05 * np.sin(2 * np.pi * 40 * TIME**2))
    shots = [
        Shot(1, TIME, {"ip_prog": programmed, "ip": programmed + rng.normal(0, 1e6 * level, 1000)})
        for level in noise_levels
    ]
    assert find_copies(shots) == {}


@pytest.mark.parametrize("noise_a", [0.1, 1, 10, 100])
def test_one_waveform_with_faint_independent_noise_is_no_copy(noise_a):
    rng = np.random.default_rng(0)
    shots = [Shot(1, TIME, {"ip": WAVEFORM + noise_a * rng.random(1000)}) for _ in range(4)]
    assert find_copies(shots) == {}


def test_noiseless_shots_are_copies_only_if_equal():
    shots = [Shot(1, TIME, {"ip": factor * WAVEFORM}) for factor in (1, 1.1, 1.2, 1.1)]
    assert find_copies(shots) == {3: 1}


def test_every_one_of_many_copies_maps_to_the_first(simulated_shots):
    shots = [map_signals(simulated_shots[0], lambda v, i=i: v * (1 + i / 100)) for i in range(12)]
    assert find_copies(shots) == dict.fromkeys(range(1, 12), 0)


@given(
    arrays(
        np.float32, st.integers(2, 80), elements=st.sampled_from([0, 1, -(2.0**127), np.nan, 2.5])
    )
)
def test_degenerate_signal_is_no_copy_of_a_simulated_shot(simulated_shots, values):
    shot = Shot(1, TIME[: len(values)], {"ip": values})
    assert 0 not in find_copies([simulated_shots[0], shot, shot]).values()


def test_copies_are_found_across_stores_and_then_from_the_cache(
    tmp_path, simulated_shots, monkeypatch
):
    copy = replace(CHANGES["3 digits"](simulated_shots[0]), number=7)
    stored_shots = {}
    for key, (device, shot) in enumerate([("a", simulated_shots[0]), ("b", copy)]):
        write_shot(shot, tmp_path / device / f"{shot.number}.parquet", "key")
        stored_shots[key] = StoredShot(tmp_path / device, shot.number, f"digest-{key}")
    cache = DuplicateCache()
    assert find_stored_duplicates(stored_shots, cache) == {1: 0}
    cache.save(tmp_path / "a")
    monkeypatch.delattr(duplicates, "read_shot")
    assert find_stored_duplicates(stored_shots) == {1: 0}


@pytest.mark.parametrize("change", ["trailing mean of 10", "means of 4"])
def test_smoothed_copies_of_short_shots_are_found(change):
    rng = np.random.default_rng(0)
    signals = [{name: 50 + rng.normal(size=100).cumsum() for name in "abcde"} for _ in range(8)]
    shots = [Shot(1, TIME[:100], values) for values in signals]
    copies = [CHANGES[change](shot) for shot in shots]
    assert find_copies([*shots, *copies]) == {8 + index: index for index in range(8)}
