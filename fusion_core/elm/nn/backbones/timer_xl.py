"""Timer-XL: all channels' patches in one sequence, with attention that is causal in time."""

import torch
from torch import Tensor, nn

from fusion_core.elm.nn.backbones.base import Backbone, BackboneOutput
from fusion_core.elm.nn.config import NetworkConfig
from fusion_core.elm.nn.heads import ChannelHead
from fusion_core.elm.nn.layers import (
    compute_position_angles,
    compute_token_indices,
    create_embedding_table,
    create_transformer,
    split_patches,
)


class TimerXL(Backbone):
    is_capturable = True

    def __init__(self, config: NetworkConfig, layer_count: int = 2, head_count: int = 8) -> None:
        super().__init__(config, config.patch_length)
        channel_indices, patch_indices = compute_token_indices(
            config.channel_count, self.patch_count
        )
        self.embedding = nn.Linear(self.patch_length, self.width)
        is_same_channel = channel_indices[:, None] == channel_indices
        self.is_same_channel = nn.Buffer(is_same_channel, persistent=False)
        self.causal_mask = nn.Buffer(patch_indices[:, None] < patch_indices, persistent=False)
        angles = compute_position_angles(patch_indices, self.width // head_count // 4)
        self.angles = nn.Buffer(angles, persistent=False)
        self.channel_bias = create_embedding_table(layer_count, 2, head_count, 1, 1)
        self.blocks = create_transformer(self.width, layer_count, head_count, config.dropout)
        self.head = ChannelHead(config, self.patch_count, self.width)

    def forward(self, signals: Tensor) -> BackboneOutput:
        tokens = self.embedding(split_patches(signals.mT, self.patch_length)).flatten(1, 2)
        for block, (same_bias, other_bias) in zip(self.blocks, self.channel_bias, strict=True):
            bias = torch.where(self.is_same_channel, same_bias, other_bias)
            bias = bias.masked_fill(self.causal_mask, -torch.inf)
            tokens = block(tokens, bias[None], self._apply_rotary_encoding)
        return BackboneOutput(tokens.unflatten(1, (-1, self.patch_count)))

    def _apply_rotary_encoding(self, heads: Tensor) -> Tensor:
        """Rotate the first half of each head by its position's angles."""
        pair_count = self.angles.shape[1]
        cosines = self.angles.cos()
        sines = self.angles.sin()
        real, imaginary, unrotated = heads.tensor_split([pair_count, 2 * pair_count], -1)
        rotated_real = real * cosines - imaginary * sines
        rotated_imaginary = real * sines + imaginary * cosines
        return torch.cat([rotated_real, rotated_imaginary, unrotated], -1)
