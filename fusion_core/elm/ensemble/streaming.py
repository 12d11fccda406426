"""The causal prediction as one single-sample kernel, which Python streams run and C exports."""

from typing import NamedTuple

import numpy as np
from numba import njit

from fusion_core.arrays import Array, FloatArray, IntArray
from fusion_core.elm.ensemble.decoding import (
    PATHWAYS,
    Decoder,
    calibrate_row,
    pool_logits,
    update_path_scores,
)
from fusion_core.elm.ensemble.features import (
    FeatureSpec,
    FeatureState,
    create_feature_state,
    normalize_features,
    update_features,
)
from fusion_core.elm.ensemble.model import EnsembleModel
from fusion_core.elm.ensemble.network import (
    EncoderState,
    EncoderWeights,
    create_encoder_state,
    update_network,
)
from fusion_core.elm.ensemble.preprocessing import DetailResampler, DetailState, update_details
from fusion_core.elm.ensemble.trees import Forest, evaluate_forest
from fusion_core.elm.kgf.preprocessing import RowPreprocessor, select_aggregations
from fusion_core.elm.prediction import ElmPrediction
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
from fusion_core.models.streaming import PredictionStream, ProgramStream, RowStream

_PYTHON_PATHWAYS = frozenset(("physics", "retrieval"))
# The rows of `RowPredictor.vectors`.
_SCORES = 0
_PREVIOUS_PATH_SCORES = 1
_PATH_SCORES = 2
_PROBABILITIES = 3


class RowPredictor(NamedTuple):
    """The parameters, and then the state and scratch space, of the prediction of grid rows."""

    feature_spec: FeatureSpec
    forest: Forest
    encoder: EncoderWeights
    decoder: Decoder
    feature_state: FeatureState
    encoder_state: EncoderState
    row_count: IntArray
    features: FloatArray
    tree_nodes: IntArray
    logits: FloatArray
    vectors: FloatArray


class LiveState(NamedTuple):
    """`sample` holds the signals of one native sample, and then its detail values."""

    input: InputState
    details: DetailState
    sample: FloatArray
    predictor: RowPredictor


def create_row_predictor(model: EnsembleModel) -> RowPredictor:
    members = model.members
    class_count = len(model.metadata.class_counts)
    return RowPredictor(
        model.feature_spec,
        members.causal_forest,
        members.past_encoder,
        model.get_decoder(causal=True),
        create_feature_state(model.feature_spec),
        create_encoder_state(members.past_encoder, model.metadata.network_stride),
        np.zeros(1, np.int64),
        np.zeros(model.feature_spec.normalization.shape[1], np.float32),
        np.zeros(members.causal_forest.thresholds.shape[1], np.uint32),
        np.zeros((len(PATHWAYS), class_count), np.float32),
        np.zeros((4, class_count)),
    )


def create_stream_program(model: EnsembleModel, checker: InputChecker) -> StreamProgram:
    if names := sorted(_PYTHON_PATHWAYS.intersection(model.pathways)):
        raise UsageError(f"the {names[0]} pathway has no single-sample kernel")
    config = model.metadata.study
    details = model.layout.detail_aggregations
    aggregations = select_aggregations(config, model.signals) | details
    pipeline = InputPipeline(config, model.signals, aggregations, list(details))
    state = LiveState(
        checker.create_input_state(pipeline),
        model.layout.create_detail_state(),
        np.zeros(len(model.signals) + len(details)),
        create_row_predictor(model),
    )
    classes = model.metadata.data_schema.classes
    columns = (
        OutputColumn("time"),
        OutputColumn("state", tuple(classes)),
        *(OutputColumn(f"p_{name}") for name in classes),
        OutputColumn("status", STATUS_NAMES),
    )
    return StreamProgram(predict_sample, state, columns, MAX_ROWS_PER_SAMPLE, STATUS_NAMES)


def create_stream(model: EnsembleModel, shot_number: int | None) -> PredictionStream[ElmPrediction]:
    if _PYTHON_PATHWAYS.intersection(model.pathways):
        return KnowledgeStream(model, shot_number)
    return EnsembleStream(model)


