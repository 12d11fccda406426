"""The knowledge base: scaler, prototypes, graph and case index, from construction shots alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from pydantic import Field

from fusion_core.arrays import IntArray
from fusion_core.datasets.dataset import Dataset
from fusion_core.elm.config import ElmKnowledgeConfig
from fusion_core.elm.definitions import Definitions
from fusion_core.elm.knowledge import construction, graph
from fusion_core.elm.knowledge.case_index import CaseIndex
from fusion_core.elm.knowledge.prototypes import add_class_prototypes, get_patterns
from fusion_core.elm.knowledge.scaling import fit_scaler, summarize_shot_windows
from fusion_core.elm.labels import get_labels
from fusion_core.elm.nn.knowledge_encoder import (
    KnowledgeEncoder,
    KnowledgeFeatures,
    Scaler,
    compute_activations,
)
from fusion_core.preprocessing.resampling import ResampledShot
from fusion_core.shots.store import DataSchema
from fusion_core.storage.documents import Document
from fusion_core.storage.tensors import load_arrays, save_arrays

SCHEMA_FILE = "knowledge.json"
_ARRAYS_FILE = "knowledge.safetensors"
# The shot number of a query that excludes no case.
UNKNOWN_SHOT = -1


class KnowledgeSchema(Document):
    """`definitions` are the study's, plus the prototypes learned for classes that had none."""

    format: int = 2
    config: ElmKnowledgeConfig = Field(alias="settings")
    data_schema: DataSchema = Field(alias="origin")
    construction_shots: tuple[int, ...]
    definitions: Definitions
    edges: tuple[graph.Edge, ...]


@dataclass(frozen=True)
class KnowledgeBase:
    schema: KnowledgeSchema
    scaler: Scaler
    case_index: CaseIndex

    @classmethod
    def from_shots(
        cls,
        study_name: str,
        dataset: Dataset,
        training_shots: Sequence[int],
        config: ElmKnowledgeConfig,
    ) -> Self:
        classes = dataset.data_schema.classes
        shot_numbers = construction.select_construction_shots(dataset, training_shots, config)
        shots = [dataset[number] for number in shot_numbers]
        channel_count = len(dataset.data_schema.table_schema.signals) + len(config.derived_signals)
        scaler = fit_scaler(shots, channel_count)
        cases, summary = construction.select_cases(study_name, shots, scaler, len(classes), config)
        case_classes = cases.class_fractions.argmax(1)
        definitions = add_class_prototypes(config.definitions, classes, summary, case_classes)
        node_activations = np.hstack(
            [
                np.where(summary.coverage > 0, summary.mean_evidence, np.nan),
                compute_activations(np, summary, get_patterns(definitions)),
                cases.class_fractions @ graph.create_class_matrix(definitions.states, classes).T,
            ]
        )
        transitions = [construction.count_transitions(get_labels(s), len(classes)) for s in shots]
        schema = KnowledgeSchema(
            config=ElmKnowledgeConfig.from_subclass(config),
            data_schema=dataset.data_schema,
            construction_shots=tuple(shot_numbers),
            definitions=definitions,
            edges=graph.build_edges(definitions, classes, node_activations, np.sum(transitions, 0)),
        )
        return cls(schema, scaler, cases)

    def save(self, output_directory: Path) -> None:
        self.schema.save(output_directory / SCHEMA_FILE)
        arrays = {
            "centres": self.scaler.centers,
            "factors": self.scaler.factors,
            "keys": self.case_index.keys,
            "shares": self.case_index.class_fractions,
            "shots": self.case_index.shots,
            "times": self.case_index.times,
        }
        save_arrays(output_directory / _ARRAYS_FILE, arrays)

    @classmethod
    def load(cls, directory: Path) -> Self:
        schema = KnowledgeSchema.load(directory / SCHEMA_FILE)
        arrays = load_arrays(directory / _ARRAYS_FILE)
        channel_count = len(arrays["centres"]) - len(schema.definitions.evidence)
        scaler = Scaler(arrays["centres"], arrays["factors"], channel_count)
        cases = CaseIndex(arrays["keys"], arrays["shares"], arrays["shots"], arrays["times"])
        return cls(schema, scaler, cases)

    @cached_property
    def encoder(self) -> KnowledgeEncoder:
        patterns = get_patterns(self.schema.definitions)
        return KnowledgeEncoder(self.scaler, patterns, self.case_index.keys, self.case_index.shots)

    def compute_features(
        self, shot: ResampledShot, end_indices: IntArray, neighbor_count: int
    ) -> KnowledgeFeatures:
        """Return the per-window features as NumPy arrays, with `evidence=None`."""
        summary = summarize_shot_windows(shot, end_indices, self.scaler, self.schema.config.window)
        own_shot = UNKNOWN_SHOT if shot.number is None else shot.number
        return self.encoder.compute_features(
            np,
            None,
            summary,
            lambda keys: self.case_index.find_neighbors(keys, neighbor_count, own_shot),
        )

    def create_evidence_table(self, features: KnowledgeFeatures) -> pl.DataFrame:
        """Return the columns `evidence_*`, null where masked, and `prototype_*`."""
        definitions = self.schema.definitions
        evidence = np.where(features.coverage > 0, (features.mean_evidence + 1) / 2, np.nan)
        names = [f"evidence_{name}" for name in definitions.evidence]
        names += [f"prototype_{name}" for name in definitions.prototypes]
        values = np.hstack([evidence, features.prototype_activations])
        return pl.DataFrame(values, names, orient="row").fill_nan(None)

    def create_case_table(self, features: KnowledgeFeatures) -> pl.DataFrame:
        """Return `case<rank>_shot`, `_time`, `_state` and `_similarity`, null for padding."""
        classes = pl.Series(self.schema.data_schema.classes)
        states = classes.gather(self.case_index.class_fractions.argmax(1))
        cases = pl.DataFrame(
            {"shot": self.case_index.shots, "time": self.case_index.times, "state": states}
        )
        columns = []
        for rank, indices in enumerate(features.case_indices.T):
            similarities = pl.Series(features.case_similarities[:, rank])
            table = cases.select(pl.all().gather(pl.Series(indices).replace(-1, None)))
            table = table.with_columns(
                similarity=pl.when(pl.col("shot").is_not_null()).then(similarities)
            )
            columns += table.select(pl.all().name.prefix(f"case{rank + 1}_")).get_columns()
        return pl.DataFrame(columns)

    def find_similar_shots(self, shot: ResampledShot, neighbor_count: int = 5) -> dict[int, float]:
        """Return each construction shot's fraction of the similarity retrieved along `shot`."""
        stride = max(1, self.schema.config.window // 3)
        end_indices = np.arange(0, len(shot.values), stride)
        features = self.compute_features(shot, end_indices, neighbor_count)
        is_case = features.case_indices >= 0
        numbers, groups = np.unique_inverse(self.case_index.shots[features.case_indices[is_case]])
        totals = np.bincount(groups, features.case_similarities[is_case])
        return dict(zip(numbers.tolist(), (totals / totals.sum()).tolist(), strict=True))

    def create_edge_table(self) -> pl.DataFrame:
        names = graph.list_node_names(self.schema.definitions)
        rows = [
            {
                "source": names[edge.source],
                "relation": edge.relation,
                "target": names[edge.target],
                "weight": edge.weight,
                "support": edge.support,
                "contradicted": edge.contradicted,
            }
            for edge in self.schema.edges
        ]
        return pl.DataFrame(rows, infer_schema_length=None)
