"""The contract of a backbone."""

from typing import NamedTuple

from torch import Tensor, nn

from fusion_core.elm.nn.config import NetworkConfig


class BackboneOutput(NamedTuple):
    tokens: Tensor  # (B, G, P, D)
    auxiliary_loss: Tensor | None = None  # (B,)


class Backbone(nn.Module):
    """Maps windows (B, T, C) to a `BackboneOutput`; `head` maps tokens to logits (B, T, K).

    A subclass is constructed as `backbone_type(config, **model_params)`. Each of a group's first
    `patch_count` tokens represents `patch_length` samples, and the last of them ends with the
    window. Any further tokens represent the whole window.
    """

    learning_rate = 1e-3
    # True permits CUDA graph capture: no shape or branch in `forward` depends on tensor values.
    is_capturable = False
    head: nn.Module

    def __init__(self, config: NetworkConfig, patch_length: int, default_width: int = 256) -> None:
        super().__init__()
        self.width = config.width or default_width
        self.patch_length = min(patch_length, config.window_length)
        self.patch_count = -(-config.window_length // self.patch_length)
