"""The causal input check: one status for each grid row, from that row and the earlier ones.

Evaluation, batch prediction, streams and exported C code all run `check_row`.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from fusion_core.arrays import Array

# Scored rows.
STATUS_OK = 0
STATUS_DEGRADED = 1
# Valid rows that the study does not score.
STATUS_NO_PLASMA = 2
STATUS_OUTSIDE_FLAT_TOP = 3
# Invalid rows, whose outputs are empty.
STATUS_NO_DATA = 4
STATUS_MISSING_SIGNAL = 5
STATUS_OUT_OF_RANGE = 6
STATUS_INVALID_CLOCK = 7
STATUS_FIRST_INVALID = STATUS_NO_DATA
STATUS_NAMES = (
    "ok",
    "degraded",
    "no_plasma",
    "outside_flat_top",
    "no_data",
    "missing_signal",
    "out_of_range",
    "invalid_clock",
)

FAULT_NONE = 0
FAULT_MISSING = 1
FAULT_TOO_LARGE = 2
FAULT_TOO_SMALL = 3
FAULT_CONSTANT = 4
FAULT_TOO_SLOW = 5
FAULT_TOO_FAST = 6
FAULT_COUNT = 7

# A one-step decrease by this factor is a change of unit, unless training shots show it too.
DROP_FACTOR = 100.0
NO_LIMIT = 2**62
# The peak of this many initial rows measures the noise of the current.
NOISE_ROW_COUNT = 4

# Magnitudes are in SI units. Lengths count rows with plasma.
SIGNAL_LIMITS_DTYPE = np.dtype(
    [
        ("is_usually_present", "i8"),
        ("startup_length", "i8"),
        ("max_missing_length", "i8"),
        ("high_magnitude", "f8"),
        ("max_magnitude", "f8"),
        ("min_magnitude", "f8"),
        ("max_usual_initial_low_length", "i8"),
        ("max_initial_low_length", "i8"),
        ("invalid_initial_low_length", "i8"),
        ("max_low_length", "i8"),
        ("max_constant_length", "i8"),
        # A one-step drop from above this magnitude is suspect.
        ("max_drop_start", "f8"),
        ("is_required", "i8"),
        ("has_fixed_scale", "i8"),
        ("max_pre_plasma_magnitude", "f8"),
    ]
)
RECORD_LIMITS_DTYPE = np.dtype(
    [
        ("max_interval_steps", "f8"),
        ("max_row_sample_count", "f8"),
        ("min_high_length", "i8"),
        ("max_pre_plasma_length", "i8"),
        ("min_pre_plasma_current_a", "f8"),
        ("is_current_drop_suspect", "i8"),
        # Of the current that decides whether there is plasma; -1 if every row is scored.
        ("current_column", "i8"),
    ]
)
SIGNAL_STATE_DTYPE = np.dtype(
    [
        ("previous_value", "f8"),
        ("peak_magnitude", "f8"),
        ("finite_count", "i8"),
        ("high_count", "i8"),
        ("excessive_count", "i8"),
        ("missing_length", "i8"),
        ("low_length", "i8"),
        ("constant_length", "i8"),
        ("has_dropped", "i8"),
    ]
)
RECORD_STATE_DTYPE = np.dtype(
    [
        ("status", "i8"),
        ("row_count", "i8"),
        ("empty_row_count", "i8"),
        ("plasma_row_count", "i8"),
        ("scored_row_count", "i8"),
        ("invalid_row_count", "i8"),
        ("interval_steps", "i8"),
        ("slow_interval_excess", "i8"),
        ("previous_current_a", "f8"),
        ("peak_current_a", "f8"),
        ("has_current_dropped", "i8"),
    ]
)


class CheckState(NamedTuple):
    """`fault_counts[is_invalid, signal, fault]` counts rows; its last signal is the clock."""

    record_limits: Array
    signal_limits: Array
    record: Array
    signals: Array
    fault_counts: Array


def create_check_state(record_limits: Array, signal_limits: Array) -> CheckState:
    signal_count = len(signal_limits)
    return CheckState(
        record_limits,
        signal_limits,
        np.zeros(1, RECORD_STATE_DTYPE),
        np.zeros(signal_count, SIGNAL_STATE_DTYPE),
        np.zeros((2, signal_count + 1, FAULT_COUNT), np.int64),
    )


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def check_row(
    state: CheckState, row: Array, sample_count: int, has_plasma: bool, is_selected: bool
) -> int:
    """Consume one grid row, made from `sample_count` native samples, and return its status."""
    record = state.record[0]
    record.row_count += 1
    status = _check_clock(state, sample_count)
    finite_count = 0
    for column in range(len(state.signals)):
        finite_count += 1 if np.isfinite(row[column]) else 0
    if finite_count == 0:
        record.empty_row_count += 1
        status = max(status, STATUS_NO_DATA)
    else:
        status = max(status, _check_current(state, row, has_plasma))
        if has_plasma:
            record.plasma_row_count += 1
            for column in range(len(state.signals)):
                status = max(status, _check_signal(state, column, np.float64(row[column])))
        if not is_selected:
            status = max(status, STATUS_OUTSIDE_FLAT_TOP if has_plasma else STATUS_NO_PLASMA)
    if status <= STATUS_DEGRADED:
        record.scored_row_count += 1
    elif status == STATUS_INVALID_CLOCK or (has_plasma and status > STATUS_NO_DATA):
        record.invalid_row_count += 1
    record.status = status
    return status


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _record_fault(state: CheckState, column: int, fault: int, status: int) -> int:
    state.fault_counts[1 if status >= STATUS_FIRST_INVALID else 0, column, fault] += 1
    return status


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _check_clock(state: CheckState, sample_count: int) -> int:
    """The clock is too slow while most sampling intervals so far exceed the limit."""
    limits = state.record_limits[0]
    record = state.record[0]
    record.interval_steps += 1
    if sample_count > 0:
        if record.row_count > 1:
            # Rounding to the grid lengthens an interval by up to one step.
            is_slow = record.interval_steps > np.ceil(limits.max_interval_steps)
            record.slow_interval_excess += 1 if is_slow else -1
        record.slow_interval_excess -= sample_count - 1
        record.interval_steps = 0
    if record.slow_interval_excess > 0:
        return _record_fault(state, len(state.signals), FAULT_TOO_SLOW, STATUS_INVALID_CLOCK)
    if sample_count > limits.max_row_sample_count:
        return _record_fault(state, len(state.signals), FAULT_TOO_FAST, STATUS_INVALID_CLOCK)
    return STATUS_OK


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _check_current(state: CheckState, row: Array, has_plasma: bool) -> int:
    """Tell a record without plasma from one whose current is missing or in another unit."""
    limits = state.record_limits[0]
    record = state.record[0]
    column = limits.current_column
    if column < 0:
        return STATUS_OK
    current_a = np.float64(row[column])
    if not np.isfinite(current_a):
        if has_plasma and not state.signal_limits[column].is_usually_present:
            return STATUS_OK
        return _record_fault(state, column, FAULT_MISSING, STATUS_MISSING_SIGNAL)
    record.peak_current_a = max(record.peak_current_a, current_a)
    if has_plasma:
        record.has_current_dropped = 0
        record.previous_current_a = current_a
        return STATUS_OK
    if limits.is_current_drop_suspect and DROP_FACTOR * current_a < record.previous_current_a:
        record.has_current_dropped = 1
    record.previous_current_a = 0.0
    is_too_small = record.has_current_dropped != 0
    if record.plasma_row_count == 0:
        is_too_small = record.row_count > limits.max_pre_plasma_length
        if record.row_count >= NOISE_ROW_COUNT:
            is_too_small = is_too_small or record.peak_current_a < limits.min_pre_plasma_current_a
        for other_column in range(len(state.signals)):
            if abs(row[other_column]) > state.signal_limits[other_column].max_pre_plasma_magnitude:
                is_too_small = True
    if is_too_small:
        return _record_fault(state, column, FAULT_TOO_SMALL, STATUS_OUT_OF_RANGE)
    return STATUS_OK


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _check_signal(state: CheckState, column: int, value: float) -> int:
    """A fault that starts within a shot only degrades the row: it may be a real precursor."""
    limits = state.signal_limits[column]
    signal = state.signals[column]
    if not np.isfinite(value):
        signal.missing_length += 1
        if limits.is_required and signal.missing_length > limits.max_missing_length:
            return _record_fault(state, column, FAULT_MISSING, STATUS_MISSING_SIGNAL)
        is_starting = signal.finite_count == 0 and signal.missing_length <= limits.startup_length
        if limits.is_usually_present and not is_starting:
            return _record_fault(state, column, FAULT_MISSING, STATUS_DEGRADED)
        return STATUS_OK
    magnitude = abs(value)
    is_repeated = signal.finite_count > 0 and value == signal.previous_value
    signal.constant_length = signal.constant_length + 1 if is_repeated else 0
    if magnitude >= limits.min_magnitude:
        signal.low_length = 0
        signal.has_dropped = 0
    else:
        signal.low_length += 1
        if abs(signal.previous_value) > max(limits.max_drop_start, DROP_FACTOR * magnitude):
            signal.has_dropped = 1
    signal.missing_length = 0
    signal.previous_value = value
    signal.peak_magnitude = max(signal.peak_magnitude, magnitude)
    signal.finite_count += 1
    signal.high_count += 1 if magnitude > limits.high_magnitude else 0
    signal.excessive_count += 1 if magnitude > limits.max_magnitude else 0
    return _classify_signal(state, column, magnitude)


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def _classify_signal(state: CheckState, column: int, magnitude: float) -> int:
    limits = state.signal_limits[column]
    signal = state.signals[column]
    is_mostly_high = 2 * signal.high_count > signal.finite_count
    if 2 * signal.excessive_count > signal.finite_count or (
        is_mostly_high and signal.finite_count >= state.record_limits[0].min_high_length
    ):
        return _record_fault(state, column, FAULT_TOO_LARGE, STATUS_OUT_OF_RANGE)
    if is_mostly_high or magnitude > limits.max_magnitude:
        return _record_fault(state, column, FAULT_TOO_LARGE, STATUS_DEGRADED)
    if signal.peak_magnitude < limits.min_magnitude:
        # A signal of zeros is a diagnostic that is switched off, and not another unit.
        is_fatal = limits.is_required or (limits.has_fixed_scale and signal.peak_magnitude > 0)
        if is_fatal and signal.low_length > limits.invalid_initial_low_length:
            return _record_fault(state, column, FAULT_TOO_SMALL, STATUS_OUT_OF_RANGE)
        if signal.low_length > limits.max_initial_low_length:
            return _record_fault(state, column, FAULT_TOO_SMALL, STATUS_DEGRADED)
        if signal.low_length > limits.max_usual_initial_low_length:
            # Some training shots start like this, so it is not yet a fault to warn of.
            return STATUS_DEGRADED
    elif signal.has_dropped or signal.low_length > limits.max_low_length:
        return _record_fault(state, column, FAULT_TOO_SMALL, STATUS_DEGRADED)
    if signal.constant_length > limits.max_constant_length:
        return _record_fault(state, column, FAULT_CONSTANT, STATUS_DEGRADED)
    return STATUS_OK


@njit(cache=True, nogil=True)
def check_block(
    state: CheckState, rows: Array, sample_counts: Array, has_plasma: Array, is_selected: Array
) -> Array:
    """Return the status of each of `rows`."""
    statuses = np.empty(len(rows), np.int8)
    for index in range(len(rows)):
        statuses[index] = check_row(
            state, rows[index], sample_counts[index], has_plasma[index], is_selected[index]
        )
    return statuses
