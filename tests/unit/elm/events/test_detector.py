import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_bipartite_matching

from fusion_core.elm.events.detector import detect_elms
from fusion_core.elm.events.metrics import EventCounts, count_event_matches, estimate_event_metrics
from fusion_core.elm.events.parameters import ElmDetector
from fusion_core.elm.events.tables import compute_state_intervals, create_elm_table
from fusion_core.elm.events.training import fit_elm_detector
from fusion_core.errors import DataError
from fusion_core.shots.shot import Shot

TIME = np.arange(5000) / 1e4
ELM_TIMES = np.array([0.05, 0.07, 0.1, 0.13, 0.2, 0.22, 0.27, 0.3, 0.33, 0.37])
STATES = pl.DataFrame({"time": TIME[::10]}).with_columns(
    state=pl.when(pl.col("time") < 0.15).then(pl.lit("l_mode")).otherwise(pl.lit("h_mode")),
    p_h_mode=(pl.col("time") >= 0.15).cast(pl.Float32),
)


def simulate_dalpha(time=TIME, elm_times=ELM_TIMES, seed=0):
    """Bursts of height 2 that rise in 0.2 ms and decay in 0.6 ms, on a noisy level of 1."""
    delays = time[:, None] - elm_times
    bursts = np.exp(-np.abs(delays) / np.where(delays < 0, 1e-4, 6e-4)).sum(1)
    return 1 + 2 * bursts + 0.02 * np.random.default_rng(seed).normal(size=len(time))


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1e19, 0), (0.01, 50), (1, -20), (-1, 0)])
def test_elms_are_detected_at_any_gain_offset_and_polarity(gain, offset):
    events = detect_elms(TIME, gain * simulate_dalpha() + offset)
    assert events.peak_times == pytest.approx(ELM_TIMES)
    assert events.sizes == pytest.approx(np.full(10, 2 * abs(gain)), rel=0.05)


@pytest.mark.parametrize("rate_hz", [1e3, 5e4, 1e6])
@pytest.mark.parametrize("duration_factor", [1, 10])
def test_elms_are_detected_at_any_sampling_rate_and_duration(rate_hz, duration_factor):
    time = np.arange(0.4 * rate_hz) / rate_hz
    events = detect_elms(time * duration_factor, simulate_dalpha(time))
    assert events.peak_times / duration_factor == pytest.approx(ELM_TIMES, abs=5e-5)


def test_missing_samples_hide_only_their_own_elm():
    dalpha = simulate_dalpha()
    dalpha[1::7] = np.nan
    dalpha[900:1100] = np.nan
    expected = np.delete(ELM_TIMES, 2)
    assert detect_elms(TIME, dalpha).peak_times == pytest.approx(expected, abs=2e-4)


@pytest.mark.parametrize(
    "dalpha",
    [
        simulate_dalpha(elm_times=np.empty(0), seed=1),
        np.sin(2 * np.pi * 1000 * TIME) + simulate_dalpha(elm_times=np.empty(0)),
        np.sin(2 * np.pi * 50 * TIME) + simulate_dalpha(elm_times=np.empty(0)),
        np.sin(2 * np.pi * 200 * TIME) + 4 * TIME,
        np.ones(5000),
        (TIME > 0.2) + simulate_dalpha(elm_times=np.empty(0)),
        np.full(5000, np.nan),
    ],
    ids=["noise", "dithering", "mains", "drifting", "constant", "step", "missing"],
)
def test_trace_without_elms_gives_no_events(dalpha):
    assert len(detect_elms(TIME, dalpha).peak_times) == 0


@settings(max_examples=40)
@given(arrays(np.float32, st.integers(0, 200), elements=st.floats(width=32, allow_subnormal=False)))
def test_any_trace_gives_increasing_sample_times(dalpha):
    events = detect_elms(TIME[: len(dalpha)], dalpha)
    assert np.isin(events.peak_times, TIME[: len(dalpha)][np.isfinite(dalpha)]).all()
    assert (np.diff(events.peak_times) > 0).all()


def test_table_has_frequency_and_energy_loss_outside_l_mode():
    energy = np.full(5000, 1e4)
    for number, time in enumerate(ELM_TIMES, 1):
        energy[round(time * 1e4) : round(time * 1e4) + 60] -= 100 * number
    shot = Shot(1, TIME, {"d_alpha": simulate_dalpha(), "wmhd": energy})
    table = create_elm_table(shot, "d_alpha", STATES)
    assert table.columns == ["time", "state", "size", "frequency_hz", "energy_lost_j"]
    assert table["time"].to_list() == pytest.approx(ELM_TIMES[4:])
    assert table["frequency_hz"][:3].to_list() == pytest.approx([None, 50, 20])
    assert table["energy_lost_j"][:3].to_list() == pytest.approx([500, 600, 700])
    assert len(create_elm_table(shot, "d_alpha")) == 10


def test_table_requires_samples():
    with pytest.raises(DataError, match="d_alpha has no samples"):
        create_elm_table(Shot(1, TIME, {"d_alpha": TIME * np.nan}), "d_alpha")


def test_state_intervals_cover_the_rows():
    expected = [(0, 0.15, "l_mode"), (0.15, 0.5, "h_mode")]
    assert compute_state_intervals(STATES, 1e-3).rows() == expected


def test_fitted_detector_learns_that_only_h_mode_peaks_are_labeled():
    shots = [
        Shot(seed, TIME, {"d_alpha": simulate_dalpha(seed=seed)}, elm_times=ELM_TIMES[4:])
        for seed in range(31)
    ]
    detector = fit_elm_detector([(shot, STATES) for shot in shots[1:]], "d_alpha")
    stored = ElmDetector.model_validate_json(detector.model_dump_json())
    events = detect_elms(TIME, shots[0].signals["d_alpha"], stored, STATES)
    assert events.peak_times == pytest.approx(ELM_TIMES[4:])


@pytest.mark.parametrize("elm_times", [None, np.empty(0)])
def test_no_detector_is_fitted_without_labeled_elms(elm_times):
    shot = Shot(1, TIME, {"d_alpha": simulate_dalpha()}, elm_times=elm_times)
    assert fit_elm_detector([(shot, None)], "d_alpha") is None


@given(*[st.lists(st.integers(0, 100), min_size=1, max_size=12)] * 2)
def test_match_count_is_a_maximum_matching(predicted, labeled):
    is_close = np.abs(np.subtract.outer(predicted, labeled)) <= 10
    expected = np.count_nonzero(maximum_bipartite_matching(csr_array(is_close)) >= 0)
    actual = count_event_matches(np.array(predicted) / 1e4, np.array(labeled) / 1e4)
    assert actual == (expected, len(predicted), len(labeled))


def test_metrics_pool_the_shots():
    counts = [EventCounts(1, 2, 4), EventCounts(5, 6, 8)] * 3
    metrics = estimate_event_metrics(counts, [EventCounts(3, 12, 6)] * 6)
    assert [metric.value for metric in metrics.values()] == [0.75, 0.5, 0.6]
    assert [metric.baseline for metric in metrics.values()] == [0.25, 0.5, 0.3333]
    assert metrics["elm_f1"].low < 0.6 < metrics["elm_f1"].high
