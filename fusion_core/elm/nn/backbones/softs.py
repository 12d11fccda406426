"""SOFTS: channels exchange information through one pooled core representation."""

import torch
from torch import Tensor, nn

from fusion_core.elm.nn.backbones.base import Backbone, BackboneOutput
from fusion_core.elm.nn.config import NetworkConfig
from fusion_core.elm.nn.heads import ChannelHead
from fusion_core.elm.nn.layers import FeedForward, ResidualNorm, create_mlp


class Softs(Backbone):
    is_capturable = True

    def __init__(self, config: NetworkConfig, layer_count: int = 2) -> None:
        super().__init__(config, config.window_length)
        self.embedding = nn.Linear(config.window_length, self.width)
        blocks = (_StarBlock(self.width, config.dropout) for _ in range(layer_count))
        self.blocks = nn.Sequential(*blocks)
        self.head = ChannelHead(config, 1, self.width)

    def forward(self, signals: Tensor) -> BackboneOutput:
        return BackboneOutput(self.blocks(self.embedding(signals.mT))[:, :, None])


class _StarBlock(nn.Module):
    """The original's STar Aggregate-Redistribute module."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.core_projection = create_mlp(width, width, width // 2)
        self.redistribution = create_mlp(width + width // 2, width, width)
        self.residual_norm = ResidualNorm(width, dropout)
        self.feed_forward = FeedForward(width, dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        projected = self.core_projection(tokens)
        # Stochastic pooling: training samples one channel per feature by the Gumbel-max trick.
        if self.training:
            perturbed = projected.detach() - torch.empty_like(projected).exponential_().log()
            weights = perturbed == perturbed.amax(1, keepdim=True)
        else:
            weights = projected.softmax(1)
        core = (weights * projected).sum(1, keepdim=True).expand_as(projected)
        update = self.redistribution(torch.cat([tokens, core], -1))
        return self.feed_forward(self.residual_norm(tokens, update))
