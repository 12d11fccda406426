"""Evaluate `derived_signals` expressions causally, one grid row at a time."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from fusion_core.arrays import Array, FloatArray
from fusion_core.config.expressions import Opcode, compile_expressions
from fusion_core.errors import UsageError

MAX_DELAY_STEP_COUNT = 1_000_000
_FLOAT32_MAX = float(np.finfo(np.float32).max)
_INSTRUCTION = np.dtype(
    [("opcode", "i8"), ("left", "i8"), ("right", "i8"), ("argument", "f8"), ("offset", "i8")]
)
_REGISTER = np.dtype([("value", "f8"), ("count", "i8"), ("mean", "f8"), ("variance", "f8")])


class DerivedSignalState(NamedTuple):
    """One register per instruction. A filter's `argument` is in steps; `history` has the delays."""

    instructions: Array
    registers: Array
    history: FloatArray
    dt_s: float


def create_derived_signal_state(
    expressions: Mapping[str, str], signal_names: Sequence[str], dt_s: float
) -> DerivedSignalState:
    """Compile `expressions` for rows that start with `signal_names`, `dt_s` apart."""
    records = []
    history_length = 0
    for opcode, left, right, argument in compile_expressions(expressions, signal_names):
        offset = history_length
        if opcode in (Opcode.MEAN, Opcode.STD, Opcode.DELAY, Opcode.RATE):
            argument = max(1.0, argument / 1e3 / dt_s)
        if opcode in (Opcode.DELAY, Opcode.RATE):
            argument = round(min(argument, MAX_DELAY_STEP_COUNT + 1))
            history_length += argument
        records.append((opcode, left, right, argument, offset))
    if history_length > MAX_DELAY_STEP_COUNT:
        raise UsageError(f"derived_signals: delays exceed {MAX_DELAY_STEP_COUNT:,} grid steps.")
    return DerivedSignalState(
        np.array(records, _INSTRUCTION),
        np.zeros(len(records), _REGISTER),
        np.full(history_length, np.nan),
        dt_s,
    )


@njit(cache=True, nogil=True)
def update_derived_signals(state: DerivedSignalState, row: FloatArray) -> None:
    """Write the derived columns of `row` in place. An undefined or overflowing value is NaN."""
    registers = state.registers
    for index in range(len(state.instructions)):
        instruction = state.instructions[index]
        opcode = instruction.opcode
        left = registers[instruction.left].value
        if opcode == Opcode.LOAD:
            value = float(row[int(instruction.argument)])
        elif opcode == Opcode.STORE:
            value = left
            row[int(instruction.argument)] = value if abs(value) <= _FLOAT32_MAX else np.nan
        elif opcode == Opcode.CONSTANT:
            value = instruction.argument
        elif opcode in (Opcode.MEAN, Opcode.STD):
            value = _update_moments(state, index, left)
        elif opcode in (Opcode.DELAY, Opcode.RATE):
            value = _update_delay(state, index, left)
        else:
            value = _apply_arithmetic(opcode, left, registers[instruction.right].value)
        registers[index].value = value if math.isfinite(value) else np.nan


@njit(cache=True, nogil=True, error_model="numpy")
def _apply_arithmetic(opcode: int, left: float, right: float) -> float:
    if opcode == Opcode.NEGATE:
        return -left
    if opcode == Opcode.ABS:
        return abs(left)
    if opcode == Opcode.SQRT:
        return np.sqrt(left)
    if opcode == Opcode.LOG:
        return np.log(left)
    if opcode == Opcode.LOG10:
        return np.log10(left)
    if opcode == Opcode.EXP:
        return np.exp(left)
    if math.isnan(left) or math.isnan(right):
        return np.nan
    if opcode == Opcode.ADD:
        return left + right
    if opcode == Opcode.SUBTRACT:
        return left - right
    if opcode == Opcode.MULTIPLY:
        return left * right
    if opcode == Opcode.DIVIDE:
        return left / right
    if opcode == Opcode.POWER:
        return left**right
    return min(left, right) if opcode == Opcode.MIN else max(left, right)


@njit(cache=True, nogil=True)
def _update_moments(state: DerivedSignalState, index: int, value: float) -> float:
    """Update an exponential mean and variance, which a missing `value` leaves unchanged."""
    if math.isnan(value):
        return np.nan
    instruction = state.instructions[index]
    register = state.registers[index]
    register.count += 1
    weight = 1 / min(float(register.count), instruction.argument)
    deviation = value - register.mean
    register.mean += weight * deviation
    register.variance = (1 - weight) * (register.variance + weight * deviation * deviation)
    return register.mean if instruction.opcode == Opcode.MEAN else math.sqrt(register.variance)


@njit(cache=True, nogil=True)
def _update_delay(state: DerivedSignalState, index: int, value: float) -> float:
    instruction = state.instructions[index]
    register = state.registers[index]
    history_index = instruction.offset + register.count % int(instruction.argument)
    delayed = state.history[history_index]
    state.history[history_index] = value
    register.count += 1
    if instruction.opcode == Opcode.DELAY:
        return delayed
    return (value - delayed) / (instruction.argument * state.dt_s)


@njit(cache=True, nogil=True)
def update_derived_rows(state: DerivedSignalState, rows: FloatArray) -> None:
    """Apply `update_derived_signals` to each of `rows` in order."""
    for index in range(len(rows)):
        update_derived_signals(state, rows[index])