class EnsembleStream(ProgramStream[ElmPrediction]):
    def __init__(self, model: EnsembleModel) -> None:
        checker = model.create_input_checker()
        super().__init__(model, checker, create_stream_program(model, checker))
        self._classes = model.metadata.data_schema.classes

    def _create_prediction(self, outputs: list[float]) -> ElmPrediction:
        status = int(outputs[-1])
        state = self._classes[int(outputs[1])] if status < STATUS_FIRST_INVALID else None
        return ElmPrediction(outputs[0], state, outputs[2:-1], STATUS_NAMES[status])


class KnowledgeStream(RowStream[ElmPrediction]):
    """Calls the physics and retrieval pathways, which are in Python, between the kernels."""

    def __init__(self, model: EnsembleModel, shot_number: int | None) -> None:
        super().__init__(model)
        config = model.metadata.study
        self._model = model
        self._shot_number = shot_number
        self._preprocessor = RowPreprocessor(config, model.metadata.data_schema.table_schema)
        self._detail_resampler = DetailResampler(config, model.layout)
        self._predictor = create_row_predictor(model)

    def _resample_samples(self, times_s: FloatArray, samples: FloatArray) -> FloatArray:
        rows = self._preprocessor.push(times_s, samples)
        details = self._detail_resampler.push(times_s, samples)
        return np.hstack([rows[:, :-1], details, rows[:, -1:]])

    def _predict_row(self, time_s: float, row: FloatArray) -> ElmPrediction:
        model = self._model
        predictor = self._predictor
        update_logits(predictor, model.layout.select_feature_inputs(row[None])[0])
        features = predictor.features[None]
        logits = predictor.logits[None]
        model.write_knowledge_logits(row[None], features, self._shot_number, model.pathways, logits)
        state = model.metadata.data_schema.classes[decode_row(predictor)]
        return ElmPrediction(time_s, state, predictor.vectors[_PROBABILITIES].tolist())


@njit(cache=True, nogil=True, _nrt=False)
def update_logits(predictor: RowPredictor, row: Array) -> None:
    """Write the features, and the logits of the trees and the network, for the next row."""
    features = predictor.features
    update_features(predictor.feature_spec, predictor.feature_state, row, features)
    normalize_features(predictor.feature_spec.normalization, features)
    evaluate_forest(predictor.forest, features, predictor.tree_nodes, predictor.logits[0])
    row_index = predictor.row_count[0]
    update_network(
        predictor.encoder, predictor.encoder_state, row_index, features, predictor.logits[1]
    )
    predictor.row_count[0] = row_index + 1


@njit(cache=True, nogil=True, _nrt=False)
def decode_row(predictor: RowPredictor) -> int:
    """Turn `predictor.logits` into probabilities, and return the state."""
    scores = predictor.vectors[_SCORES]
    previous = predictor.vectors[_PREVIOUS_PATH_SCORES]
    path_scores = predictor.vectors[_PATH_SCORES]
    pool_logits(predictor.decoder, predictor.logits, scores)
    update_path_scores(predictor.decoder.transition_costs, scores, previous, path_scores)
    for index in range(len(scores)):
        previous[index] = path_scores[index]
    return calibrate_row(predictor.decoder, scores, path_scores, predictor.vectors[_PROBABILITIES])


@njit(cache=True, nogil=True, _nrt=False)
def predict_sample(state: LiveState, time_s: float, values: Array, rows: Array) -> int:
    """The `step` of the `StreamProgram`."""
    if not begin_sample(state.input, time_s):
        return -STATUS_INVALID_CLOCK
    for column in range(len(values)):
        state.sample[column] = values[column]
    update_details(state.details, values, state.sample[len(values) : len(state.sample)])
    probabilities = state.predictor.vectors[_PROBABILITIES]
    row_count = 0
    while advance_input(state.input, state.sample):
        update_logits(state.predictor, state.input.row)
        class_index = decode_row(state.predictor)
        status = get_row_status(state.input)
        is_valid = status < STATUS_FIRST_INVALID
        output = rows[row_count]
        output[0] = get_row_time(state.input)
        output[1] = class_index if is_valid else np.nan
        for index in range(len(probabilities)):
            output[2 + index] = np.float32(probabilities[index]) if is_valid else np.nan
        output[2 + len(probabilities)] = status
        row_count += 1
    return row_count
