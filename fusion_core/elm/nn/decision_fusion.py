"""The knowledge-guided fusion module (KGCFM): reliability, the gates, and decision fusion."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from fusion_core.elm.nn.config import KnowledgeTensors, NetworkConfig
from fusion_core.elm.nn.knowledge_encoder import KnowledgeFeatures
from fusion_core.elm.nn.pathways import EPSILON, PathwayOutput, create_pathways

GATE_NAMES = ("physics", "context", "decision")
_GUARD_MIN_PROBABILITY = 0.2
_GUARD_MIN_DECREASE = 0.1
_GUARD_ATTENUATION = 0.25


class FusionOutput(NamedTuple):
    """The pathways' predictions for each window, and the gates that weight them."""

    pathway_outputs: list[PathwayOutput]
    reliability: Tensor  # (B, pathway_count)
    knowledge_probabilities: Tensor  # (B, K), the coordinated distribution
    uncertainty: Tensor  # (B, gate_count), each gate's value at a reliability of 1
    gates: Tensor  # (B, gate_count)
    is_guarded: Tensor  # (B,), whether the minority guard attenuated `class_bias`
    class_bias: Tensor  # (B, K)


class Reliability(nn.Module):
    """Increases with a pathway's support, its margin, and its agreement with the others."""

    def __init__(self, pathway_count: int) -> None:
        super().__init__()
        self.slopes = nn.Parameter(torch.ones(pathway_count, 3))
        self.offsets = nn.Parameter(torch.full((pathway_count,), -1.0))

    def forward(
        self, probabilities: Tensor, support: Tensor, margin: Tensor, has_support: Tensor
    ) -> Tensor:
        probabilities = probabilities.detach()
        consensus = mix_distributions(probabilities, has_support)[:, None]
        agreement = torch.minimum(probabilities, consensus).sum(-1)
        inputs = torch.stack([support, margin, agreement], -1)
        return ((inputs * functional.softplus(self.slopes)).sum(-1) + self.offsets).sigmoid()


class KnowledgeFusion(nn.Module):
    """Runs the pathways, and computes the gates and the class bias."""

    def __init__(self, config: NetworkConfig, knowledge: KnowledgeTensors) -> None:
        super().__init__()
        ablations = config.ablations
        self.pathways = create_pathways(config, knowledge)
        self.reliability = None if "reliability" in ablations else Reliability(len(self.pathways))
        self.decision_scale = 0.0 if "decision_fusion" in ablations else config.decision_scale
        self.uncertainty_slopes = nn.Parameter(torch.ones(2, len(GATE_NAMES)))
        self.uncertainty_offsets = nn.Parameter(torch.zeros(len(GATE_NAMES)))
        self.rare_class_mask = nn.Buffer(knowledge.rare_class_mask, persistent=False)
        self.gates_enabled = nn.Buffer(torch.ones(()))

    def forward(self, base_logits: Tensor, features: KnowledgeFeatures) -> FusionOutput:
        outputs = [pathway(features) for pathway in self.pathways.values()]
        probabilities = torch.stack([output.probabilities for output in outputs], 1)
        reliability = self._compute_reliability(outputs, probabilities)
        knowledge_probabilities = mix_distributions(probabilities, reliability)

        base_log_probabilities = base_logits.detach().float().mean(1).log_softmax(-1)
        base_probabilities = base_log_probabilities.exp()
        uncertainty = self._compute_uncertainty(base_probabilities, base_log_probabilities)
        gates = self.gates_enabled * uncertainty * reliability.mean(1, keepdim=True)

        log_ratio = knowledge_probabilities.clamp(min=EPSILON).log() - base_log_probabilities
        is_guarded = detect_minority_suppression(
            base_probabilities, knowledge_probabilities, self.rare_class_mask
        )
        scale = self.decision_scale * gates[:, 2]
        scale = torch.where(is_guarded, _GUARD_ATTENUATION * scale, scale)
        class_bias = scale[:, None] * (log_ratio - log_ratio.mean(-1, keepdim=True)).tanh()
        return FusionOutput(
            outputs,
            reliability,
            knowledge_probabilities,
            uncertainty,
            gates,
            is_guarded,
            class_bias,
        )

    def _compute_reliability(self, outputs: list[PathwayOutput], probabilities: Tensor) -> Tensor:
        support = torch.stack([output.support for output in outputs], 1)
        has_support = (support > 0).float()
        if self.reliability is None:
            return has_support
        votes = torch.stack([output.votes for output in outputs], 1).detach()
        largest, second_largest = votes.topk(2).values.unbind(-1)
        margin = largest - second_largest
        return has_support * self.reliability(probabilities, support, margin, has_support)

    def _compute_uncertainty(self, probabilities: Tensor, log_probabilities: Tensor) -> Tensor:
        entropy = (probabilities * log_probabilities).sum(-1) / -math.log(probabilities.shape[1])
        inputs = torch.stack([1 - probabilities.amax(-1), entropy], 1)
        slopes = functional.softplus(self.uncertainty_slopes)
        return torch.addmm(self.uncertainty_offsets, inputs, slopes).sigmoid()


def mix_distributions(probabilities: Tensor, weights: Tensor) -> Tensor:
    """Mix distributions (B, n, K) by weights (B, n). All-zero weights give a uniform one."""
    mixture = (weights[..., None] * probabilities).sum(1) + EPSILON
    return mixture / mixture.sum(-1, keepdim=True)


def detect_minority_suppression(
    base_probabilities: Tensor, knowledge_probabilities: Tensor, rare_class_mask: Tensor
) -> Tensor:
    """Mark the windows where the backbone supports rare classes that the knowledge would lower."""
    base_total = (base_probabilities * rare_class_mask).sum(-1)
    decrease = base_total - (knowledge_probabilities * rare_class_mask).sum(-1)
    return (base_total > _GUARD_MIN_PROBABILITY) & (decrease > _GUARD_MIN_DECREASE)
