"""The three knowledge pathways: physics, graph and retrieval."""

import warnings
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from fusion_core.elm.nn.config import KnowledgeTensors, NetworkConfig
from fusion_core.elm.nn.knowledge_encoder import KnowledgeFeatures

with warnings.catch_warnings():
    # torch-geometric 2.8 calls it on import, for functions that are not used here.
    warnings.filterwarnings("ignore", "`torch.jit.script`")
    from torch_geometric.nn import RGCNConv
    from torch_geometric.utils import to_dense_adj

CONTEXT_WIDTH = 16
EPSILON = 1e-6
_NODE_WIDTH = 8


class ContextTokens(NamedTuple):
    tokens: Tensor  # (B, n, CONTEXT_WIDTH)
    weights: Tensor  # (B, n), the attention prior; 0 masks a token


class PathwayOutput(NamedTuple):
    """A pathway's prediction for each window."""

    probabilities: Tensor  # (B, K)
    support: Tensor  # (B,), in [0, 1]: evidence coverage or case similarity; 0 disables it
    votes: Tensor  # (B, K), the distribution whose top-2 margin enters the reliability
    context: ContextTokens | None = None


class PhysicsPathway(nn.Module):
    """Classifies the prototype activations or, with prototypes ablated, the mean evidence."""

    def __init__(self, config: NetworkConfig, knowledge: KnowledgeTensors) -> None:
        super().__init__()
        self.uses_prototypes = "prototypes" not in config.ablations
        membership = knowledge.prototype_classes
        input_width = len(membership) if self.uses_prototypes else knowledge.evidence_count
        self.classifier = nn.Linear(input_width, config.class_count)
        if self.uses_prototypes:
            initial_weights = 6 * membership / membership.sum(0).clamp(min=1)
            self.classifier.weight.data = initial_weights.T.contiguous()

    def forward(self, features: KnowledgeFeatures) -> PathwayOutput:
        inputs = features.prototype_activations if self.uses_prototypes else features.mean_evidence
        probabilities = self.classifier(inputs).softmax(-1)
        return PathwayOutput(probabilities, features.coverage.mean(-1), probabilities)


class WeightedRGCN(RGCNConv):
    """An R-GCN layer with edge weights, for many windows on one small graph.

    On a fixed graph the layer is one linear map of all node features, so a batch takes one matrix
    product. With equal weights it equals `RGCNConv` with mean aggregation.
    """

    def forward(self, nodes: Tensor, adjacency: Tensor) -> Tensor:
        """Take `nodes` (B, node_count, width) and the result of `compute_adjacency`."""
        weights = torch.cat([self.weight, self.root[None]])
        operator = torch.einsum("rst,rio->sito", adjacency, weights).flatten(2).flatten(0, 1)
        return (nodes.flatten(1) @ operator).unflatten(1, (nodes.shape[1], -1)) + self.bias


def compute_adjacency(knowledge: KnowledgeTensors, node_count: int) -> Tensor:
    """Return (relation, source, target) weights that sum to 1 over sources; self-loops are last."""
    relation_mask = functional.one_hot(knowledge.edge_type, knowledge.relation_count)
    weights = relation_mask * knowledge.edge_weight[:, None]
    dense = to_dense_adj(knowledge.edge_index, edge_attr=weights, max_num_nodes=node_count)[0]
    normalized = functional.normalize(dense.permute(2, 0, 1), p=1, dim=1)
    return torch.cat([normalized, torch.eye(node_count)[None]])


