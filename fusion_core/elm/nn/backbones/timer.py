"""Timer: one causal decoder over each channel's patches. Only the head mixes channels."""

from torch import Tensor, nn

from fusion_core.elm.nn.backbones.base import Backbone, BackboneOutput
from fusion_core.elm.nn.config import NetworkConfig
from fusion_core.elm.nn.heads import ChannelHead
from fusion_core.elm.nn.layers import compute_sinusoidal_encoding, create_transformer, split_patches


class Timer(Backbone):
    is_capturable = True

    def __init__(self, config: NetworkConfig, layer_count: int = 2, head_count: int = 8) -> None:
        super().__init__(config, config.patch_length)
        self.embedding = nn.Linear(self.patch_length, self.width)
        positions = compute_sinusoidal_encoding(self.patch_count, self.width)
        self.positions = nn.Buffer(positions, persistent=False)
        causal_mask = nn.Transformer.generate_square_subsequent_mask(self.patch_count)
        self.causal_mask = nn.Buffer(causal_mask, persistent=False)
        self.blocks = create_transformer(self.width, layer_count, head_count, config.dropout)
        self.head = ChannelHead(config, self.patch_count, self.width)

    def forward(self, signals: Tensor) -> BackboneOutput:
        patches = split_patches(signals.mT, self.patch_length)
        tokens = (self.embedding(patches) + self.positions).flatten(0, 1)
        for block in self.blocks:
            tokens = block(tokens, self.causal_mask)
        return BackboneOutput(tokens.unflatten(0, (signals.shape[0], -1)))
