"""Windows as start indices into long arrays, from which batches are gathered on any device."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from fusion_core.elm.nn.knowledge_encoder import KnowledgeFeatures


class Batch(NamedTuple):
    signals: Tensor  # (B, T, C)
    labels: Tensor  # (B, T), -1 if unlabeled
    features: KnowledgeFeatures | None


@dataclass(frozen=True)
class WindowDataset:
    """Window `i` is the `window_length` rows from `starts[i]` on.

    `signals`, `labels` and `features.evidence` have one row per sample. The other features have one
    row per window.
    """

    window_length: int
    signals: Tensor
    labels: Tensor
    starts: Tensor
    features: KnowledgeFeatures | None

    def __len__(self) -> int:
        return len(self.starts)

    def move_to(self, device: torch.device) -> Self:
        features = self.features and KnowledgeFeatures(*(f.to(device) for f in self.features))
        return replace(
            self,
            signals=self.signals.to(device),
            labels=self.labels.to(device),
            starts=self.starts.to(device),
            features=features,
        )

    def shuffle_windows(self, seed: int) -> Self:
        order = torch.randperm(len(self), generator=torch.Generator().manual_seed(seed))
        features = self.features and KnowledgeFeatures(
            self.features.evidence, *(feature[order] for feature in self.features[1:])
        )
        return replace(self, starts=self.starts[order], features=features)

    def drop_unused_rows(self) -> Self:
        """Store the windows end to end if that takes fewer rows."""
        if len(self) * self.window_length >= len(self.labels):
            return self
        signals, labels, features = self.gather_batch(torch.arange(len(self)))
        return replace(
            self,
            signals=signals.flatten(0, 1),
            labels=labels.flatten().to(self.labels),
            starts=torch.arange(len(self)) * self.window_length,
            features=features and features._replace(evidence=features.evidence.flatten(0, 1)),
        )

    def gather_batch(self, window_indices: Tensor) -> Batch:
        starts = self.starts.index_select(0, window_indices)
        signals = gather_windows(self.signals, starts, self.window_length)
        labels = gather_windows(self.labels[:, None], starts, self.window_length)
        features = self.features and KnowledgeFeatures(
            gather_windows(self.features.evidence, starts, self.window_length),
            *(feature.index_select(0, window_indices) for feature in self.features[1:]),
        )
        return Batch(signals, labels[..., 0].long(), features)

    def iterate_batches(
        self, batch_size: int, rank: int = 0, world_size: int = 1
    ) -> Iterator[Batch]:
        """Yield every `world_size`-th window once, from window `rank` on, without padding."""
        window_indices = torch.arange(len(self), device=self.starts.device)[rank::world_size]
        for batch_indices in window_indices.split(batch_size):
            if len(batch_indices):
                yield self.gather_batch(batch_indices)


def gather_windows(rows: Tensor, starts: Tensor, window_length: int) -> Tensor:
    """Return (len(starts), window_length, column_count) from contiguous `rows`."""
    column_count = rows.shape[1]
    all_windows = rows.view(-1).unfold(0, window_length * column_count, column_count)
    return all_windows.index_select(0, starts).view(len(starts), window_length, column_count)
