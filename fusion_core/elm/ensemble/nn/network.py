"""The network pathway: a convolutional LSTM for each time direction, and a merger of the two."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


class Encoder(nn.Module):
    """A projection, a gated causal convolution of width 2, and an LSTM."""

    def __init__(self, feature_count: int, width: int, class_count: int) -> None:
        super().__init__()
        self.projection = nn.Linear(feature_count, width)
        self.convolution = nn.Linear(2 * width, 2 * width)
        self.lstm = nn.LSTM(width, width)
        self.head = nn.Linear(2 * width, class_count)
        # The forget gates start mostly open.
        with torch.no_grad():
            self.lstm.get_parameter("bias_ih_l0")[width : 2 * width] += 1

    def forward(self, features: Tensor) -> Tensor:
        """Map (T, B, F) to (T, B, 2W)."""
        hidden = functional.silu(self.projection(features))
        previous = functional.pad(hidden[:-1], (0, 0, 0, 0, 1, 0))
        hidden = hidden + functional.glu(self.convolution(torch.cat([hidden, previous], -1)))
        return torch.cat([hidden, self.lstm(hidden)[0]], -1)

    def export_weights(self) -> list[np.ndarray]:
        return [
            _export_linear(self.projection),
            _export_linear(self.convolution),
            _export_lstm(self.lstm, "l0"),
            _export_linear(self.head),
        ]


class StateNetwork(nn.Module):
    def __init__(self, feature_count: int, width: int, class_count: int) -> None:
        super().__init__()
        self.past_encoder = Encoder(feature_count, width, class_count)
        self.future_encoder = Encoder(feature_count, width, class_count)
        self.projection = nn.Linear(4 * width, width)
        self.lstm = nn.LSTM(width, width // 2, bidirectional=True)
        self.head = nn.Linear(width, class_count)

    def forward(self, features: Tensor) -> Tensor:
        """Map (2, T, B, F) to (3, K, T, B) logits: causal, offline, and from the future alone."""
        past = self.past_encoder(features[0])
        future = self.future_encoder(features[1].flip(0)).flip(0)
        merged = functional.silu(self.projection(torch.cat([past, future], -1)))
        merged = merged + self.lstm(merged)[0]
        logits = self.past_encoder.head(past), self.head(merged), self.future_encoder.head(future)
        return torch.stack([values.permute(2, 0, 1) for values in logits])

    def export_weights(self) -> list[list[np.ndarray]]:
        """Return the arrays of the past encoder, the future encoder and the merger."""
        merger = [
            _export_linear(self.projection),
            _export_lstm(self.lstm, "l0"),
            _export_lstm(self.lstm, "l0_reverse"),
            _export_linear(self.head),
        ]
        return [self.past_encoder.export_weights(), self.future_encoder.export_weights(), merger]


def _export_linear(layer: nn.Linear) -> np.ndarray:
    return torch.vstack([layer.weight.T, layer.bias]).numpy(force=True)


def _export_lstm(layer: nn.LSTM, suffix: str) -> np.ndarray:
    input_weight, hidden_weight, input_bias, hidden_bias = (
        layer.get_parameter(f"{name}_{suffix}")
        for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    )
    rows = [input_weight.T, hidden_weight.T, input_bias + hidden_bias]
    return torch.vstack(rows).numpy(force=True)
