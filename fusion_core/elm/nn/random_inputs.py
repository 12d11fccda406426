"""Random tensors with the shapes of a network's inputs, for conformance checks and benchmarks."""

import torch

from fusion_core.elm.nn.config import KnowledgeTensors, NetworkConfig
from fusion_core.elm.nn.knowledge_encoder import KnowledgeFeatures
from fusion_core.elm.nn.window_dataset import WindowDataset

EVIDENCE_COUNT = 14
PROTOTYPE_COUNT = 12
CASE_COUNT = 2000
NEIGHBOR_COUNT = 5
_EDGE_COUNT = 200
_RELATION_COUNT = 10


def create_random_knowledge(class_count: int = 4, channel_count: int = 18) -> KnowledgeTensors:
    node_count = EVIDENCE_COUNT + PROTOTYPE_COUNT + class_count
    return KnowledgeTensors(
        evidence_count=EVIDENCE_COUNT,
        prototype_classes=torch.eye(class_count)[torch.arange(PROTOTYPE_COUNT) % class_count],
        state_classes=torch.eye(class_count),
        edge_index=torch.randint(node_count, (2, _EDGE_COUNT)),
        edge_type=torch.randint(_RELATION_COUNT, (_EDGE_COUNT,)),
        edge_weight=torch.rand(_EDGE_COUNT),
        relation_count=_RELATION_COUNT,
        case_keys=torch.randn(CASE_COUNT, EVIDENCE_COUNT + 2 * channel_count),
        case_class_fractions=torch.randn(CASE_COUNT, class_count).softmax(1),
        rare_class_mask=torch.eye(class_count)[-1],
    )


def create_random_features(window_count: int, window_length: int) -> KnowledgeFeatures:
    evidence = 2 * torch.rand(window_count, window_length, EVIDENCE_COUNT) - 1
    return KnowledgeFeatures(
        evidence=evidence,
        mean_evidence=evidence.mean(1),
        coverage=torch.rand(window_count, EVIDENCE_COUNT),
        prototype_activations=torch.rand(window_count, PROTOTYPE_COUNT),
        case_indices=torch.randint(CASE_COUNT, (window_count, NEIGHBOR_COUNT)),
        case_similarities=torch.rand(window_count, NEIGHBOR_COUNT),
    )


def create_random_windows(config: NetworkConfig, window_count: int) -> WindowDataset:
    """Return stride-one windows, whose label is the index of the largest leading channel."""
    row_count = window_count + config.window_length
    signals = torch.randn(row_count, config.channel_count)
    labels = signals[:, : config.class_count].argmax(1).to(torch.int8)
    evidence = 2 * torch.rand(row_count, EVIDENCE_COUNT) - 1
    features = create_random_features(window_count, 1)._replace(evidence=evidence)
    starts = torch.arange(window_count)
    return WindowDataset(config.window_length, signals, labels, starts, features)
