"""Causal selection of the rows that have plasma and, if the study asks for it, a flat-top."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from fusion_core.arrays import Array, BoolArray, FloatArray
from fusion_core.config.study import ResamplingConfig

_STATUS_DTYPE = np.dtype(
    [
        ("current_column", "i8"),
        ("programmed_column", "i8"),
        ("min_current_a", "f8"),
        ("tolerance", "f8"),
        ("has_plasma", "i8"),
        ("is_selected", "i8"),
        ("row_count", "i8"),
    ]
)


class PlasmaMaskState(NamedTuple):
    """`history` is a ring buffer of (measured, programmed) currents."""

    status: Array
    history: FloatArray


class PlasmaMask:
    """At the flat-top, the current is within `tolerance` of its value `span_ms` earlier.

    The programmed current is used where available, since precursors disturb the measured one.
    While the current is missing, the previous plasma state is kept.
    """

    def __init__(
        self, config: ResamplingConfig, signal_names: Sequence[str], min_current_a: float = 0
    ) -> None:
        columns = {name: column for column, name in enumerate(signal_names)}
        status = np.zeros(1, _STATUS_DTYPE)
        status["current_column"] = columns.get("ip", -1)
        status["programmed_column"] = columns.get("ip_prog", -1)
        status["min_current_a"] = min_current_a or -np.inf
        status["has_plasma"] = not min_current_a
        span_steps = 0
        if config.flat_top:
            status["tolerance"] = config.flat_top.tolerance
            span_steps = max(1, config.count_steps(config.flat_top.span_ms))
        self.state = PlasmaMaskState(status, np.full((span_steps, 2), np.nan))

    def push(self, rows: FloatArray) -> BoolArray:
        """Return which of the next `rows` are selected."""
        return _compute_block_mask(rows, *self.state)


def create_plasma_masks(
    config: ResamplingConfig, signal_names: Sequence[str]
) -> tuple[PlasmaMask, PlasmaMask]:
    """Return the mask of the rows with plasma, and that of the rows that the study predicts."""
    threshold_a = config.plasma_threshold_a
    plasma_config = config.model_copy(update={"flat_top": None})
    return (
        PlasmaMask(plasma_config, signal_names, threshold_a or 0),
        PlasmaMask(
            plasma_config if threshold_a is None else config, signal_names, threshold_a or 0
        ),
    )


@njit(cache=True, nogil=True, forceinline=True, _nrt=False)
def update_plasma_mask(state: PlasmaMaskState, row: Array) -> bool:
    """Consume one row and return whether it is selected."""
    status = state.status[0]
    current_a = np.float64(row[status.current_column]) if status.current_column >= 0 else np.nan
    if not np.isnan(current_a):
        status.has_plasma = 1 if current_a >= status.min_current_a else 0
    status.is_selected = status.has_plasma
    if len(state.history) == 0:
        return status.has_plasma != 0
    slot = status.row_count % len(state.history)
    programmed_a = np.nan
    if status.programmed_column >= 0:
        programmed_a = np.float64(row[status.programmed_column])
    if np.isnan(programmed_a + state.history[slot, 1]):
        is_flat = abs(current_a - state.history[slot, 0]) < status.tolerance * current_a
    else:
        is_flat = abs(programmed_a - state.history[slot, 1]) < status.tolerance * programmed_a
    state.history[slot, 0] = current_a
    state.history[slot, 1] = programmed_a
    status.row_count += 1
    if not is_flat:
        status.is_selected = 0
    return status.is_selected != 0


@njit(cache=True, nogil=True)
def _compute_block_mask(rows: Array, status: Array, history: Array) -> Array:
    state = PlasmaMaskState(status, history)
    mask = np.empty(len(rows), np.bool_)
    for row_index in range(len(rows)):
        mask[row_index] = update_plasma_mask(state, rows[row_index])
    return mask
