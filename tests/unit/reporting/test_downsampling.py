import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusion_core.reporting.downsampling import TimeSeries


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    sample_count=st.integers(2, 60_000),
    fractions=st.lists(st.floats(0, 1), min_size=3, max_size=3).map(sorted),
    spike_value=st.sampled_from([-9, 9]),
)
def test_downsample_range_keeps_a_spike_in_any_range(sample_count, fractions, spike_value):
    start, spike_index, end = (int(fraction * (sample_count - 1)) for fraction in fractions)
    values = np.random.default_rng(0).random(sample_count)
    values[spike_index] = spike_value
    series = TimeSeries.from_samples(np.arange(sample_count), values)
    indices = series.downsample_range(start, end, 20)
    assert spike_index in indices
    assert len(indices) <= 4 * 22
    assert indices[0] <= start
    assert indices[-1] >= end


def test_narrow_range_returns_every_sample():
    series = TimeSeries.from_samples(np.arange(100_000) / 1e3, np.zeros(100_000))
    assert series.downsample_range(50.0005, 50.0045, 100).tolist() == list(range(50_000, 50_006))


@pytest.mark.parametrize("sample_count", [100, 3000, 100_000])
def test_gap_is_drawn_but_a_slower_rate_is_not(sample_count):
    values = np.full(sample_count, np.nan)
    values[::3] = 1
    values[sample_count // 3 : sample_count // 2] = np.nan
    series = TimeSeries.from_samples(np.arange(sample_count), values)
    time, drawn_values = series.get_points(series.downsample_range(0, sample_count, 20))
    (gap_time,) = time[np.isnan(drawn_values)]
    assert gap_time == pytest.approx(sample_count / 3, abs=4)


def test_slow_segment_beside_a_fast_one_keeps_its_shape():
    time = np.r_[np.linspace(0, 1, 200), np.linspace(1.001, 1.01, 100_000)]
    series = TimeSeries.from_samples(time, np.sin(40 * time))
    drawn_time, drawn_values = series.get_points(series.downsample_range(0, 1.01, 100))
    assert np.abs(np.interp(time, drawn_time, drawn_values) - series.values).max() < 0.05


def test_signal_without_values_has_no_points():
    series = TimeSeries.from_samples([0, 1], [np.nan, np.nan])
    time, values = series.get_points(series.downsample_range(0, 1, 10))
    assert len(time) == len(values) == 0
