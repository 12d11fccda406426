"""Physical evidence on the grid, before scaling. Each value depends on no later sample."""

from collections.abc import Mapping
from typing import Any, get_args

import numpy as np
from numba import njit

from fusion_core.arrays import Array, FloatArray
from fusion_core.elm.config import ElmDatasetConfig
from fusion_core.elm.definitions import Measure

_POST_BURST_WINDOW_MS = 3.0
# In the order of `Measure`.
_LEVEL, _RISE, _DROP, _SPIKES, _SIZE, _RATE, _REGULARITY, _QUIET, _LOSS = range(9)
_FILTER_DTYPE = np.dtype(
    [
        ("measure", "i8"),
        ("column", "i8"),
        ("time_constant_steps", "f8"),
        ("decayed_peak", "f8"),
        ("means", "f8", 3),
        ("sample_counts", "i8", 3),
    ]
)
_BURST_HISTORY_DTYPE = np.dtype([("burst_count", "f8"), ("steps_since_burst", "f8")])


class EvidenceExtractor:
    """`role_columns` maps a role to its signal's column. Evidence without a signal is NaN."""

    def __init__(self, config: ElmDatasetConfig, role_columns: Mapping[str, int]) -> None:
        definitions = config.definitions.evidence.values()
        self.dt_ms = config.dt_ms
        self.filters = np.zeros(len(definitions), _FILTER_DTYPE)
        self.filters["measure"] = [get_args(Measure).index(item.measure) for item in definitions]
        self.filters["column"] = [role_columns.get(item.role, -1) for item in definitions]
        self.filters["time_constant_steps"] = [item.memory_ms / self.dt_ms for item in definitions]
        self.burst_history = np.array([(0, np.inf)], _BURST_HISTORY_DTYPE)

    def push(self, rows: FloatArray, burst_rows: FloatArray, evidence: FloatArray) -> None:
        """Fill `evidence` from the signals and the columns of `BurstDetector`, on the grid."""
        _compute_evidence(rows, burst_rows, self.dt_ms, self.filters, self.burst_history, evidence)


@njit(cache=True, nogil=True, error_model="numpy")
def _compute_evidence(
    rows: Array,
    burst_rows: Array,
    dt_ms: float,
    filters: Array,
    burst_history: Array,
    evidence: Array,
) -> None:
    history = burst_history[0]
    for row_index in range(len(rows)):
        height = burst_rows[row_index, 0]
        new_burst_count = burst_rows[row_index, 1] - history.burst_count
        regularity = burst_rows[row_index, 2]
        history.steps_since_burst = 0 if new_burst_count > 0 else history.steps_since_burst + 1
        history.burst_count += new_burst_count if new_burst_count > 0 else 0
        # Adding `missing` makes a value NaN where the burst signal is.
        missing = 0 * height
        elapsed_steps = history.steps_since_burst + missing
        for filter_index in range(len(filters)):
            state = filters[filter_index]
            if state.column < 0:
                value = np.nan
            elif state.measure == _SIZE:
                state.decayed_peak *= np.exp(-1 / state.time_constant_steps)
                state.decayed_peak = height if height > state.decayed_peak else state.decayed_peak
                value = state.decayed_peak + missing
            elif state.measure == _RATE:
                value = _update_mean(state, 0, new_burst_count, 1.0) / dt_ms
            elif state.measure == _REGULARITY:
                value = regularity * np.exp(-elapsed_steps / state.time_constant_steps)
            elif state.measure == _QUIET:
                value = 1 - np.exp(-elapsed_steps / state.time_constant_steps)
            else:
                is_post_burst = elapsed_steps * dt_ms <= max(_POST_BURST_WINDOW_MS, dt_ms)
                sample = rows[row_index, state.column]
                value = _update_signal_measure(state, sample, is_post_burst + missing)
            evidence[row_index, filter_index] = value


@njit(inline="always")
def _update_signal_measure(state: Any, sample: float, post_burst_weight: float) -> float:
    level = _update_mean(state, 0, sample, 1.0)
    if state.measure == _LEVEL:
        return level
    if state.measure == _SPIKES:
        excess = _compute_relative_change(np.maximum(sample - level, 0), level)
        return np.sqrt(_update_mean(state, 1, excess**2, 1.0))
    if state.measure == _LOSS:
        loss = _compute_relative_change(_update_mean(state, 1, sample, 0.25) - sample, level)
        return np.maximum(_update_mean(state, 2, post_burst_weight * loss, 1.0), 0)
    rise = _compute_relative_change(_update_mean(state, 1, sample, 0.1) - level, level)
    return rise if state.measure == _RISE else -rise


@njit(inline="always")
def _compute_relative_change(change: float, level: float) -> float:
    return change / (abs(level) + abs(change) + 1e-30)


@njit(inline="always")
def _update_mean(state: Any, mean_index: int, sample: float, time_constant_factor: float) -> float:
    """Update an exponential moving average that starts as an arithmetic mean and skips NaN."""
    if np.isnan(sample):
        return np.nan
    state.sample_counts[mean_index] += 1
    time_constant_steps = max(1, time_constant_factor * state.time_constant_steps)
    divisor = min(state.sample_counts[mean_index], time_constant_steps)
    state.means[mean_index] += (sample - state.means[mean_index]) / divisor
    return state.means[mean_index]
