"""TimesNet: reshapes each window by its dominant periods, and convolves it in two dimensions."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from fusion_core.elm.nn.backbones.base import Backbone, BackboneOutput
from fusion_core.elm.nn.config import NetworkConfig
from fusion_core.elm.nn.heads import SampleHead
from fusion_core.elm.nn.layers import ResidualNorm, compute_sinusoidal_encoding


class TimesNet(Backbone):
    """Selects the periods per window: the original's per-batch selection couples the windows."""

    def __init__(
        self,
        config: NetworkConfig,
        layer_count: int = 2,
        period_count: int = 5,
        kernel_count: int = 6,
    ) -> None:
        super().__init__(config, patch_length=1, default_width=32)
        self.embedding = nn.Conv1d(config.channel_count, self.width, 3, padding=1)
        positions = compute_sinusoidal_encoding(config.window_length, self.width)
        self.positions = nn.Buffer(positions, persistent=False)
        blocks = (
            _TimesBlock(self.width, period_count, kernel_count, config.dropout)
            for _ in range(layer_count)
        )
        self.blocks = nn.Sequential(*blocks)
        self.head = SampleHead(config, self.width)

    def forward(self, signals: Tensor) -> BackboneOutput:
        return BackboneOutput(self.blocks(self.embedding(signals.mT).mT + self.positions)[:, None])


def find_dominant_periods(tokens: Tensor, period_count: int) -> tuple[Tensor, Tensor]:
    """Return each window's periods in samples and their weights, both (B, period_count)."""
    amplitudes = torch.fft.rfft(tokens.float(), dim=1, norm="ortho")[:, 1:].abs().mean(-1)
    dominant = amplitudes.topk(min(period_count, amplitudes.shape[1]))
    return tokens.shape[1] // (dominant.indices + 1), dominant.values.softmax(-1)


class _Inception(nn.Module):
    """The mean of convolutions of sizes 1, 3, 5 and so on, computed as one convolution."""

    def __init__(self, width: int, kernel_count: int) -> None:
        super().__init__()
        self.kernels = nn.ParameterList(
            nn.Conv2d(width, width, 2 * radius + 1).weight for radius in range(kernel_count)
        )
        self.bias = nn.Parameter(torch.zeros(width))

    def forward(self, image: Tensor) -> Tensor:
        # Taps beyond the image's extent would multiply only padding; negative padding crops them.
        row_radius = min(len(self.kernels), image.shape[2]) - 1
        column_radius = min(len(self.kernels), image.shape[3]) - 1
        resized = [
            functional.pad(kernel, [column_radius - radius] * 2 + [row_radius - radius] * 2)
            for radius, kernel in enumerate(self.kernels)
        ]
        mean_kernel = torch.stack(resized).mean(0)
        return functional.conv2d(image, mean_kernel, self.bias, padding=(row_radius, column_radius))


class _TimesBlock(nn.Module):
    def __init__(self, width: int, period_count: int, kernel_count: int, dropout: float) -> None:
        super().__init__()
        self.period_count = period_count
        self.convolution = nn.Sequential(
            _Inception(width, kernel_count), nn.GELU(), _Inception(width, kernel_count)
        )
        self.residual_norm = ResidualNorm(width, dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        periods, weights = find_dominant_periods(tokens, self.period_count)
        window_length = tokens.shape[1]
        update = torch.zeros_like(tokens)
        for period in periods.unique().tolist():
            window_indices, ranks = (periods == period).nonzero(as_tuple=True)
            padded = functional.pad(tokens[window_indices].mT, (0, -window_length % period))
            convolved = self.convolution(padded.unflatten(2, (-1, period)))
            series = convolved.flatten(2)[..., :window_length].mT
            weighted = weights[window_indices, ranks, None, None] * series
            update = update.index_add(0, window_indices, weighted.to(update.dtype))
        return self.residual_norm(tokens, update)
