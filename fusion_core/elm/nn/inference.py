"""Windows of one shot as network inputs, and the network's outputs for them, on any device."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from fusion_core.elm.nn.allocator import retain_freed_memory
from fusion_core.elm.nn.devices import INFERENCE_BATCH_SIZES, select_device_type, use_full_precision
from fusion_core.elm.nn.knowledge_encoder import (
    KnowledgeEncoder,
    KnowledgeFeatures,
    ScaledRows,
    WindowSummary,
    summarize_windows,
)
from fusion_core.elm.nn.network import Network, NetworkOutput
from fusion_core.elm.nn.window_dataset import Batch, WindowDataset, gather_windows

# (keys as a NumPy array, neighbor_count, excluded_shot) -> case indices as a NumPy array
type IndexSearch = Callable[[Any, int, int], Any]

_EXCLUDED_SCORE = -1e30
# Bounds the temporaries of a long shot: neighbors are searched for this many windows at a time.
_SEARCH_CHUNK_SIZE = 16_384


@dataclass(frozen=True)
class WindowEncoder:
    """`knowledge` holds tensors. `neighbor_count=0` omits the knowledge features."""

    knowledge: KnowledgeEncoder
    window_length: int
    neighbor_count: int
    search_index: IndexSearch | None = None

    @property
    def device(self) -> torch.device:
        return self.knowledge.case_keys.device

    def move_to(self, device: torch.device) -> Self:
        """On CUDA the keys stay on the device, so the search is exhaustive instead of indexed."""
        knowledge = self.knowledge.convert_arrays(lambda tensor: tensor.to(device))
        search_index = self.search_index if device.type == "cpu" else None
        return replace(self, knowledge=knowledge, search_index=search_index)

    def create_windows(self, values: Tensor, end_indices: Tensor, shot: int) -> WindowDataset:
        """Return the windows of `values` (rows of C + E + label) that end at `end_indices`.

        Before the shot's start, a window repeats the first row without its label.
        """
        values = values.to(self.device)
        starts = end_indices.to(self.device)
        padding = values[:1].expand(self.window_length - 1, -1)
        scaled = self.knowledge.scaler.scale_rows(torch, torch.cat([padding, values])[:, :-1])
        labels = functional.pad(values[:, -1].to(torch.int8), (len(padding), 0), value=-1)
        features = None
        if self.neighbor_count:
            chunks = starts.split(_SEARCH_CHUNK_SIZE)
            parts = [self._compute_features(scaled, chunk, shot)[1:] for chunk in chunks]
            features = KnowledgeFeatures(scaled.evidence, *map(torch.cat, zip(*parts, strict=True)))
        return WindowDataset(self.window_length, scaled.signals, labels, starts, features)

    def search_exhaustively(self, keys: Tensor, shots: Tensor) -> Tensor:
        """Return the indices of each key's nearest cases outside its shot, padded with -1."""
        case_keys = self.knowledge.case_keys
        scores = 2 * keys @ case_keys.T - case_keys.square().sum(1)
        scores = torch.where(self.knowledge.case_shots == shots[:, None], _EXCLUDED_SCORE, scores)
        best_scores, indices = scores.topk(min(self.neighbor_count, len(case_keys)))
        indices = torch.where(best_scores > _EXCLUDED_SCORE / 10, indices, -1)
        return functional.pad(indices, (0, self.neighbor_count - indices.shape[1]), value=-1)

    def _compute_features(self, rows: ScaledRows, starts: Tensor, shot: int) -> KnowledgeFeatures:
        batch_size = INFERENCE_BATCH_SIZES[self.device.type]
        summaries = []
        for batch_starts in starts.split(batch_size):
            windows = (gather_windows(part, batch_starts, self.window_length) for part in rows)
            summaries.append(summarize_windows(torch, ScaledRows(*windows)))
        summary = WindowSummary(*map(torch.cat, zip(*summaries, strict=True)))

        def find_neighbors(keys: Tensor) -> Tensor:
            if self.search_index is not None:
                return torch.from_numpy(self.search_index(keys.numpy(), self.neighbor_count, shot))
            shots = starts.new_full((1,), shot)
            return torch.cat([self.search_exhaustively(k, shots) for k in keys.split(batch_size)])

        return self.knowledge.compute_features(torch, None, summary, find_neighbors)


class WindowPredictor:
    """Runs a network over shots. It moves to the GPU once the work so far outweighs the move."""

    def __init__(self, network: Network, encoder: WindowEncoder, accelerator: str = "auto") -> None:
        retain_freed_memory()
        self.network = network
        self.encoder = encoder
        self.accelerator = accelerator
        self._multiply_add_count = 0

    def run_windows(
        self, values: Tensor, end_indices: Tensor, shot: int
    ) -> Iterator[tuple[Batch, NetworkOutput]]:
        """Yield batches of the windows of `WindowEncoder.create_windows`, and their outputs."""
        self._multiply_add_count += self.network.estimate_multiply_adds(len(end_indices))
        device_type = select_device_type(self.accelerator, self._multiply_add_count)
        if device_type != self.encoder.device.type:
            self.network = deepcopy(self.network).to(device_type)
            self.encoder = self.encoder.move_to(torch.device(device_type))
        windows = self.encoder.create_windows(values, end_indices, shot)
        for batch in windows.iterate_batches(INFERENCE_BATCH_SIZES[device_type]):
            with torch.no_grad(), use_full_precision():
                output = self.network(batch.signals, batch.features)
            yield batch, output

    def stitch_probabilities(
        self, values: Tensor, end_indices: Tensor, shot: int, position_weights: Tensor
    ) -> Tensor:
        """Return (2, row_count, K) on the CPU: the weighted mean over the overlapping windows.

        Index 0 is after knowledge fusion and index 1 before it.
        """
        first_position = int(position_weights.nonzero()[0])
        positions = torch.arange(first_position, len(position_weights))
        margin = len(position_weights) - 1
        sums = torch.zeros(2, self.network.config.class_count, len(values) + margin)
        offset = 0
        for _, output in self.run_windows(values, end_indices, shot):
            parts = (output.logits, output.base_logits)
            logits = torch.stack([part[:, first_position:].permute(2, 0, 1) for part in parts])
            # Summed on the CPU, where `index_add_` is deterministic.
            weighted = logits.softmax(1).cpu() * position_weights[first_position:]
            rows = end_indices[offset : offset + logits.shape[2], None] + positions
            sums.flatten(0, 1).index_add_(1, rows.flatten(), weighted.flatten(2).flatten(0, 1))
            offset += len(rows)
        return (sums / sums.sum(1, keepdim=True))[..., margin:].mT


class EndToEndModule(nn.Module):
    """Maps unscaled windows (B, T, C + E) and their shot numbers (B,) to probabilities."""

    def __init__(self, network: Network, encoder: WindowEncoder) -> None:
        super().__init__()
        self.network = network
        self.encoder = encoder

    def forward(self, windows: Tensor, shot: Tensor) -> Tensor:
        knowledge = self.encoder.knowledge
        scaled = knowledge.scaler.scale_rows(torch, windows)
        features = None
        if self.encoder.neighbor_count:
            features = knowledge.compute_features(
                torch,
                scaled.evidence,
                summarize_windows(torch, scaled),
                lambda keys: self.encoder.search_exhaustively(keys, shot),
            )
        return self.network(scaled.signals, features).logits.softmax(-1)
