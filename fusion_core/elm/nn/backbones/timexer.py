"""TimeXer: attention within each channel, and a global token that attends across channels."""

import torch
from torch import Tensor, nn

from fusion_core.elm.nn.backbones.base import Backbone, BackboneOutput
from fusion_core.elm.nn.config import NetworkConfig
from fusion_core.elm.nn.heads import ChannelHead
from fusion_core.elm.nn.layers import (
    Attention,
    FeedForward,
    ResidualNorm,
    create_embedding_table,
    split_patches,
)


class TimeXer(Backbone):
    is_capturable = True

    def __init__(self, config: NetworkConfig, layer_count: int = 2, head_count: int = 8) -> None:
        super().__init__(config, config.patch_length)
        self.embedding = nn.Linear(self.patch_length, self.width)
        self.window_embedding = nn.Linear(config.window_length, self.width)
        self.positions = create_embedding_table(self.patch_count, self.width)
        self.global_token = create_embedding_table(config.channel_count, 1, self.width)
        self.layers = nn.ModuleList(
            _EncoderLayer(self.width, head_count, config.dropout) for _ in range(layer_count)
        )
        self.head = ChannelHead(config, self.patch_count + 1, self.width)

    def forward(self, signals: Tensor) -> BackboneOutput:
        patch_tokens = self.embedding(split_patches(signals.mT, self.patch_length)) + self.positions
        global_tokens = self.global_token.expand(signals.shape[0], -1, -1, -1)
        tokens = torch.cat([patch_tokens, global_tokens], 2)
        window_tokens = self.window_embedding(signals.mT)
        for layer in self.layers:
            tokens = layer(tokens, window_tokens)
        return BackboneOutput(tokens)


class _EncoderLayer(nn.Module):
    def __init__(self, width: int, head_count: int, dropout: float) -> None:
        super().__init__()
        self.self_attention = Attention(width, head_count)
        self.cross_channel = Attention(width, head_count)
        self.self_attention_norm = ResidualNorm(width, dropout)
        self.cross_channel_norm = ResidualNorm(width, dropout)
        self.feed_forward = FeedForward(width, dropout)

    def forward(self, tokens: Tensor, window_tokens: Tensor) -> Tensor:
        sequences = tokens.flatten(0, 1)
        sequences = self.self_attention_norm(sequences, self.self_attention(sequences, sequences))
        tokens = sequences.view(tokens.shape)
        global_tokens = tokens[:, :, -1]
        update = self.cross_channel(global_tokens, window_tokens)
        global_tokens = self.cross_channel_norm(global_tokens, update)
        return self.feed_forward(torch.cat([tokens[:, :, :-1], global_tokens[:, :, None]], 2))
