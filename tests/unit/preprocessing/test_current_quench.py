import numpy as np
import pytest

from fusion_core.config.device import DetectorConfig
from fusion_core.preprocessing.current_quench import detect_current_quench
from fusion_core.shots.shot import Shot

TIME = np.arange(5000) / 1e3


def detect_quench(current):
    return detect_current_quench(Shot(1, TIME, {"ip": current}), DetectorConfig())


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("fall_s", "expected"), [(0.01, "disruptive"), (0.2, "unsure"), (1, "normal"), (9, "unsure")]
)
def test_verdict_follows_the_fall_time(sign, fall_s, expected):
    current = sign * np.interp(TIME, [0, 1, 3, 3 + fall_s], [0, 1e6, 1e6, 0])
    assert detect_quench(current).verdict == expected


def test_disruption_time_is_the_start_of_the_fall():
    current = np.interp(TIME, [0, 1, 3, 3.01], [0, 1e6, 1e6, 0])
    assert detect_quench(current).time == pytest.approx(3, abs=0.002)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("offset", "width"), [(0, 1), (500, 1), (0, 20), (0, 100)])
def test_noise_is_not_labeled(seed, offset, width):
    noise = np.random.default_rng(seed).normal(0, 300, len(TIME))
    current = offset + np.convolve(noise, np.ones(width) / np.sqrt(width), "same")
    assert detect_quench(current).verdict == "unsure"


@pytest.mark.parametrize(
    "current",
    [
        np.full(len(TIME), np.nan),
        np.zeros(len(TIME)),
        np.interp(TIME, [1, 1.005, 1.01], [0, 1e6, 0]),
        np.interp(TIME, [0, 1, 2, 2.001, 2.2, 2.201, 3, 4], [0, 1e6, 1e6, 0, 0, 9e5, 9e5, 0]),
        np.where(
            np.abs(TIME - 3.5) < 0.45, np.nan, np.interp(TIME, [0, 1, 3.5, 3.51], [0, 1, 1, 0])
        ),
    ],
    ids=["missing", "zero", "pickup", "dropout", "loss in a gap"],
)
def test_current_without_one_observed_loss_is_not_labeled(current):
    assert detect_quench(current).verdict == "unsure"
