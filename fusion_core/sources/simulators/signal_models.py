"""What the simulated devices share: filters, correlated noise and imperfect diagnostics."""

import numpy as np
from scipy.signal import lfilter

from fusion_core.arrays import FloatArray


def apply_lag(values: FloatArray, time_constant_samples: float) -> FloatArray:
    """Apply a first-order low-pass filter whose state starts at zero."""
    decay = np.exp(-1 / time_constant_samples)
    return lfilter([1 - decay], [1, -decay], values)


def apply_decay(impulses: FloatArray, time_constant_samples: float) -> FloatArray:
    """Replace each impulse by an exponential decay from its full height."""
    return lfilter([1], [1, -np.exp(-1 / time_constant_samples)], impulses)


def generate_drift(rng: np.random.Generator, length: int, correlation_samples: float) -> FloatArray:
    """Return noise of unit variance with a correlation time of `correlation_samples`."""
    noise = apply_lag(rng.standard_normal(length), correlation_samples)
    return noise * np.sqrt(2 * correlation_samples)


def compute_ramp(time: FloatArray, start: float, duration: float) -> FloatArray:
    """Rise linearly from 0 at `start` to 1 after `duration`."""
    return np.clip((time - start) / duration, 0, 1)


def measure_signal(
    rng: np.random.Generator, true_values: FloatArray, relative_noise: float, is_reliable: bool
) -> FloatArray:
    """Add a calibration error and noise. An unreliable diagnostic may drop out or fail."""
    length = len(true_values)
    noise = relative_noise * np.median(np.abs(true_values)) * rng.standard_normal(length)
    values = (true_values * rng.normal(1, 0.02) + noise).astype(np.float32)
    failure_draw = rng.random()
    dropout_start = rng.integers(length)
    dropout_length = rng.integers(length // 12)
    if not is_reliable and failure_draw < 0.01:
        values[:] = np.nan
    elif not is_reliable and failure_draw < 0.1:
        values[dropout_start : dropout_start + dropout_length] = np.nan
    return values
