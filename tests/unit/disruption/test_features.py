import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion_core.disruption.config import DisruptionStudyConfig
from fusion_core.disruption.features import (
    FeatureExtractor,
    FeatureStream,
    compute_greenwald_fraction,
)

WINDOW_SHAPES = ("rectangular", "exponential")


def create_extractor(signal_names, window_shape="rectangular", **settings):
    config = DisruptionStudyConfig(device="d", **settings)
    return FeatureExtractor.from_config(config, signal_names, window_shape)


def test_physics_matches_published_golem_constants():
    assert compute_greenwald_fraction(4.41e18, 1e3, 0.085) == pytest.approx(1, abs=2e-3)
    (q_edge,) = create_extractor(("ip", "bt"), minor_radius_m=0.085, major_radius_m=0.4).physics
    assert q_edge.factor / 1e3 == pytest.approx(90.3, abs=0.05)


def test_physics_channel_requires_all_its_inputs():
    assert create_extractor(("ip", "n_e", "p_rad")).physics == ()
    extractor = create_extractor(("ip", "ip_prog", "n_e"), minor_radius_m=1)
    assert extractor.channels[3:] == ("ip_error", "greenwald_fraction")


@pytest.mark.parametrize("window_shape", WINDOW_SHAPES)
def test_statistics_start_uniform_and_skip_missing_values(window_shape):
    values = np.array([1.0, 3.0, np.nan, 8.0])
    extractor = create_extractor(("x",), window_shape, history_ms=(100,))
    features = FeatureStream(extractor).push(values[:, None])
    assert np.isnan(features[2]).all()
    assert features[3] == pytest.approx([8, 8 - np.nanmean(values), np.nanstd(values)])


@given(seed=st.integers(0, 1000), window=st.integers(1, 40), offset=st.sampled_from([0, 1e3]))
def test_rectangular_windows_match_polars(seed, window, offset):
    values = pl.Series(np.float32(offset + np.random.default_rng(seed).normal(size=100))).cast(
        float
    )
    features = FeatureStream(create_extractor(("x",), history_ms=(window, 50))).push(
        values.to_numpy()[:, None]
    )
    expected_deviations = values - values.rolling_mean(window, min_samples=1)
    expected_stds = values.rolling_std(window, min_samples=1, ddof=0)
    np.testing.assert_allclose(features[:, 1], expected_deviations, atol=1e-3)
    np.testing.assert_allclose(features[:, 2], expected_stds, atol=1e-3)


def test_outlier_leaves_no_rounding_error_after_two_windows():
    values = np.random.default_rng(0).normal(size=(100, 1))
    corrupted = values.copy()
    corrupted[5] = 1e30
    extractor = create_extractor(("x",), history_ms=(20,))
    expected, actual = (FeatureStream(extractor).push(rows)[45:] for rows in (values, corrupted))
    np.testing.assert_array_equal(actual, expected)


@pytest.mark.parametrize("window_shape", WINDOW_SHAPES)
def test_features_are_independent_of_block_size(window_shape):
    extractor = create_extractor(("ip", "ip_prog", "p_rad", "p_input"), window_shape)
    rows = 1 + np.random.default_rng(0).random((400, 4))
    stream = FeatureStream(extractor)
    blocks = [stream.push(block) for block in np.split(rows, [1, 2, 77])]
    np.testing.assert_array_equal(
        np.concatenate(blocks), extractor.extract_rows(rows, np.arange(400))
    )


def test_ratio_with_noisy_denominator_is_bounded_or_missing():
    noise = np.random.default_rng(0).normal(size=4000)
    input_power_w = np.repeat([1e6, 0], 2000) + 4e5 * noise
    rows = np.c_[np.full(4000, 5e5), input_power_w]
    fractions = FeatureStream(create_extractor(("p_rad", "p_input"), history_ms=())).push(rows)[
        :, 2
    ]
    assert abs(rows[:2000, 0] / rows[:2000, 1]).max() > 10
    np.testing.assert_allclose(fractions[50:2000], 0.5, atol=0.3)
    assert np.isnan(fractions[2100:]).all()
