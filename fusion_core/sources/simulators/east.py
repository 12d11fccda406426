"""A simulated EAST-like device: 8.7 s discharges of 18 channels, sampled at 1 kHz.

Each shot passes from L-mode, often through Type-III ELMs, to H-mode with small or no ELMs, and
back. Some have phases of large ELMs. Stored energy follows heating and confinement, and each ELM
expels energy and particles. Burst sizes and rates overlap between the classes, and gas puffs and
sawteeth imitate ELMs.
"""

from itertools import pairwise

import numpy as np

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.shots.shot import Shot
from fusion_core.sources.simulators.signal_models import (
    apply_decay,
    apply_lag,
    compute_ramp,
    generate_drift,
    measure_signal,
)

_SAMPLE_COUNT = 8700
_L_MODE, _SMALL, _TYPE_III, _LARGE = range(4)
# By state, in the order above: the range of ELM periods in ms, and of D-alpha burst sizes.
_PERIOD_MS = ((0, 0), (3, 25), (5, 14), (14, 45))
_BURST_SIZES = ((0, 0), (0.03, 0.45), (0.3, 1.1), (0.9, 3.5))
_CONFINEMENT = np.array([0.62, 1.0, 0.82, 1.05])
_RECYCLING = np.array([1.0, 0.55, 0.72, 0.55])
_RELATIVE_NOISE = {
    "ip": 0.003,
    "bt": 0.001,
    "n_e": 0.012,
    "n_e_edge": 0.04,
    "d_alpha": 0.05,
    "d_alpha_lower": 0.09,
    "wmhd": 0.015,
    "beta_p": 0.02,
    "li": 0.01,
    "q95": 0.005,
    "kappa": 0.003,
    "v_loop": 0.3,
    "p_input": 0.02,
    "p_rad": 0.05,
    "h98": 0.05,
    "mirnov": 0.3,
    "sxr": 0.04,
    "t_e": 0.04,
}


def simulate_shot(number: int, seed: int) -> Shot:
    rng = np.random.default_rng([seed, number, 2])
    states = _simulate_states(rng, has_large_elms=(number + seed) % 5 < 2)
    true_signals = _simulate_signals(rng, states, _simulate_elms(rng, states))
    signals = {
        n: measure_signal(rng, true_signals[n], noise, n in ("ip", "bt"))
        for n, noise in _RELATIVE_NOISE.items()
    }
    return Shot(number, np.arange(_SAMPLE_COUNT) / 1e3, signals, states)


def _simulate_states(rng: np.random.Generator, has_large_elms: bool) -> IntArray:
    states = np.full(_SAMPLE_COUNT, _L_MODE, np.int8)
    start = rng.integers(450, 1000)
    end = _SAMPLE_COUNT - rng.integers(250, 700)
    states[start:end] = _SMALL
    states[start : start + rng.integers(600) * (rng.random() < 0.8)] = _TYPE_III
    states[end - rng.integers(300) : end] = _TYPE_III
    extra_phases = [(_TYPE_III, 500)] * rng.poisson(1.2) + [(_L_MODE, 300)] * rng.poisson(0.5)
    for state, max_length in extra_phases + [(_LARGE, 250)] * (2 * has_large_elms):
        phase_start = rng.integers(start + 600, end - 800)
        states[phase_start : phase_start + rng.integers(60, max_length)] = state
    return states


def _simulate_elms(rng: np.random.Generator, states: IntArray) -> FloatArray:
    """Return the size of the ELM at each sample, or zero."""
    elms = np.zeros(_SAMPLE_COUNT)
    edges = np.flatnonzero(np.diff(states, prepend=-1, append=-1))
    for start, end in pairwise(edges):
        state = states[start]
        if state == _L_MODE or (state == _SMALL and rng.random() < 0.2):
            continue
        period = rng.uniform(*_PERIOD_MS[state])
        size = rng.uniform(*_BURST_SIZES[state])
        gaps = rng.gamma(8, period / 8, int(2 * (end - start) / period) + 2)
        times = start + (np.cumsum(gaps) - gaps[0]).astype(int)
        times = times[times < end]
        elms[times] = size * rng.lognormal(0, 0.3, len(times))
    return elms


