"""Feature fusion: the knowledge-derived updates of the backbone's tokens."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from fusion_core.elm.nn.backbones.base import Backbone
from fusion_core.elm.nn.config import KnowledgeTensors, NetworkConfig
from fusion_core.elm.nn.decision_fusion import FusionOutput
from fusion_core.elm.nn.knowledge_encoder import KnowledgeFeatures
from fusion_core.elm.nn.layers import split_patches
from fusion_core.elm.nn.pathways import CONTEXT_WIDTH

_SAMPLED_TOKEN_COUNT = 8


class LowRankUpdate(NamedTuple):
    """A token update as the product `coefficients.mT @ vectors`.

    In factored form, updates are concatenated and measured without a pass over the tokens.
    """

    coefficients: Tensor  # (B, rank, G * P)
    vectors: Tensor  # (B, rank, D)

    @classmethod
    def concatenate_factors(cls, updates: Iterable[Self]) -> Self:
        """Return the sum of `updates`."""
        return cls(*(torch.cat(factors, 1) for factors in zip(*updates, strict=True)))

    def add_to_tokens(self, tokens: Tensor) -> Tensor:
        updated = torch.baddbmm(tokens.flatten(1, 2), self.coefficients.mT, self.vectors)
        return updated.view(tokens.shape)

    def estimate_mean_square(self) -> Tensor:
        """Return the mean square (B,) of the update over a strided subsample of the tokens."""
        stride = -(-self.coefficients.shape[2] // _SAMPLED_TOKEN_COUNT)
        update = self.coefficients[..., ::stride].mT.contiguous() @ self.vectors
        return update.float().square().mean((1, 2))


class PhysicsResidual(nn.Module):
    """The evidence sequence and its coverage, projected and aligned with the tokens by time."""

    def __init__(self, backbone: Backbone, evidence_count: int) -> None:
        super().__init__()
        self.patch_length = backbone.patch_length
        self.evidence_projection = nn.Parameter(
            torch.randn(evidence_count, backbone.width) / evidence_count**0.5
        )
        self.coverage_projection = nn.Linear(evidence_count, backbone.width, bias=False)
        self.scale = nn.Parameter(torch.zeros(()))

    def forward(
        self, tokens: Tensor, features: KnowledgeFeatures, fusion: FusionOutput
    ) -> LowRankUpdate:
        batch_size, group_count, token_count = tokens.shape[:3]
        evidence = features.evidence.mT
        if self.patch_length > 1:
            evidence = split_patches(evidence, self.patch_length).mean(-1)
        if global_token_count := token_count - evidence.shape[2]:
            window_means = features.mean_evidence[..., None].expand(-1, -1, global_token_count)
            evidence = torch.cat([evidence, window_means], 2)
        coefficients = torch.cat([evidence, evidence.new_ones(batch_size, 1, token_count)], 1)
        coefficients = coefficients[:, :, None].expand(-1, -1, group_count, -1).flatten(2)
        evidence_vectors = self.evidence_projection.expand(batch_size, -1, -1)
        coverage_vector = self.coverage_projection(features.coverage)[:, None]
        vectors = torch.cat([evidence_vectors, coverage_vector], 1)
        gate = self.scale * fusion.gates[:, 0]
        return LowRankUpdate(coefficients, gate[:, None, None] * vectors)


class ContextAttention(nn.Module):
    """Cross-attention from the backbone's tokens to the graph token and the case tokens.

    The context is much shorter than the token sequence, so the query and output projections are
    folded into the keys and values.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.key = nn.Linear(CONTEXT_WIDTH, width, bias=False)
        self.value = nn.Linear(CONTEXT_WIDTH, width)
        self.scale = nn.Parameter(torch.zeros(()))

    def forward(
        self, tokens: Tensor, features: KnowledgeFeatures, fusion: FusionOutput
    ) -> LowRankUpdate:
        contexts = [output.context for output in fusion.pathway_outputs if output.context]
        context_tokens = torch.cat([context.tokens for context in contexts], 1)
        context_weights = torch.cat([context.weights for context in contexts], 1)
        queries = tokens.detach().flatten(1, 2)
        keys = self.key(context_tokens) * queries.shape[2] ** -0.5
        log_prior = context_weights.clamp(min=1e-20).log()[..., None]
        scores = (queries @ keys.mT).mT + log_prior
        gate = self.scale * fusion.gates[:, 1:2] * (context_weights > 0)
        return LowRankUpdate(scores.softmax(1), gate[..., None] * self.value(context_tokens))


def create_feature_fusions(
    config: NetworkConfig, backbone: Backbone, knowledge: KnowledgeTensors
) -> nn.ModuleDict:
    """Return the feature fusion modules that `config.ablations` leaves."""
    fusions = nn.ModuleDict()
    ablations = set(config.ablations)
    if not ablations & {"feature_fusion", "evidence"}:
        fusions["physics"] = PhysicsResidual(backbone, knowledge.evidence_count)
    if "feature_fusion" not in ablations and not {"graph", "retrieval"} <= ablations:
        fusions["context"] = ContextAttention(backbone.width)
    return fusions
