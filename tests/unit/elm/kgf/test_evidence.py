from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusion_core.config.device import TableSchema
from fusion_core.elm.config import ElmDatasetConfig
from fusion_core.elm.kgf.preprocessing import preprocess_shot
from fusion_core.features.burst_detection import find_bursts
from fusion_core.shots.shot import Shot
from fusion_core.sources.simulators.east import simulate_shot

CONFIG = ElmDatasetConfig(device="d")
TIME = np.arange(20_000) / 50_000


def create_dalpha(onset_indices):
    values = 1 + 0.01 * np.random.default_rng(0).normal(size=len(TIME))
    for index in onset_indices:
        values[index : index + 10] += np.linspace(1, 0, 10)
    return values


def compute_columns(shot, config=CONFIG):
    schema = TableSchema(signals={name: {} for name in shot.signals})
    values = preprocess_shot(shot, config, schema).values
    return dict(zip([*shot.signals, *config.definitions.evidence], values.T[:-1], strict=True))


def compute_burst_columns(onset_indices):
    return compute_columns(Shot(1, TIME, {"d_alpha": create_dalpha(onset_indices)}))


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (1e19, 0), (0.01, 50)])
def test_bursts_under_a_millisecond_apart_are_detected_at_any_gain(gain, offset):
    expected = [5000, 5030, 9000]
    assert find_bursts(TIME, gain * create_dalpha(expected) + offset).onsets.tolist() == expected


def test_noise_and_constant_signals_have_no_bursts():
    for values in (create_dalpha([]), np.ones(len(TIME)), np.full(len(TIME), np.nan)):
        assert len(find_bursts(TIME, values).onsets) == 0


def test_burst_between_grid_points_reaches_the_channel_and_the_evidence():
    columns = compute_burst_columns([5010])
    assert columns["d_alpha"][101] > 1.9
    assert columns["burst_size"][100] == 0
    assert columns["burst_size"][101] > 0.9
    assert columns["quiet"][100:102].tolist() == [1, 0]


def test_rate_and_regularity_follow_the_bursts():
    periodic = compute_burst_columns(range(1000, 19_990, 250))
    irregular = compute_burst_columns([*range(1000, 19_900, 500), *range(1050, 19_900, 500)])
    assert periodic["burst_rate"][300:].mean() == pytest.approx(0.2, rel=0.05)
    assert periodic["burst_regularity"][300:].mean() > 0.9
    assert irregular["burst_regularity"][300:].mean() < 0.3


def test_evidence_without_its_signal_is_nan():
    shot = simulate_shot(1, 0)
    columns = compute_columns(replace(shot, signals={"wmhd": shot.signals["wmhd"]}))
    available = [name for name in CONFIG.definitions.evidence if not np.isnan(columns[name]).all()]
    assert available == ["energy_level"]


@settings(max_examples=20)
@given(number=st.integers(1, 50), length=st.integers(2, 3000), relative=st.booleans())
def test_channels_and_evidence_depend_on_no_later_sample(number, length, relative):
    shot = simulate_shot(number, 0)
    config = ElmDatasetConfig(device="d", relative_to_start=relative)
    signals = {name: values[:length] for name, values in shot.signals.items()}
    expected = compute_columns(shot, config)
    for name, values in compute_columns(Shot(number, shot.time[:length], signals), config).items():
        np.testing.assert_array_equal(values, expected[name][:length], name)
