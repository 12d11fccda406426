"""A trained ensemble: its metadata, its arrays, and the predictions of its served members."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from fusion_core.arrays import Array, FloatArray
from fusion_core.elm.config import ElmTrainingConfig
from fusion_core.elm.ensemble.decoding import PATHWAYS, Decoder, decode_probabilities
from fusion_core.elm.ensemble.features import CHANNEL_DTYPE, FeatureSpec, compute_features
from fusion_core.elm.ensemble.knowledge import CaseMemory, Knowledge
from fusion_core.elm.ensemble.members import Members, flatten_arrays, restore_arrays
from fusion_core.elm.ensemble.network import predict_causal_logits, predict_offline_logits
from fusion_core.elm.ensemble.preprocessing import RowLayout, preprocess_shot
from fusion_core.elm.ensemble.trees import predict_tree_logits
from fusion_core.elm.events.parameters import ElmDetector
from fusion_core.elm.events.tables import (
    compute_state_intervals,
    create_elm_table,
    get_dalpha_signal,
)
from fusion_core.elm.prediction import create_state_table
from fusion_core.models.base import Model
from fusion_core.models.input_profile import InputProfile
from fusion_core.models.metadata import METADATA_FILE, ModelMetadata
from fusion_core.models.stream_program import StreamProgram
from fusion_core.preprocessing.resampling import ResampledShot
from fusion_core.shots.shot import Shot
from fusion_core.storage.tensors import load_arrays, save_arrays

if TYPE_CHECKING:
    from fusion_core.models.streaming import PredictionStream

ARRAYS_FILE = "ensemble.safetensors"


class EnsembleMetadata(ModelMetadata):
    """Member `i` was fitted on `member_shots[i]`. `fold_indices` gives a held-out shot's member."""

    study: ElmTrainingConfig
    class_counts: tuple[int, ...]
    transition_counts: tuple[tuple[int, ...], ...]
    network_stride: int
    member_shots: tuple[tuple[int, ...], ...]
    served_members: tuple[int, ...]
    fold_indices: dict[int, int]
    epoch_losses: tuple[float, ...]
    # With labeled ELM times: one per fold, fitted on the other folds, and then the served one.
    elm_detectors: tuple[ElmDetector | None, ...] = ()


