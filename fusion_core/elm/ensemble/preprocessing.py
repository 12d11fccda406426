"""The columns of an ensemble study's rows: inputs, evidence, detail columns, and the label.

Detail columns summarize a signal's native samples within each row, so that a grid coarser than
the sampling loses neither a burst nor the fluctuation level.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numba import njit

from fusion_core.arrays import Array, FloatArray
from fusion_core.config.device import TableSchema
from fusion_core.elm.config import ElmDatasetConfig
from fusion_core.elm.kgf import preprocessing as kgf_preprocessing
from fusion_core.elm.roles import map_roles_to_signals
from fusion_core.preprocessing.resampling import Aggregation, ResampledShot, Resampler
from fusion_core.shots.shot import Shot

DETAIL_AGGREGATIONS: dict[str, Aggregation] = {
    "mean": "mean",
    "maximum": "peak",
    "negated minimum": "peak",
    "last": "last",
    "roughness": "mean",
}
DETAIL_COUNT = len(DETAIL_AGGREGATIONS)
_MAX_FAST_SIGNAL_COUNT = 4
# The resampler normalizes the signs of these signals, which it would not do for detail columns.
_SIGN_NORMALIZED_SIGNALS = ("ip", "ip_prog", "bt", "q95", "v_loop")


class DetailState(NamedTuple):
    signal_columns: Array
    previous_values: FloatArray


class RowLayout:
    """`fast_signals` get fluctuation features; `detailed_signals` have detail columns too."""

    def __init__(self, config: ElmDatasetConfig, signal_names: Sequence[str]) -> None:
        self.signal_names = list(signal_names)
        self.input_names = [*signal_names, *config.derived_signals]
        signal_by_role = map_roles_to_signals(config, self.input_names)
        self.burst_signal = signal_by_role.get(config.definitions.burst_role)
        ranking = dict.fromkeys([self.burst_signal, *signal_by_role.values(), *self.input_names])
        usable_names = [n for n in ranking if n is not None and n not in config.ignored_signals]
        self.fast_signals = usable_names[:_MAX_FAST_SIGNAL_COUNT]
        excluded_names = {*config.hold_ms, *config.derived_signals, *_SIGN_NORMALIZED_SIGNALS}
        self.detailed_signals = [n for n in self.fast_signals if n not in excluded_names]
        self.detail_aggregations = {
            f"{signal} {name}": aggregation
            for signal in self.detailed_signals
            for name, aggregation in DETAIL_AGGREGATIONS.items()
        }
        self._first_detail_column = len(self.input_names) + len(config.definitions.evidence)

    def create_detail_state(self) -> DetailState:
        columns = [self.signal_names.index(name) for name in self.detailed_signals]
        return DetailState(np.array(columns, np.int64), np.full(len(columns), np.nan))

    def select_feature_inputs(self, rows: FloatArray) -> FloatArray:
        """Return the inputs and then the detail columns, as in a stream's row."""
        details = rows[:, self._first_detail_column : -1]
        return np.hstack([rows[:, : len(self.input_names)], details])

    def select_evidence(self, rows: FloatArray) -> FloatArray:
        return rows[:, len(self.input_names) : self._first_detail_column]


class DetailResampler:
    """Computes the detail columns of consecutive blocks of samples."""

    def __init__(self, config: ElmDatasetConfig, layout: RowLayout) -> None:
        self._state = layout.create_detail_state()
        aggregations = layout.detail_aggregations
        self._resampler = Resampler(config, list(aggregations), aggregations)

    def push(self, time_s: FloatArray, samples: FloatArray) -> FloatArray:
        details = np.empty((len(time_s), DETAIL_COUNT * len(self._state.signal_columns)))
        _update_detail_block(self._state, np.array(samples, np.float64, order="C"), details)
        return self._resampler.push(time_s, details)


def preprocess_shot(shot: Shot, config: ElmDatasetConfig, schema: TableSchema) -> ResampledShot:
    resampled = kgf_preprocessing.preprocess_shot(shot, config, schema)
    resampler = DetailResampler(config, RowLayout(config, list(schema.signals)))
    details = resampler.push(shot.time, shot.stack_signals(schema.signals))
    rows = resampled.values
    return replace(resampled, values=np.hstack([rows[:, :-1], details, rows[:, -1:]]))


def remove_detail_columns(
    shot: ResampledShot, config: ElmDatasetConfig, schema: TableSchema
) -> ResampledShot:
    """Return the rows that the KGF model reads."""
    column_count = len(RowLayout(config, list(schema.signals)).detail_aggregations)
    return replace(shot, values=np.delete(shot.values, np.s_[-1 - column_count : -1], axis=1))


@njit(cache=True, nogil=True, _nrt=False)
def update_details(state: DetailState, sample: Array, details: Array) -> None:
    """Write the values that `DETAIL_AGGREGATIONS` reduce, for one native sample."""
    for index in range(len(state.signal_columns)):
        value = sample[state.signal_columns[index]]
        previous_value = state.previous_values[index]
        details[DETAIL_COUNT * index] = value
        details[DETAIL_COUNT * index + 1] = value
        details[DETAIL_COUNT * index + 2] = -value
        details[DETAIL_COUNT * index + 3] = value
        if math.isnan(previous_value):
            previous_value = value
        details[DETAIL_COUNT * index + 4] = abs(value - previous_value)
        if math.isfinite(value):
            state.previous_values[index] = value


@njit(cache=True, nogil=True)
def _update_detail_block(state: DetailState, samples: Array, details: Array) -> None:
    for index in range(len(samples)):
        update_details(state, samples[index], details[index])