def _simulate_signals(
    rng: np.random.Generator, states: IntArray, elms: FloatArray
) -> dict[str, FloatArray]:
    time_ms = np.arange(_SAMPLE_COUNT, dtype=float)

    def generate_level(
        mean: float, relative_drift: float, correlation_samples: float = 400
    ) -> FloatArray:
        return mean * (1 + relative_drift * generate_drift(rng, _SAMPLE_COUNT, correlation_samples))

    def generate_impulses(count: float, size: float) -> FloatArray:
        return (rng.random(_SAMPLE_COUNT) < count / _SAMPLE_COUNT) * rng.exponential(
            size, _SAMPLE_COUNT
        )

    shape = 0.15 + 0.85 * compute_ramp(time_ms, 0, 400) * (
        1 - compute_ramp(time_ms, _SAMPLE_COUNT - 250, 300)
    )
    ip = rng.uniform(3.5e5, 6e5) * shape
    bt = generate_level(rng.uniform(1.8, 2.6), 0.001)
    h_mode = np.flatnonzero(states != _L_MODE)
    heating = compute_ramp(time_ms, h_mode[0] - rng.uniform(50, 400), 80) - compute_ramp(
        time_ms, h_mode[-1] - 100, 150
    )
    power = 4e5 + generate_level(rng.uniform(1.5e6, 5e6), 0.1, 800) * heating
    confinement = apply_lag(_CONFINEMENT[states], 25) * generate_level(rng.normal(1, 0.1), 0.05)
    puffs = apply_decay(generate_impulses(6, 0.5), 25)
    sawteeth = generate_impulses(25, 0.35)
    energy = apply_lag(confinement * 0.11 * (ip / 5e5) * (power / 2e6) ** -0.6 * power, 60)
    energy *= 1 - np.minimum(0.02 * apply_decay(elms**2, 15), 0.3)
    density = (
        generate_level(rng.uniform(2.5e19, 5e19), 0.04)
        * shape
        * apply_lag(0.55 + 0.5 * confinement, 90)
    )
    density *= 1 - np.minimum(0.012 * apply_decay(elms, 20), 0.2) + 0.05 * apply_lag(puffs, 40)
    recycling = (
        apply_lag(_RECYCLING[states], 4) * generate_level(rng.lognormal(0, 0.25), 0.1) * shape
    )
    recycling *= (
        1 + np.where(states == _L_MODE, 0.1, 0.04) * generate_drift(rng, _SAMPLE_COUNT, 2) + puffs
    )
    bursts = apply_decay(elms + sawteeth, 1.3)
    temperature = 1.6e3 * (energy / 2e5 + 0.02) / (density / 4e19 + 0.05)
    return {
        "ip": ip,
        "bt": bt,
        "n_e": density,
        "n_e_edge": density * (0.15 + 0.3 * confinement) * (1 - 0.04 * apply_decay(elms, 6)),
        "d_alpha": recycling + bursts,
        "d_alpha_lower": rng.uniform(0.4, 1.2) * (recycling + rng.uniform(0.3, 1) * bursts),
        "wmhd": energy,
        "beta_p": energy / 2e5 * (5e5 / ip) ** 2,
        "li": generate_level(rng.uniform(1.1, 1.4), 0.02) - 0.2 * apply_lag(confinement, 200),
        "q95": 1.1e6 * bt / ip,
        "kappa": generate_level(rng.uniform(1.6, 1.75), 0.004),
        "v_loop": generate_level(0.5, 0.1) / (0.4 + confinement) + 0.15 * bursts,
        "p_input": power,
        "p_rad": power
        * generate_level(rng.uniform(0.15, 0.35), 0.08)
        * (1 + 0.2 * apply_decay(elms, 3) + puffs),
        "h98": confinement,
        "mirnov": generate_level(rng.uniform(2, 6), 0.2, 100)
        * (1 + 2 * apply_decay(elms + 2 * sawteeth, 1)),
        "sxr": (density / 4e19) ** 2
        * (temperature / 1.6e3)
        * (1 - 0.1 * apply_decay(sawteeth, 12)),
        "t_e": temperature * (1 - 0.1 * apply_decay(sawteeth, 12)),
    }
