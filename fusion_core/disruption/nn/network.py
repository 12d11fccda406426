"""A causal temporal convolution over encoded feature rows."""

from torch import Tensor, nn


class SequenceNetwork(nn.Module):
    """Encodes each row, then convolves the encodings at a few exponentially spaced lags."""

    def __init__(self, feature_count: int, tap_count: int, hidden_size: int) -> None:
        super().__init__()
        self.encoder = nn.Linear(feature_count, hidden_size)
        self.convolution = nn.Linear(tap_count * hidden_size, hidden_size)
        self.output = nn.Linear(hidden_size, 1)

    def forward(self, sequences: Tensor) -> Tensor:
        """Map (batch, taps, features) to logits (batch,)."""
        encodings = self.encoder(sequences).relu()
        return self.output(self.convolution(encodings.flatten(1)).relu()).squeeze(1)
