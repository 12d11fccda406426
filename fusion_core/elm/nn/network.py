"""A backbone, plain or guided by knowledge."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from fusion_core.elm.nn.backbones.base import Backbone
from fusion_core.elm.nn.config import KnowledgeTensors, NetworkConfig
from fusion_core.elm.nn.decision_fusion import FusionOutput, KnowledgeFusion
from fusion_core.elm.nn.feature_fusion import LowRankUpdate, create_feature_fusions
from fusion_core.elm.nn.knowledge_encoder import KnowledgeFeatures


class NetworkOutput(NamedTuple):
    logits: Tensor  # (B, T, K)
    base_logits: Tensor  # (B, T, K), before knowledge fusion
    auxiliary_loss: Tensor | None
    fusion: FusionOutput | None = None
    token_update: LowRankUpdate | None = None


class Network(nn.Module):
    """With `knowledge=None` it is the plain backbone. An ablation omits its modules."""

    def __init__(
        self, config: NetworkConfig, backbone: Backbone, knowledge: KnowledgeTensors | None = None
    ) -> None:
        super().__init__()
        self.config = config
        self.backbone = backbone
        self.knowledge_fusion = KnowledgeFusion(config, knowledge) if knowledge else None
        self.feature_fusions = (
            create_feature_fusions(config, backbone, knowledge) if knowledge else nn.ModuleDict()
        )

    def forward(self, signals: Tensor, features: KnowledgeFeatures | None = None) -> NetworkOutput:
        statistics = None
        if self.config.standardize_windows:
            signals, statistics = _standardize_windows(signals)
        tokens, auxiliary_loss = self.backbone(signals)
        base_logits = self.backbone.head(tokens, statistics)
        if self.knowledge_fusion is None:
            return NetworkOutput(base_logits, base_logits, auxiliary_loss)
        fusion = self.knowledge_fusion(base_logits, features)
        logits = base_logits
        token_update = None
        if self.feature_fusions:
            token_update = LowRankUpdate.concatenate_factors(
                module(tokens, features, fusion) for module in self.feature_fusions.values()
            )
            logits = self.backbone.head(token_update.add_to_tokens(tokens), statistics)
        logits = logits + fusion.class_bias[:, None]
        return NetworkOutput(logits, base_logits, auxiliary_loss, fusion, token_update)

    def estimate_multiply_adds(self, window_count: int) -> int:
        """Estimate the cost of a forward pass, as if every token passed through every weight."""
        parameter_count = sum(parameter.numel() for parameter in self.backbone.parameters())
        token_count = max(self.backbone.patch_count, self.config.channel_count)
        return window_count * token_count * parameter_count


def _standardize_windows(signals: Tensor) -> tuple[Tensor, Tensor]:
    """Return the standardized windows, and the means and standard deviations as (B, 2 C)."""
    variance, mean = torch.var_mean(signals, 1, correction=0, keepdim=True)
    deviation = (variance + 1e-4).sqrt()
    return (signals - mean) / deviation, torch.cat([mean, deviation], 2)[:, 0]
