"""compact: causal dilated convolutions, which keep the signal levels."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from fusion_core.elm.nn.backbones.base import Backbone, BackboneOutput
from fusion_core.elm.nn.config import NetworkConfig
from fusion_core.elm.nn.heads import SampleHead
from fusion_core.elm.nn.layers import repeat_edges

_DIFFERENCE_GAIN = 2.0
_LAGS = (0, 6, 16, 32)


class Compact(Backbone):
    """With the default `dilations`, a sample's token depends on it and the 43 samples before it."""

    learning_rate = 8e-3
    is_capturable = True

    def __init__(self, config: NetworkConfig, dilations: Sequence[int] = (1, 4, 16)) -> None:
        super().__init__(config, patch_length=1, default_width=32)
        self.dilations = tuple(dilations)
        self.embedding = nn.Linear(2 * config.channel_count, self.width)
        # Only 2-D convolutions run on channels-last memory, which needs no transposed copies.
        self.layers = nn.ModuleList(
            nn.Conv2d(self.width, self.width, (1, 3), dilation=(1, dilation))
            for dilation in dilations
        )
        self.head = _LaggedHead(config, self.width)

    def forward(self, signals: Tensor) -> BackboneOutput:
        # Amplified, because a small ELM is weak relative to the level differences between shots.
        differences = signals.diff(dim=1, prepend=signals[:, :1]).mul_(_DIFFERENCE_GAIN).tanh_()
        hidden = self.embedding(torch.cat([signals, differences], 2))[:, None]
        for layer, dilation in zip(self.layers, self.dilations, strict=True):
            padding = hidden.new_zeros(signals.shape[0], 1, 2 * dilation, self.width)
            padded = torch.cat([padding, hidden], 2)
            hidden = hidden + layer(padded.permute(0, 3, 1, 2)).relu_().permute(0, 2, 3, 1)
        return BackboneOutput(hidden)


class _LaggedHead(nn.Module):
    """Each token contributes logits to its own sample and to the samples `_LAGS` before it.

    A transition is detectable only afterwards. The window's last token substitutes for the tokens
    beyond it, so the last sample depends on no later one.
    """

    def __init__(self, config: NetworkConfig, width: int) -> None:
        super().__init__()
        output_count = config.class_count * len(_LAGS)
        self.lag_head = SampleHead(replace(config, class_count=output_count), width)

    def forward(self, tokens: Tensor, statistics: Tensor | None) -> Tensor:
        window_length = tokens.shape[2]
        padded = repeat_edges(self.lag_head(tokens, statistics).mT, 0, _LAGS[-1])
        shifted = [
            logits[..., lag : lag + window_length]
            for lag, logits in zip(_LAGS, padded.chunk(len(_LAGS), 1), strict=True)
        ]
        return sum(shifted[1:], shifted[0]).mT
