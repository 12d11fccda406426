"""PatchTST: one encoder over each channel's overlapping patches."""

from torch import Tensor, nn

from fusion_core.elm.nn.backbones.base import Backbone, BackboneOutput
from fusion_core.elm.nn.config import NetworkConfig
from fusion_core.elm.nn.heads import ChannelHead
from fusion_core.elm.nn.layers import create_embedding_table, create_transformer, repeat_edges


class PatchTST(Backbone):
    """Uses layer normalization: the original's batch normalization would couple the windows."""

    is_capturable = True

    def __init__(self, config: NetworkConfig, layer_count: int = 2, head_count: int = 8) -> None:
        super().__init__(config, config.patch_length)
        self.embedding = nn.Linear(2 * self.patch_length, self.width)
        self.positions = create_embedding_table(self.patch_count, self.width)
        self.blocks = create_transformer(self.width, layer_count, head_count, config.dropout)
        self.head = ChannelHead(config, self.patch_count, self.width)

    def forward(self, signals: Tensor) -> BackboneOutput:
        padding = (self.patch_count + 1) * self.patch_length - signals.shape[1]
        padded = repeat_edges(signals.mT, padding)
        patches = padded.unfold(2, 2 * self.patch_length, self.patch_length)
        tokens = self.embedding(patches) + self.positions
        return BackboneOutput(self.blocks(tokens.flatten(0, 1)).view(tokens.shape))