@dataclass(frozen=True)
class EnsembleModel(Model):
    """`decoders` has the leading axes (folds + 1, 2): the last is served, and 1 is causal.

    With `fold_index`, only that fold's member and decoders are used.
    """

    metadata: EnsembleMetadata
    feature_spec: FeatureSpec
    all_members: Members
    case_memory: CaseMemory
    physics_weights: FloatArray
    decoders: Decoder
    fold_index: int | None = None

    @property
    def member_indices(self) -> tuple[int, ...]:
        return self.metadata.served_members if self.fold_index is None else (self.fold_index,)

    @property
    def _decoder_index(self) -> int:
        return -1 if self.fold_index is None else self.fold_index

    @cached_property
    def members(self) -> Members:
        return self.all_members.select_members(self.member_indices)

    @cached_property
    def knowledge(self) -> Knowledge:
        weights = self.physics_weights[list(self.member_indices)]
        return Knowledge(self.metadata.study.definitions, self.case_memory, weights)

    @cached_property
    def layout(self) -> RowLayout:
        return RowLayout(self.metadata.study, self.signals)

    @cached_property
    def pathways(self) -> tuple[str, ...]:
        return self.metadata.study.ensemble_params.pathways

    def get_decoder(self, causal: bool) -> Decoder:
        return Decoder(*(array[self._decoder_index, int(causal)] for array in self.decoders))

    def list_case_shots(self, shot_number: int | None) -> set[int]:
        """Return the shots whose cases may be retrieved for `shot_number`."""
        shot_lists = (self.metadata.member_shots[index] for index in self.member_indices)
        return {shot for shots in shot_lists for shot in shots if shot != shot_number}

    def select_held_out_model(self, shot_number: int) -> Self | None:
        if (fold_index := self.metadata.fold_indices.get(shot_number)) is not None:
            return replace(self, fold_index=fold_index)
        return super().select_held_out_model(shot_number)

    def resample_shot(self, shot: Shot) -> ResampledShot:
        return preprocess_shot(shot, self.metadata.study, self.metadata.data_schema.table_schema)

    def predict_logits(
        self, shot: ResampledShot, causal: bool, pathways: Collection[str]
    ) -> FloatArray:
        """Return (rows, `PATHWAYS`, classes) logits, which are 0 for those not in `pathways`."""
        class_count = len(self.metadata.class_counts)
        members = self.members
        stride = self.metadata.network_stride
        inputs = self.layout.select_feature_inputs(shot.values)
        past = compute_features(self.feature_spec, inputs)
        future = past if causal else compute_features(self.feature_spec, inputs, reverse=True)
        logits = np.zeros((len(past), len(PATHWAYS), class_count), np.float32)
        if "trees" in pathways:
            forest = members.causal_forest if causal else members.offline_forest
            features = past if causal else np.hstack([past, future[::-1]])
            logits[:, 0] = predict_tree_logits(forest, features, class_count)
        if "network" in pathways and causal:
            logits[:, 1] = predict_causal_logits(members.past_encoder, stride, past)
        elif "network" in pathways:
            encoders = members.past_encoder, members.future_encoder
            logits[:, 1] = predict_offline_logits(encoders, members.merger, stride, (past, future))
        self.write_knowledge_logits(shot.values, past, shot.number, pathways, logits)
        return logits

    def write_knowledge_logits(
        self,
        rows: FloatArray,
        features: FloatArray,
        shot_number: int | None,
        pathways: Collection[str],
        logits: FloatArray,
    ) -> None:
        evidence = self.knowledge.scale_evidence(self.layout.select_evidence(rows))
        if "physics" in pathways:
            logits[:, 2] = self.knowledge.predict_physics_logits(evidence)
        if "retrieval" in pathways:
            case_shots = self.list_case_shots(shot_number)
            logits[:, 3] = self.knowledge.predict_retrieval_logits(evidence, features, case_shots)

    def predict_probabilities(self, shot: ResampledShot, causal: bool = False) -> FloatArray:
        logits = self.predict_logits(shot, causal, self.pathways)
        return decode_probabilities(self.get_decoder(causal), logits, causal)

    def predict_resampled(
        self, shot: ResampledShot, causal: bool = False, explain: bool = False
    ) -> pl.DataFrame:
        """Return `time, state, p_<class>...`. Without `causal`, a row also uses later rows."""
        logits = self.predict_logits(shot, causal, self.pathways)
        probabilities = decode_probabilities(self.get_decoder(causal), logits, causal)
        classes = self.metadata.data_schema.classes
        table = create_state_table(
            shot.first_step, self.metadata.study.dt_s, classes, probabilities
        )
        if not explain:
            return table
        from fusion_core.elm.ensemble.explanation import create_explanation_table

        return table.hstack(create_explanation_table(self, shot, causal, logits, probabilities))

    def predict_event_table(self, name: str, shot: Shot, predictions: pl.DataFrame) -> pl.DataFrame:
        if name == "intervals":
            return compute_state_intervals(predictions, self.metadata.study.dt_s)
        signal_name = get_dalpha_signal(self.metadata.study, self.signals)
        detectors = self.metadata.elm_detectors
        detector = detectors[self._decoder_index] if detectors else None
        return create_elm_table(shot, signal_name, predictions, detector)

    def stream(self, shot: int | None = None) -> PredictionStream[Any]:
        from fusion_core.elm.ensemble.streaming import create_stream

        return create_stream(self, shot)

    def create_stream_program(self) -> StreamProgram:
        from fusion_core.elm.ensemble.streaming import create_stream_program

        return create_stream_program(self, self.create_input_checker())

    def save(self, model_directory: Path) -> None:
        spec = self.feature_spec
        arrays: dict[str, Array] = {
            **{f"channels.{name}": spec.channels[name] for name in CHANNEL_DTYPE.names or ()},
            "window_lengths": spec.window_lengths,
            "normalization": spec.normalization,
            "physics_weights": self.physics_weights,
            **self.all_members.to_arrays(),
            **flatten_arrays("cases", self.case_memory),
            **flatten_arrays("decoders", self.decoders),
        }
        save_arrays(model_directory / ARRAYS_FILE, arrays)
        self.input_profile.save(model_directory)
        self.metadata.save(model_directory / METADATA_FILE)

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        metadata = EnsembleMetadata.load(model_directory / METADATA_FILE)
        arrays = load_arrays(model_directory / ARRAYS_FILE)
        channels = np.zeros(len(arrays["channels.tier"]), CHANNEL_DTYPE)
        for name in CHANNEL_DTYPE.names or ():
            channels[name] = arrays[f"channels.{name}"]
        return cls(
            metadata,
            InputProfile.load(model_directory),
            FeatureSpec(channels, arrays["window_lengths"].copy(), arrays["normalization"].copy()),
            Members.from_arrays(arrays),
            restore_arrays(CaseMemory, "cases", arrays),
            arrays["physics_weights"],
            restore_arrays(Decoder, "decoders", arrays),
        )
