"""A simulated GOLEM-like device: 10 to 25 ms ohmic discharges, sampled at 100 kHz.

A disruption follows one of two precursors. A tearing mode grows, slows and locks, displacing
the column and reducing the current; or the radiated fraction rises with the density.
Many normal shots have the same precursors and recover, and a few disruptions come with almost no
warning.
"""

from dataclasses import dataclass

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.shots.shot import Outcome, Shot
from fusion_core.sources.simulators.signal_models import (
    apply_lag,
    compute_ramp,
    generate_drift,
    measure_signal,
)

_STEP_MS = 0.01
_MINOR_RADIUS_M = 0.085
# Each block of consecutive shots has the same number of disruptions.
_BLOCK_SIZE = 187
_DISRUPTIVE_IN_BLOCK = 70
_RELATIVE_NOISE = {
    "p_input": 0.04,
    "ip": 0.008,
    "n_e": 0.03,
    "n_e_line": 0.03,
    "q95": 0.01,
    "n_greenwald": 0.008,
    "bt": 0.003,
    "z": 0.08,
    "p_rad": 0.06,
}


@dataclass(frozen=True)
class _Precursors:
    """Amplitudes over time, where about 1 is enough to disrupt."""

    mode: FloatArray
    edge: FloatArray


def simulate_shot(number: int, seed: int) -> Shot:
    block, index = divmod(number - 1, _BLOCK_SIZE)
    rank = np.random.default_rng([seed, block]).permutation(_BLOCK_SIZE)[index]
    is_disruptive = rank < _DISRUPTIVE_IN_BLOCK
    rng = np.random.default_rng([seed, number, 1])
    planned_end = rng.uniform(13, 25)
    end = rng.uniform(0.55, 0.95) * planned_end if is_disruptive else planned_end
    time = np.arange(round((end + rng.uniform(1.2, 2.5)) / _STEP_MS)) * _STEP_MS

    true_signals = _simulate_signals(
        rng, time, planned_end, _simulate_precursors(rng, time, end, is_disruptive)
    )
    if is_disruptive:
        spike = 1 + 0.08 * np.exp(-(((time - end - 0.05) / 0.04) ** 2))
        quench = spike * (1 - compute_ramp(time, end + 0.1, rng.uniform(0.3, 0.9)))
        for name in ("ip", "n_e", "p_input", "p_rad"):
            true_signals[name] = true_signals[name] * quench
    ip_ka = np.maximum(true_signals["ip"] / 1e3, 0.2)
    true_signals["n_e_line"] = 2 * _MINOR_RADIUS_M * true_signals["n_e"]
    true_signals["q95"] = 90.3 * true_signals["bt"] / ip_ka
    true_signals["n_greenwald"] = 1e17 * ip_ka / (np.pi * _MINOR_RADIUS_M**2)
    signals = {
        n: measure_signal(rng, true_signals[n], noise, n in ("ip", "bt"))
        for n, noise in _RELATIVE_NOISE.items()
    }
    outcome = Outcome(t_disrupt=round(end / 1e3, 9) if is_disruptive else None, origin="simulated")
    return Shot(number, np.round(time / 1e3, 9), signals, outcome=outcome)


def _simulate_precursors(
    rng: np.random.Generator, time: FloatArray, end: float, is_disruptive: bool
) -> _Precursors:
    amplitudes = np.zeros((2, len(time)))
    for _ in range(rng.poisson(0.9)):
        growth = rng.uniform(0.8, 3)
        peak_time = rng.uniform(0.3, 0.9) * end
        recovery = 1 - compute_ramp(time, peak_time, rng.uniform(0.3, 1.2))
        transient = (
            rng.uniform(0.2, 0.8) * compute_ramp(time, peak_time - growth, growth) ** 1.5 * recovery
        )
        amplitudes[rng.integers(2)] += transient
    if is_disruptive:
        growth = rng.uniform(0.1, 0.5) if rng.random() < 0.1 else rng.uniform(1.5, 5)
        amplitudes[rng.integers(2)] += (
            rng.uniform(0.8, 1.4) * compute_ramp(time, end - growth, growth) ** 1.5
        )
    return _Precursors(*amplitudes)


def _simulate_signals(
    rng: np.random.Generator, time: FloatArray, planned_end: float, precursors: _Precursors
) -> dict[str, FloatArray]:
    mode = precursors.mode
    edge = precursors.edge
    length = len(time)
    # The wall brakes a growing island, and locks it near full size.
    phase = 2 * np.pi * np.cumsum(rng.uniform(6, 12) * np.clip(1 - mode / 0.85, 0, 1)) * _STEP_MS
    oscillation = mode * np.sin(phase)
    shape = (1 - np.exp(-time / rng.uniform(1.2, 2.5))) * (
        1 - compute_ramp(time, planned_end - 2, 2.8) ** 2
    )
    ip = rng.uniform(3e3, 7e3) * shape * (1 + 0.015 * generate_drift(rng, length, 150))
    ip *= 1 - 0.06 * apply_lag(mode + edge, 40)
    voltage = rng.uniform(5, 11) * (1 + 0.05 * generate_drift(rng, length, 80))
    voltage *= 1 + 0.25 * mode + 0.2 * edge + 0.12 * oscillation
    density = (
        rng.uniform(3e18, 9e18) * np.sqrt(shape) * (1 + 0.06 * generate_drift(rng, length, 200))
    )
    density *= 1 + 0.35 * edge - 0.15 * mode
    radiated = rng.uniform(0.15, 0.45) * (1 + 0.1 * generate_drift(rng, length, 100))
    radiated += 0.4 * edge + 0.06 * mode
    z = rng.normal(0, 0.008) + 0.003 * generate_drift(rng, length, 250)
    return {
        "ip": ip,
        "bt": rng.uniform(0.25, 0.5) * np.sin(np.pi * (time + 6) / 70),
        "p_input": voltage * ip,
        "p_rad": radiated * voltage * ip,
        "n_e": density,
        "z": z + 0.005 * oscillation + 0.008 * rng.choice([-1, 1]) * mode**2,
    }
