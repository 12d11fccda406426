"""Simulated inputs for the test vectors of an export, which thus contains no stored sample."""

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.models.input_profile import STATISTIC_NAMES, InputProfile

_SAMPLE_COUNT = 4000
_GAP_LENGTH = 5


def simulate_test_samples(profile: InputProfile) -> FloatArray:
    """Return rows of time and signals that oscillate, ever more, about the training levels.

    The last quarter has missing values, a gap, a repeated time and values out of range.
    """
    generator = np.random.default_rng(0)
    medians = np.ma.median(np.ma.masked_invalid(profile.statistics), axis=0).filled(0)
    levels = medians[:, STATISTIC_NAMES.index("level")]
    spreads = medians[:, STATISTIC_NAMES.index("spread")]
    progress = np.linspace(0, 1, _SAMPLE_COUNT)[:, None]
    oscillations = np.sin(progress * generator.uniform(20, 200, len(levels)))
    noise = generator.normal(0, 0.05, oscillations.shape)
    values = levels + spreads * (0.1 + progress**2) * (oscillations + noise)
    time_steps = np.arange(_SAMPLE_COUNT)

    fault_start = 3 * _SAMPLE_COUNT // 4
    for column in range(len(levels)):
        values[fault_start + generator.integers(400) :][:100, column] = np.nan
    time_steps[fault_start + 600 :] += _GAP_LENGTH
    time_steps[fault_start + 700] -= 1
    values[-100:] *= 1e3
    return np.column_stack([time_steps * profile.sampling_step_s, values])
