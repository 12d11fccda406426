import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from fusion_core.config.study import ResamplingConfig
from fusion_core.errors import DataError
from fusion_core.preprocessing.resampling import Resampler, compute_grid_times, validate_time_base

CONFIG = ResamplingConfig(device="d", dt_ms=1, max_gap_ms=3)
aggregations = st.sampled_from(["last", "mean", "peak"])
# Pairs of the time since the previous sample in ms, and a value.
sample_lists = st.lists(
    st.tuples(st.floats(0.05, 4), st.floats(-9, 9) | st.just(np.nan)), min_size=4, max_size=40
)


def resample_values(times_ms, values, aggregation="last", config=CONFIG):
    resampler = Resampler(config, ["x"], {"x": aggregation})
    return resampler.push(np.array(times_ms) / 1e3, np.array(values, float)[:, None])[:, 0]


@given(past=sample_lists, future=sample_lists, aggregation=aggregations, hold_ms=st.integers(1, 4))
def test_later_samples_change_no_row(past, future, aggregation, hold_ms):
    intervals_ms, values = np.transpose(past + future)
    times_ms = np.cumsum(intervals_ms)
    assume(times_ms[len(past) - 1] - times_ms[0] > 1)
    config = ResamplingConfig(device="d", dt_ms=1, hold_ms={"x": hold_ms})
    prefix = resample_values(times_ms[: len(past)], values[: len(past)], aggregation, config)
    whole = resample_values(times_ms, values, aggregation, config)
    np.testing.assert_array_equal(prefix, whole[: len(prefix)])


@given(samples=sample_lists, boundaries=st.lists(st.integers(0, 40)), aggregation=aggregations)
def test_blocks_give_the_rows_of_the_whole_record(samples, boundaries, aggregation):
    intervals_ms, values = np.transpose(samples)
    times_ms = np.cumsum(intervals_ms)
    resampler = Resampler(CONFIG, ["x"], {"x": aggregation})
    time_blocks = np.split(times_ms / 1e3, sorted(boundaries))
    value_blocks = np.split(values[:, None].copy(), sorted(boundaries))
    rows = np.concatenate(list(map(resampler.push, time_blocks, value_blocks, strict=True)))
    np.testing.assert_array_equal(rows[:, 0], resample_values(times_ms, values, aggregation))


def test_value_is_carried_over_max_gap_ms():
    np.testing.assert_array_equal(resample_values([0, 6], [1, 2]), [1, 1, 1, 1, np.nan, np.nan, 2])


@pytest.mark.parametrize(("dt_ms", "expected_ms"), [(0.1, 5), (1, 50), (20, 60)])
def test_signal_that_ends_is_carried_only_briefly(dt_ms, expected_ms):
    values = np.r_[np.ones(10), np.full(100, np.nan)]
    config = ResamplingConfig(device="d", dt_ms=dt_ms)
    rows = resample_values(np.arange(110) * dt_ms, values, config=config)
    assert np.isfinite(rows[10:]).sum() * dt_ms == pytest.approx(expected_ms)


def test_slow_signal_is_carried_between_its_samples_on_a_coarse_grid():
    config = ResamplingConfig(device="d", dt_ms=20)
    rows = resample_values(np.arange(10) * 200, np.arange(10), config=config)
    np.testing.assert_array_equal(rows[10:], np.arange(10, 91) // 10)


def test_burst_between_grid_times_is_kept_by_peak_aggregation():
    assert resample_values([0, 0.5, 1], [0, 9, 0], "peak").tolist() == [0, 9]


@pytest.mark.parametrize("start_s", [0, 40, 1000])
def test_single_precision_times_fall_in_their_own_rows(start_s):
    times_s = (start_s + np.arange(1000) / 1e3).astype(np.float32).astype(float)
    resampler = Resampler(CONFIG, ["x"])
    assert resampler.push(times_s, np.arange(1000.0)[:, None])[:, 0].tolist() == list(range(1000))
    grid_times = compute_grid_times(resampler.first_step, 2, CONFIG.dt_s)
    assert grid_times.tolist() == [start_s, start_s + 0.001]


def test_milliseconds_read_as_seconds_are_refused():
    with pytest.raises(DataError, match="Check the time unit"):
        validate_time_base(CONFIG, np.arange(100.0))


def test_voltage_follows_a_reversed_current_that_is_sampled_at_other_times():
    samples = np.array([[-5, np.nan], [np.nan, -2]])
    rows = Resampler(CONFIG, ["ip", "v_loop"]).push(np.array([0.0005, 0.001]), samples)
    assert rows.tolist() == [[5, 2]]
