"""Derive the limits of the input check from training shots."""

from collections.abc import Callable, Sequence

import numpy as np

from fusion_core.arrays import Array, BoolArray, FloatArray, IntArray
from fusion_core.models.input_check import (
    DROP_FACTOR,
    NO_LIMIT,
    NOISE_ROW_COUNT,
    RECORD_LIMITS_DTYPE,
    SIGNAL_LIMITS_DTYPE,
)

# Wider than the shots of one device differ, and narrower than units do.
HIGH_FACTOR = 10
EXCESSIVE_FACTOR = 50
LOW_FACTOR = 30
SLOW_FACTOR = 2.5
FAST_FACTOR = 200
# A run may be twice as long as any in training, plus this many rows.
_RUN_MARGIN = 20
_MIN_FIXED_SCALE_SHOT_COUNT = 10


def create_permissive_limits(signal_count: int) -> tuple[Array, Array]:
    """Return record limits and signal limits that accept any values."""
    record_limits = np.zeros(1, RECORD_LIMITS_DTYPE)
    signal_limits = np.zeros(signal_count, SIGNAL_LIMITS_DTYPE)
    for limits in (record_limits, signal_limits):
        for name in limits.dtype.names or ():
            if name.startswith(("max_", "high_", "invalid_")):
                limits[name] = np.inf if limits[name].dtype.kind == "f" else NO_LIMIT
    # The limit that follows from the sampling step applies where it is higher.
    record_limits["max_interval_steps"] = 0
    return record_limits, signal_limits


def fit_signal_limits(limits: Array, series: Sequence[FloatArray]) -> None:
    """Fill one signal's `limits` from its values in each shot's rows with plasma."""
    missing_fractions = [np.isnan(values).mean() for values in series]
    limits["is_usually_present"] = np.mean(missing_fractions) < 0.1
    startup_lengths = [np.argmax(np.isfinite(values)) for values in series]
    limits["startup_length"] = 2 * np.quantile(startup_lengths, 0.9)
    limits["max_missing_length"] = _allow_run(series, np.isnan)
    finite_series = [values[np.isfinite(values)] for values in series]
    finite_series = [values for values in finite_series if len(values)]
    if not finite_series:
        return
    limits["max_constant_length"] = _allow_run(finite_series, lambda values: np.diff(values) == 0)
    magnitudes = [np.abs(values) for values in finite_series]
    levels, peaks = np.transpose([np.quantile(values, [0.9, 0.99]) for values in magnitudes])
    if peaks.max() > 0:
        startup_level = max(map(_compute_max_running_median, magnitudes))
        limits["high_magnitude"] = max(HIGH_FACTOR * peaks.max(), 3 * startup_level)
        limits["max_magnitude"] = max(EXCESSIVE_FACTOR * peaks.max(), 15 * startup_level)
    limits["min_magnitude"] = levels.min() / LOW_FACTOR
    limits["has_fixed_scale"] = (
        len(levels) >= _MIN_FIXED_SCALE_SHOT_COUNT and levels.max() < LOW_FACTOR * levels.min()
    )
    _fit_low_limits(limits, magnitudes)


def _fit_low_limits(limits: Array, magnitudes: Sequence[FloatArray]) -> None:
    floor = limits["min_magnitude"]
    initial_lengths = [int(np.argmax(values >= floor)) for values in magnitudes]
    initial_length = max(initial_lengths)
    limits["max_usual_initial_low_length"] = 2 * np.quantile(initial_lengths, 0.75, method="higher")
    limits["max_initial_low_length"] = 2 * initial_length
    margin = max(_RUN_MARGIN, int(np.median([len(values) for values in magnitudes])) // 200)
    limits["invalid_initial_low_length"] = 2 * initial_length + margin
    limits["max_low_length"] = _allow_run(magnitudes, lambda values: values < floor)
    drop_starts = [
        values[:-1][(values[1:] < floor) & (DROP_FACTOR * values[1:] < values[:-1])].max(initial=0)
        for values in magnitudes
    ]
    # A signal that crosses zero also drops by a large factor, but from a small magnitude.
    limits["max_drop_start"] = max(10 * floor, 2 * max(drop_starts))


def fit_clock_limits(record_limits: Array, sample_counts: Sequence[IntArray]) -> None:
    """Fill the limits of the sampling rate from each shot's sample count per row."""
    interval_steps = max(
        _compute_max_running_median(np.diff(np.flatnonzero(counts))) for counts in sample_counts
    )
    record_limits["max_interval_steps"] = SLOW_FACTOR * interval_steps
    typical_count = max(1, *(counts.mean() for counts in sample_counts))
    peak_count = max(counts.max() for counts in sample_counts)
    record_limits["max_row_sample_count"] = max(FAST_FACTOR * typical_count, 2.0 * peak_count)


def fit_pre_plasma_limits(
    record_limits: Array,
    signal_limits: Array,
    shots: Sequence[tuple[FloatArray, BoolArray]],
    current_column: int,
) -> None:
    """Fill the limits that rows without plasma must meet, from each shot's (rows, has_plasma)."""
    prefixes = [np.abs(rows[: np.argmax(has_plasma)]) for rows, has_plasma in shots]
    record_limits["max_pre_plasma_length"] = 2 * max(map(len, prefixes))
    pre_plasma_rows = np.concatenate(prefixes)
    if len(pre_plasma_rows):
        peaks = np.fmax.reduce(pre_plasma_rows, axis=0)
        signal_limits["max_pre_plasma_magnitude"] = np.where(peaks > 0, 3 * peaks, np.inf)
        initial_current = min(
            np.nan_to_num(rows[:NOISE_ROW_COUNT, current_column]).max() for rows, _ in shots
        )
        record_limits["min_pre_plasma_current_a"] = initial_current / LOW_FACTOR
    record_limits["is_current_drop_suspect"] = not any(
        (
            has_plasma[:-1]
            & ~has_plasma[1:]
            & (DROP_FACTOR * rows[1:, current_column] < rows[:-1, current_column])
        ).any()
        for rows, has_plasma in shots
    )


def _allow_run(series: Sequence[FloatArray], condition: Callable[[FloatArray], BoolArray]) -> int:
    """Return for how many consecutive rows `condition` may hold."""
    longest = 0
    for values in series:
        edges = np.flatnonzero(np.diff(condition(values), prepend=False, append=False))
        longest = max(longest, int((edges[1::2] - edges[::2]).max(initial=0)))
    return 2 * longest + _RUN_MARGIN


def _compute_max_running_median(values: Array) -> float:
    """Return the largest median of the first 1, 2, 4, ... values."""
    lengths = 2 ** np.arange(len(values).bit_length() + 1) if len(values) else ()
    return max((float(np.median(values[:length])) for length in lengths), default=0.0)
