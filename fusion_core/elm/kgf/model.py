"""A trained KGF-ELM model: its metadata, knowledge base and network."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import torch
from pydantic import Field, JsonValue

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.elm.config import ElmTrainingConfig
from fusion_core.elm.events.parameters import ElmDetector
from fusion_core.elm.events.tables import (
    compute_state_intervals,
    create_elm_table,
    get_dalpha_signal,
)
from fusion_core.elm.kgf.migration import FORMAT_1_BACKBONE_PARAMS, migrate_tensor_key
from fusion_core.elm.kgf.network_factory import build_network, build_window_encoder
from fusion_core.elm.kgf.preprocessing import preprocess_shot
from fusion_core.elm.kgf.windowing import compute_end_indices, convert_shot
from fusion_core.elm.knowledge.knowledge_base import KnowledgeBase
from fusion_core.elm.nn.decision_fusion import GATE_NAMES
from fusion_core.elm.nn.inference import EndToEndModule, WindowPredictor
from fusion_core.elm.nn.knowledge_encoder import KnowledgeFeatures
from fusion_core.elm.nn.network import Network, NetworkOutput
from fusion_core.elm.nn.window_dataset import Batch
from fusion_core.errors import DataError
from fusion_core.models.base import Model, OnnxExport
from fusion_core.models.input_profile import InputProfile
from fusion_core.models.metadata import METADATA_FILE, ModelMetadata
from fusion_core.models.streaming import PredictionStream
from fusion_core.preprocessing.resampling import ResampledShot, compute_grid_times
from fusion_core.shots.shot import Shot
from fusion_core.storage.documents import Record
from fusion_core.storage.tensors import load_arrays, save_arrays

_WEIGHTS_FILE = "weights.safetensors"


class EpochRecord(Record):
    """The training loss, and the score on the early-stopping shots."""

    loss: float
    macro_f1: float
    sample_count: int = Field(alias="validation_samples")


class KgfMetadata(ModelMetadata):
    study: ElmTrainingConfig
    rare_classes: tuple[str, ...]
    class_counts: tuple[int, ...]
    epochs: tuple[EpochRecord, ...]
    kept_epoch: int
    # The keyword arguments that the backbone was constructed with.
    backbone_params: dict[str, JsonValue] = {}
    elm_detector: ElmDetector | None = None


@dataclass(frozen=True)
class KgfModel(Model):
    metadata: KgfMetadata
    knowledge: KnowledgeBase
    network: Network

    def save(self, model_directory: Path) -> None:
        self.knowledge.save(model_directory)
        self.input_profile.save(model_directory)
        weights = {name: tensor.numpy() for name, tensor in self.network.state_dict().items()}
        save_arrays(model_directory / _WEIGHTS_FILE, weights)
        self.metadata.save(model_directory / METADATA_FILE)

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        metadata = KgfMetadata.load(model_directory / METADATA_FILE)
        knowledge = KnowledgeBase.load(model_directory)
        arrays = load_arrays(model_directory / _WEIGHTS_FILE)
        config = metadata.study
        if metadata.format == 1:
            arrays = {migrate_tensor_key(key): array for key, array in arrays.items()}
            backbone_params = FORMAT_1_BACKBONE_PARAMS.get(config.backbone, {})
            metadata = metadata.model_copy(update={"backbone_params": backbone_params})
        network = build_network(config, knowledge, metadata.rare_classes, metadata.backbone_params)
        try:
            network.load_state_dict({key: torch.tensor(array) for key, array in arrays.items()})
        except RuntimeError as error:
            raise DataError(
                f"{model_directory / _WEIGHTS_FILE} does not match the present definition of "
                f"backbone {config.backbone}. Restore that definition or retrain. {error}"
            ) from error
        return cls(metadata, InputProfile.load(model_directory), knowledge, network.eval())

    @cached_property
    def predictor(self) -> WindowPredictor:
        """A model trained with `accelerator: gpu` also predicts on a machine without one."""
        config = self.metadata.study
        accelerator = "cpu" if config.accelerator == "cpu" else "auto"
        encoder = build_window_encoder(config, self.knowledge)
        return WindowPredictor(self.network, encoder, accelerator)

    @cached_property
    def predict_windows(self) -> Callable[[FloatArray, IntArray], FloatArray]:
        """`EndToEndModule` on NumPy arrays. It takes seconds to create, so streams share it."""
        from fusion_core.elm.kgf.onnx_export import create_window_function

        return create_window_function(self.create_end_to_end_module(), self.metadata.study.backbone)

    def create_end_to_end_module(self) -> EndToEndModule:
        encoder = build_window_encoder(self.metadata.study, self.knowledge)
        return EndToEndModule(self.network, encoder).eval()

    def stream(self, shot: int | None = None) -> PredictionStream[Any]:
        from fusion_core.elm.kgf.streaming import KgfStream

        return KgfStream(self, self.predict_windows, shot)

    def export_onnx(self) -> OnnxExport:
        from fusion_core.elm.kgf.onnx_export import describe_graph, export_graph

        config = self.metadata.study
        return OnnxExport(
            export_graph(self.create_end_to_end_module(), config.backbone),
            describe_graph(self.knowledge.schema, config.window, self.input_names),
        )

    def predict_event_table(self, name: str, shot: Shot, predictions: pl.DataFrame) -> pl.DataFrame:
        if name == "intervals":
            return compute_state_intervals(predictions, self.metadata.study.dt_s)
        signal_name = get_dalpha_signal(self.metadata.study, self.signals)
        return create_elm_table(shot, signal_name, predictions, self.metadata.elm_detector)

    def resample_shot(self, shot: Shot) -> ResampledShot:
        return preprocess_shot(shot, self.metadata.study, self.metadata.data_schema.table_schema)

    def predict_resampled(
        self, shot: ResampledShot, causal: bool = False, explain: bool = False
    ) -> pl.DataFrame:
        """Return `time, state, p_<class>...` on the study's grid.

        With `causal`, a row depends on no later sample. With `explain`, each row also has the
        evidence, prototypes, gates and cases of the window with the largest weight in it.
        """
        classes = self.metadata.data_schema.classes
        probabilities = self.predict_probabilities(shot, causal)
        row_count = len(probabilities)
        table = pl.DataFrame(
            {
                "time": compute_grid_times(shot.first_step, row_count, self.metadata.study.dt_s),
                "state": pl.Series(classes).gather(probabilities.argmax(1)),
                **{f"p_{name}": probabilities[:, index] for index, name in enumerate(classes)},
            }
        )
        if explain and self.metadata.study.guided:
            table = table.hstack(self._explain_rows(shot, causal))
        has_signal = pl.Series(~np.isnan(shot.values[:, : len(self.signals)]).all(1))
        return table.select("time", pl.when(has_signal).then(pl.exclude("time")).name.keep())

    def predict_probabilities(
        self, shot: ResampledShot, causal: bool = False, stride: int | None = None
    ) -> FloatArray:
        """Return (row_count, class_count), stitched from overlapping windows."""
        return self.predict_with_and_without_knowledge(shot, causal, stride)[0]

    def predict_with_and_without_knowledge(
        self, shot: ResampledShot, causal: bool = False, stride: int | None = None
    ) -> FloatArray:
        """Return the probabilities after and before knowledge fusion, stacked."""
        end_indices, weights = self._plan_stitching(len(shot.values), causal, stride)
        inputs = convert_shot(shot, end_indices)
        return self.predictor.stitch_probabilities(*inputs, torch.from_numpy(weights)).numpy()

    def run_windows(
        self, shot: ResampledShot, end_indices: IntArray
    ) -> Iterator[tuple[Batch, NetworkOutput]]:
        """Yield batches of the windows that end at `end_indices`. Tensors may be on a GPU."""
        return self.predictor.run_windows(*convert_shot(shot, end_indices))

    def _plan_stitching(
        self, row_count: int, causal: bool, stride: int | None = None
    ) -> tuple[IntArray, FloatArray]:
        """Return the windows' end indices, and the weight of each position within a window."""
        window_length = self.metadata.study.window
        positions = np.arange(1, window_length + 1, dtype=np.float32)
        if causal:
            return np.arange(row_count), (positions == window_length).astype(np.float32)
        end_indices = compute_end_indices(row_count, stride or max(1, window_length // 3))
        # A position's weight is the product of its context lengths to the left and right.
        return end_indices, positions * positions[::-1]

    def _explain_rows(self, shot: ResampledShot, causal: bool) -> pl.DataFrame:
        end_indices, weights = self._plan_stitching(len(shot.values), causal)
        tables = []
        for batch, output in self.run_windows(shot, end_indices):
            assert batch.features and output.fusion
            features = KnowledgeFeatures(*(tensor.cpu().numpy() for tensor in batch.features))
            gate_names = [f"gate_{name}" for name in GATE_NAMES]
            gates = pl.DataFrame(output.fusion.gates.cpu().numpy(), gate_names, orient="row")
            table = self.knowledge.create_evidence_table(features).hstack(gates)
            table = table.with_columns(minority_guard=output.fusion.is_guarded.cpu().numpy())
            tables.append(table.hstack(self.knowledge.create_case_table(features)))
        ideal_ends = np.arange(len(shot.values)) + len(weights) - 1 - weights.argmax()
        midpoints = (end_indices[1:] + end_indices[:-1]) / 2
        return pl.concat(tables)[np.searchsorted(midpoints, ideal_ends)]
