"""iTransformer: each channel's whole window is a token, and attention runs across channels."""

from torch import Tensor, nn

from fusion_core.elm.nn.backbones.base import Backbone, BackboneOutput
from fusion_core.elm.nn.config import NetworkConfig
from fusion_core.elm.nn.heads import ChannelHead
from fusion_core.elm.nn.layers import create_transformer


class ITransformer(Backbone):
    is_capturable = True

    def __init__(self, config: NetworkConfig, layer_count: int = 2, head_count: int = 8) -> None:
        super().__init__(config, config.window_length)
        self.embedding = nn.Linear(config.window_length, self.width)
        self.blocks = create_transformer(self.width, layer_count, head_count, config.dropout)
        self.head = ChannelHead(config, 1, self.width)

    def forward(self, signals: Tensor) -> BackboneOutput:
        return BackboneOutput(self.blocks(self.embedding(signals.mT))[:, :, None])
