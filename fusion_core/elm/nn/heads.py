"""Classification heads: from tokens (B, G, P, D) to logits (B, T, K).

`statistics` (B, 2 C) holds the means and standard deviations that window standardization removed,
and is None without it.
"""

from torch import Tensor, nn

from fusion_core.elm.nn.config import NetworkConfig

_MIXER_WIDTH = 32


class ChannelHead(nn.Module):
    """Projects each channel's flattened tokens to a series, then mixes the channels per sample."""

    def __init__(
        self,
        config: NetworkConfig,
        token_count: int,
        width: int,
        hidden_width: int | None = None,
    ) -> None:
        super().__init__()
        self.time_projection: nn.Module
        if hidden_width is None:
            self.time_projection = nn.Linear(token_count * width, config.window_length)
        else:
            self.time_projection = nn.Sequential(
                nn.Linear(token_count * width, hidden_width),
                nn.LayerNorm([config.channel_count, hidden_width]),
                nn.ReLU(inplace=True),
                nn.Linear(hidden_width, config.window_length),
            )
        self.channel_mixer = nn.Linear(config.channel_count, _MIXER_WIDTH)
        self.sample_head = SampleHead(config, _MIXER_WIDTH)

    def forward(self, tokens: Tensor, statistics: Tensor | None) -> Tensor:
        series = self.time_projection(tokens.flatten(2))
        return self.sample_head(self.channel_mixer(series.mT)[:, None], statistics)


class SampleHead(nn.Module):
    """Classifies one token per sample."""

    def __init__(self, config: NetworkConfig, width: int) -> None:
        super().__init__()
        self.statistics_projection = (
            nn.Linear(2 * config.channel_count, width) if config.standardize_windows else None
        )
        self.classifier = nn.Linear(width, config.class_count)

    def forward(self, tokens: Tensor, statistics: Tensor | None) -> Tensor:
        samples = tokens.squeeze(1)
        if self.statistics_projection is not None:
            samples = samples + self.statistics_projection(statistics)[:, None]
        return self.classifier(samples.relu())
