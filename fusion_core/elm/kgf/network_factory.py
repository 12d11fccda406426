"""Build a study's network and window encoder from its configuration and knowledge base."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch

from fusion_core.arrays import IntArray
from fusion_core.elm.config import ElmTrainingConfig
from fusion_core.elm.kgf.backbones import create_backbone
from fusion_core.elm.knowledge.graph import RELATIONS, create_class_matrix
from fusion_core.elm.knowledge.knowledge_base import KnowledgeBase
from fusion_core.elm.nn.config import KnowledgeTensors, NetworkConfig
from fusion_core.elm.nn.inference import WindowEncoder
from fusion_core.elm.nn.network import Network


def build_network(
    config: ElmTrainingConfig,
    knowledge: KnowledgeBase,
    rare_classes: Collection[str],
    backbone_params: Mapping[str, Any],
) -> Network:
    network_config = NetworkConfig(
        window_length=config.window,
        channel_count=knowledge.scaler.channel_count,
        class_count=len(knowledge.schema.data_schema.classes),
        width=config.width,
        patch_length=config.patch,
        dropout=config.dropout,
        standardize_windows=config.standardised,
        decision_scale=config.decision_scale,
        ablations=config.without,
    )
    backbone = create_backbone(config.backbone, network_config, backbone_params)
    tensors = create_knowledge_tensors(knowledge, rare_classes) if config.guided else None
    return Network(network_config, backbone, tensors)


def build_window_encoder(config: ElmTrainingConfig, knowledge: KnowledgeBase) -> WindowEncoder:
    return WindowEncoder(
        knowledge=knowledge.encoder.convert_arrays(torch.tensor),
        window_length=config.window,
        neighbor_count=config.neighbours if config.guided else 0,
        search_index=knowledge.case_index.find_neighbors,
    )


def create_knowledge_tensors(
    knowledge: KnowledgeBase, rare_classes: Collection[str]
) -> KnowledgeTensors:
    """Convert the graph, with an inverse of each edge, and the cases."""
    definitions = knowledge.schema.definitions
    classes = knowledge.schema.data_schema.classes
    edges = knowledge.schema.edges
    edge_index = torch.tensor([(edge.source, edge.target) for edge in edges]).T
    edge_type = torch.tensor([RELATIONS.index(edge.relation) for edge in edges])
    prototype_states = [prototype.state for prototype in definitions.prototypes.values()]
    return KnowledgeTensors(
        evidence_count=len(definitions.evidence),
        prototype_classes=torch.tensor(create_class_matrix(prototype_states, classes)),
        state_classes=torch.tensor(create_class_matrix(definitions.states, classes)),
        edge_index=torch.cat([edge_index, edge_index.flip(0)], 1),
        edge_type=torch.cat([edge_type, edge_type + len(RELATIONS)]),
        edge_weight=torch.tensor([edge.weight for edge in edges]).repeat(2),
        relation_count=2 * len(RELATIONS),
        case_keys=torch.tensor(knowledge.case_index.keys),
        case_class_fractions=torch.tensor(knowledge.case_index.class_fractions),
        rare_class_mask=torch.tensor([float(name in rare_classes) for name in classes]),
    )


def find_rare_classes(class_counts: IntArray, classes: Sequence[str]) -> tuple[str, ...]:
    """Return the classes with under half the mean sample count, or else the rarest class."""
    max_count = max(class_counts.mean() / 2, class_counts[class_counts > 0].min())
    counts = zip(classes, class_counts, strict=True)
    return tuple(name for name, count in counts if 0 < count <= max_count)
