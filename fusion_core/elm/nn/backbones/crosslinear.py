"""CrossLinear: a convolution across channels, then a patch MLP. It has no attention."""

import torch
from torch import Tensor, nn

from fusion_core.elm.nn.backbones.base import Backbone, BackboneOutput
from fusion_core.elm.nn.config import NetworkConfig
from fusion_core.elm.nn.heads import ChannelHead
from fusion_core.elm.nn.layers import create_embedding_table, split_patches


class CrossLinear(Backbone):
    """`linear_head=True` replaces the original's two-layer head by one linear map."""

    learning_rate = 2e-3
    is_capturable = True

    def __init__(self, config: NetworkConfig, linear_head: bool = False) -> None:
        super().__init__(config, config.patch_length)
        token_shape = (config.channel_count, self.patch_count)
        hidden_width = 2 * self.width
        self.cross_channel = nn.Conv1d(config.channel_count, config.channel_count, 3, padding=1)
        # The original's 1 - alpha and 1 - beta, which start at alpha = 1 and beta = 0.5.
        self.blend_weights = nn.Parameter(torch.tensor([0.0, 0.5]))
        self.embedding = nn.Sequential(
            nn.LayerNorm([*token_shape, self.patch_length]),
            nn.Linear(self.patch_length, hidden_width),
            nn.LayerNorm([*token_shape, hidden_width]),
            nn.ReLU(inplace=True),
            nn.Linear(hidden_width, self.width),
            nn.LayerNorm([*token_shape, self.width]),
            nn.ReLU(inplace=True),
        )
        self.positions = create_embedding_table(*token_shape, self.width)
        self.dropout = nn.Dropout(config.dropout)
        self.head = ChannelHead(
            config, self.patch_count, self.width, None if linear_head else hidden_width
        )

    def forward(self, signals: Tensor) -> BackboneOutput:
        convolution_weight, position_weight = self.blend_weights
        series = signals.mT
        series = (1 - convolution_weight) * series + convolution_weight * self.cross_channel(series)
        tokens = self.embedding(split_patches(series, self.patch_length))
        tokens = torch.addcmul(position_weight * self.positions, tokens, 1 - position_weight)
        return BackboneOutput(self.dropout(tokens))
