"""TimeMixer: mixes seasonal parts from fine scales to coarse, and trends from coarse to fine."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from fusion_core.elm.nn.backbones.base import Backbone, BackboneOutput
from fusion_core.elm.nn.config import NetworkConfig
from fusion_core.elm.nn.heads import SampleHead
from fusion_core.elm.nn.layers import ResidualNorm, create_mlp, decompose_series

_SCALE_COUNT = 3


class TimeMixer(Backbone):
    is_capturable = True

    def __init__(self, config: NetworkConfig, layer_count: int = 2) -> None:
        super().__init__(config, patch_length=1, default_width=32)
        lengths = [-(-config.window_length // 2**scale) for scale in range(_SCALE_COUNT)]
        self.embedding = nn.Conv1d(config.channel_count, self.width, 3, padding=1)
        self.blocks = nn.ModuleList(
            _MixingBlock(self.width, lengths, config.dropout) for _ in range(layer_count)
        )
        self.window_projections = nn.ModuleList(
            nn.Linear(length, config.window_length) for length in lengths
        )
        self.head = SampleHead(config, self.width)

    def forward(self, signals: Tensor) -> BackboneOutput:
        scales = [
            self.embedding(functional.avg_pool1d(signals.mT, 2**scale, ceil_mode=True))
            for scale in range(_SCALE_COUNT)
        ]
        for block in self.blocks:
            scales = block(scales)
        projected = [
            projection(scale)
            for projection, scale in zip(self.window_projections, scales, strict=True)
        ]
        return BackboneOutput((scales[0] + torch.stack(projected).sum(0)).mT[:, None])


class _MixingBlock(nn.Module):
    def __init__(self, width: int, lengths: list[int], dropout: float) -> None:
        super().__init__()
        self.downsampling = nn.ModuleList(
            create_mlp(fine, coarse, coarse) for fine, coarse in pairwise(lengths)
        )
        self.upsampling = nn.ModuleList(
            create_mlp(coarse, fine, fine) for fine, coarse in pairwise(lengths)
        )
        self.feed_forward = create_mlp(width, 2 * width, width)
        self.residual_norm = ResidualNorm(width, dropout)

    def forward(self, scales: list[Tensor]) -> list[Tensor]:
        seasonals, trends = map(list, zip(*map(decompose_series, scales), strict=True))
        for index in range(_SCALE_COUNT - 1):
            seasonals[index + 1] = seasonals[index + 1] + self.downsampling[index](seasonals[index])
        for index in reversed(range(_SCALE_COUNT - 1)):
            trends[index] = trends[index] + self.upsampling[index](trends[index + 1])
        return [
            self.residual_norm(scale.mT, self.feed_forward((seasonal + trend).mT)).mT
            for scale, seasonal, trend in zip(scales, seasonals, trends, strict=True)
        ]
