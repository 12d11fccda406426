"""Layers and tensor operations that the backbones share."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

type PositionEncoder = Callable[[Tensor], Tensor]


class Attention(nn.Module):
    """Multi-head attention with an optional additive bias and encoding of queries and keys."""

    def __init__(self, width: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.query = nn.Linear(width, width, bias=False)
        self.key = nn.Linear(width, width, bias=False)
        self.value = nn.Linear(width, width, bias=False)
        self.output = nn.Linear(width, width)

    def forward(
        self,
        tokens: Tensor,
        context: Tensor,
        bias: Tensor | None = None,
        encode_positions: PositionEncoder | None = None,
    ) -> Tensor:
        query = split_heads(self.query(tokens), self.head_count)
        key = split_heads(self.key(context), self.head_count)
        value = split_heads(self.value(context), self.head_count)
        if encode_positions is not None:
            query = encode_positions(query)
            key = encode_positions(key)
        attended = functional.scaled_dot_product_attention(query, key, value, bias)
        return self.output(merge_heads(attended))


class ResidualNorm(nn.Module):
    """A residual connection with dropout on the update, followed by layer normalization."""

    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.norm = nn.LayerNorm(width)

    def forward(self, tokens: Tensor, update: Tensor) -> Tensor:
        return self.norm(tokens + self.dropout(update))


class FeedForward(nn.Module):
    def __init__(self, width: int, dropout: float) -> None:
        super().__init__()
        self.mlp = create_mlp(width, 2 * width, width)
        self.residual_norm = ResidualNorm(width, dropout)

    def forward(self, tokens: Tensor) -> Tensor:
        return self.residual_norm(tokens, self.mlp(tokens))


class TransformerBlock(nn.Module):
    def __init__(self, width: int, head_count: int, dropout: float) -> None:
        super().__init__()
        self.attention = Attention(width, head_count)
        self.residual_norm = ResidualNorm(width, dropout)
        self.feed_forward = FeedForward(width, dropout)

    def forward(
        self,
        tokens: Tensor,
        bias: Tensor | None = None,
        encode_positions: PositionEncoder | None = None,
    ) -> Tensor:
        update = self.attention(tokens, tokens, bias, encode_positions)
        return self.feed_forward(self.residual_norm(tokens, update))


def create_transformer(
    width: int, layer_count: int, head_count: int, dropout: float
) -> nn.Sequential:
    blocks = (TransformerBlock(width, head_count, dropout) for _ in range(layer_count))
    return nn.Sequential(*blocks)


def create_mlp(input_width: int, hidden_width: int, output_width: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(input_width, hidden_width), nn.GELU(), nn.Linear(hidden_width, output_width)
    )


def create_embedding_table(*shape: int) -> nn.Parameter:
    return nn.Parameter(0.02 * torch.randn(shape))


def compute_position_angles(positions: Tensor, frequency_count: int) -> Tensor:
    """Return (len(positions), frequency_count) angles at geometrically decreasing frequencies."""
    return positions[:, None] * 10_000 ** (-torch.arange(frequency_count) / frequency_count)


def compute_sinusoidal_encoding(length: int, width: int) -> Tensor:
    angles = compute_position_angles(torch.arange(length), width // 2)
    return torch.cat([angles.sin(), angles.cos()], -1)


def repeat_edges(series: Tensor, left_count: int, right_count: int = 0) -> Tensor:
    """Pad the last axis of (B, n, T) with its first and last values.

    This equals `functional.pad(mode="replicate")`, whose CUDA gradient is not deterministic.
    """
    left = [series[..., :1].expand(-1, -1, left_count)] if left_count else []
    right = [series[..., -1:].expand(-1, -1, right_count)] if right_count else []
    return torch.cat([*left, series, *right], -1) if left or right else series


def split_patches(series: Tensor, patch_length: int) -> Tensor:
    """Split (B, n, T) into (B, n, P, patch_length). A short first patch repeats sample 0."""
    padded = repeat_edges(series, -series.shape[-1] % patch_length)
    return padded.unflatten(-1, (-1, patch_length))


def decompose_series(series: Tensor, kernel_size: int = 25) -> tuple[Tensor, Tensor]:
    """Split (B, n, T) into its seasonal part and its moving-average trend."""
    padded = repeat_edges(series, kernel_size // 2, kernel_size // 2)
    trend = functional.avg_pool1d(padded, kernel_size, stride=1)
    return series - trend, trend


def split_heads(tokens: Tensor, head_count: int) -> Tensor:
    return tokens.unflatten(-1, (head_count, -1)).transpose(1, 2)


def merge_heads(heads: Tensor) -> Tensor:
    return heads.transpose(1, 2).flatten(2)


def compute_token_indices(channel_count: int, patch_count: int) -> tuple[Tensor, Tensor]:
    """Return the channel index and the patch index of each token of a channel-major sequence."""
    token_indices = torch.arange(channel_count * patch_count)
    return token_indices // patch_count, token_indices % patch_count