class GraphPathway(nn.Module):
    """An R-GCN over nodes set by the window's activations, pooled by attention to one token."""

    def __init__(self, config: NetworkConfig, knowledge: KnowledgeTensors) -> None:
        super().__init__()
        self.state_count = len(knowledge.state_classes)
        is_input_node = [
            *["evidence" not in config.ablations] * knowledge.evidence_count,
            *["prototypes" not in config.ablations] * len(knowledge.prototype_classes),
            *[False] * self.state_count,
        ]
        node_count = len(is_input_node)
        self.input_mask = nn.Buffer(torch.tensor(is_input_node).float(), persistent=False)
        self.adjacency = nn.Buffer(compute_adjacency(knowledge, node_count), persistent=False)
        self.state_classes = nn.Buffer(knowledge.state_classes, persistent=False)
        self.node_embedding = nn.Parameter(0.5 * torch.randn(node_count, _NODE_WIDTH))
        self.activation_embedding = nn.Parameter(0.5 * torch.randn(node_count, _NODE_WIDTH))
        self.coverage_embedding = nn.Parameter(0.5 * torch.randn(node_count, _NODE_WIDTH))
        self.layers = nn.ModuleList(
            WeightedRGCN(_NODE_WIDTH, _NODE_WIDTH, knowledge.relation_count) for _ in range(2)
        )
        self.readout = nn.Linear(_NODE_WIDTH, 2, bias=False)
        self.token_projection = _create_token_projection(config, _NODE_WIDTH)
        self.classifier = nn.Linear(_NODE_WIDTH, config.class_count)

    def forward(self, features: KnowledgeFeatures) -> PathwayOutput:
        nodes = self._embed_nodes(features)
        for layer in self.layers:
            nodes = nodes + layer(nodes, self.adjacency).relu()
        attention_logits, node_logits = self.readout(nodes).unbind(-1)
        pooled = (attention_logits.softmax(-1)[..., None] * nodes).sum(1)
        logits = self.classifier(pooled) + node_logits[:, -self.state_count :] @ self.state_classes
        probabilities = logits.softmax(-1)
        support = features.coverage.mean(-1)
        token = self.token_projection(pooled)[:, None]
        context = ContextTokens(token, (support > 0).float()[:, None])
        return PathwayOutput(probabilities, support, probabilities, context)

    def _embed_nodes(self, features: KnowledgeFeatures) -> Tensor:
        activations = torch.cat([features.mean_evidence, features.prototype_activations], 1)
        activations = functional.pad(activations, (0, self.state_count)) * self.input_mask
        padding = activations.shape[1] - features.coverage.shape[1]
        coverage = functional.pad(features.coverage, (0, padding)) * self.input_mask
        nodes = self.node_embedding.addcmul(activations[..., None], self.activation_embedding)
        return nodes.addcmul(coverage[..., None], self.coverage_embedding)


class RetrievalPathway(nn.Module):
    """Classifies by the nearest cases, weighted by similarity."""

    def __init__(self, config: NetworkConfig, knowledge: KnowledgeTensors) -> None:
        super().__init__()
        self.class_count = config.class_count
        cases = torch.cat([knowledge.case_class_fractions, knowledge.case_keys], 1)
        # The padding index -1 selects the appended row of zeros.
        self.cases = nn.Buffer(functional.pad(cases, (0, 0, 0, 1)), persistent=False)
        self.token_projection = _create_token_projection(config, cases.shape[1])
        self.calibration = nn.Linear(config.class_count, config.class_count)
        self.calibration.weight.data = 4 * torch.eye(config.class_count)

    def forward(self, features: KnowledgeFeatures) -> PathwayOutput:
        cases = self.cases[features.case_indices]
        similarities = features.case_similarities
        weights = similarities / similarities.sum(1, keepdim=True).clamp(min=EPSILON)
        votes = (weights[..., None] * cases[..., : self.class_count]).sum(1)
        probabilities = self.calibration(votes).softmax(-1)
        context = ContextTokens(self.token_projection(cases), weights)
        return PathwayOutput(probabilities, similarities.mean(1), votes, context)


def create_pathways(config: NetworkConfig, knowledge: KnowledgeTensors) -> nn.ModuleDict:
    """Return the pathways that `config.ablations` leaves."""
    pathways = nn.ModuleDict()
    if not {"evidence", "prototypes"} <= set(config.ablations):
        pathways["physics"] = PhysicsPathway(config, knowledge)
    if "graph" not in config.ablations:
        pathways["graph"] = GraphPathway(config, knowledge)
    if "retrieval" not in config.ablations:
        pathways["retrieval"] = RetrievalPathway(config, knowledge)
    return pathways


def _create_token_projection(config: NetworkConfig, input_width: int) -> nn.Module:
    """Only feature fusion reads the context tokens, and DDP rejects unused parameters."""
    if "feature_fusion" in config.ablations:
        return nn.Identity()
    return nn.Linear(input_width, CONTEXT_WIDTH)
