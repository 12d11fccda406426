"""The whole live step as one kernel, which the Python stream runs and the export translates."""

from typing import NamedTuple

import numpy as np
from numba import njit

from fusion_core.arrays import Array
from fusion_core.disruption.alarms import update_alarm_counter
from fusion_core.disruption.ensemble_kernels import (
    EnsembleState,
    explain_latest_rows,
    get_next_slot,
    update_score,
)
from fusion_core.disruption.feature_kernels import FeatureState, update_features
from fusion_core.disruption.model import TIME_COLUMNS, DisruptionModel
from fusion_core.disruption.output_kernels import (
    MAX_CAUSE_COUNT,
    list_cause_labels,
    predict_survival,
    select_causes,
)
from fusion_core.errors import UsageError
from fusion_core.models.input_check import STATUS_FIRST_INVALID, STATUS_INVALID_CLOCK, STATUS_NAMES
from fusion_core.models.input_checker import InputChecker
from fusion_core.models.input_pipeline import (
    MAX_ROWS_PER_SAMPLE,
    InputPipeline,
    InputState,
    advance_input,
    begin_sample,
    get_row_status,
    get_row_time,
)
from fusion_core.models.stream_program import OutputColumn, StreamProgram

# The indices of the output columns. Each cause has two columns.
TIME, PROBABILITY, ALARM, SCORE, FIRST_TIME = range(5)
STATUS = FIRST_TIME + len(TIME_COLUMNS)
FIRST_CAUSE = STATUS + 1
_ALARM_DTYPE = np.dtype(
    [("high", "f8"), ("low", "f8"), ("hold", "i8"), ("counter", "i8"), ("is_raised", "i8")]
)


class StreamState(NamedTuple):
    input: InputState
    features: FeatureState
    ensemble: EnsembleState
    direction_window_count: int
    survival_table: Array
    survival: Array
    alarm: Array
    causes: Array


def create_stream_program(model: DisruptionModel, checker: InputChecker) -> StreamProgram:
    """Raise `UsageError` if part of the model runs only in Python."""
    config = model.metadata.study
    if config.features:
        raise UsageError(f"the plugin feature {config.features[0]} runs only in Python")
    if (ensemble := model.predictor.create_ensemble_state()) is None:
        raise UsageError(f"model {config.model} has no single-sample kernel")
    rule = model.metadata.alarm
    state = StreamState(
        input=checker.create_input_state(InputPipeline(config, model.signals)),
        features=model.predictor.design.extractor.create_state(),
        ensemble=ensemble,
        direction_window_count=model.direction_window_count,
        survival_table=model.survival_table,
        survival=np.zeros(1 + len(TIME_COLUMNS)),
        alarm=np.array([(rule.high, rule.low, rule.hold, 0, 0)], _ALARM_DTYPE),
        causes=np.full(2 * MAX_CAUSE_COUNT, np.nan),
    )
    columns = [
        OutputColumn("time"),
        OutputColumn("probability"),
        OutputColumn("alarm", is_integer=True),
        *map(OutputColumn, ("score", *TIME_COLUMNS)),
        OutputColumn("status", STATUS_NAMES),
    ]
    for rank in range(1, MAX_CAUSE_COUNT + 1):
        columns.append(OutputColumn(f"cause_{rank}", list_cause_labels(model.channels)))
        columns.append(OutputColumn(f"cause_{rank}_contribution"))
    return StreamProgram(predict_sample, state, tuple(columns), MAX_ROWS_PER_SAMPLE, STATUS_NAMES)


@njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
def predict_sample(state: StreamState, time_s: float, values: Array, rows: Array) -> int:
    """The `step` of `StreamProgram`."""
    if not begin_sample(state.input, time_s):
        return -STATUS_INVALID_CLOCK
    row_count = 0
    while advance_input(state.input, values):
        outputs = rows[row_count]
        row_count += 1
        status = get_row_status(state.input)
        is_selected = state.input.plasma_mask.status[0].is_selected != 0
        is_scored = is_selected and _has_any_value(state.input.row)
        score = _score_row(state) if is_scored else np.nan
        is_valid = status < STATUS_FIRST_INVALID
        outputs[TIME] = get_row_time(state.input)
        outputs[PROBABILITY] = (state.survival[0] if is_scored else 0.0) if is_valid else np.nan
        outputs[ALARM] = state.alarm[0].is_raised
        outputs[SCORE] = score if is_valid else np.nan
        for k in range(STATUS - FIRST_TIME):
            outputs[FIRST_TIME + k] = state.survival[1 + k] if is_scored and is_valid else np.nan
        outputs[STATUS] = status
        for k in range(2 * MAX_CAUSE_COUNT):
            outputs[FIRST_CAUSE + k] = state.causes[k]
    return row_count


@njit(nogil=True, forceinline=True, error_model="numpy", _nrt=False)
def _score_row(state: StreamState) -> float:
    """Update the features, the alarm, `state.survival` and `state.causes`. Return the score."""
    ensemble = state.ensemble
    features = ensemble.features[get_next_slot(ensemble)]
    update_features(state.features, state.input.row, features)
    score = update_score(ensemble)
    clipped_score = min(max(score, 0.0), 1.0)
    alarm = state.alarm[0]
    if alarm.is_raised == 0:
        alarm.counter = update_alarm_counter(alarm.counter, clipped_score, alarm.high, alarm.low)
        if alarm.counter > alarm.hold:
            alarm.is_raised = 1
            explain_latest_rows(ensemble, len(ensemble.features), False)
            select_causes(
                ensemble.contributions, features, state.direction_window_count, state.causes
            )
    predict_survival(state.survival_table, clipped_score, alarm.is_raised != 0, state.survival)
    return score


@njit(nogil=True, forceinline=True, _nrt=False)
def _has_any_value(row: Array) -> bool:
    for i in range(len(row)):  # noqa: SIM110
        if not np.isnan(row[i]):
            return True
    return False
