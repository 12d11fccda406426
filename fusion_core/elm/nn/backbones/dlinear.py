"""DLinear: one linear map for each channel's trend, and another for its seasonal part."""

from torch import Tensor, nn

from fusion_core.elm.nn.backbones.base import Backbone, BackboneOutput
from fusion_core.elm.nn.config import NetworkConfig
from fusion_core.elm.nn.heads import ChannelHead
from fusion_core.elm.nn.layers import decompose_series


class DLinear(Backbone):
    is_capturable = True

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__(config, config.window_length)
        self.seasonal = nn.Linear(config.window_length, self.width)
        self.trend = nn.Linear(config.window_length, self.width)
        self.head = ChannelHead(config, 1, self.width)

    def forward(self, signals: Tensor) -> BackboneOutput:
        seasonal, trend = decompose_series(signals.mT)
        return BackboneOutput((self.seasonal(seasonal) + self.trend(trend))[:, :, None])
