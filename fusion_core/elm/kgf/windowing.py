"""The windows that a network is trained on, and those that select its epoch."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import torch

from fusion_core.arrays import IntArray
from fusion_core.datasets.dataset import Dataset
from fusion_core.elm.knowledge.knowledge_base import UNKNOWN_SHOT
from fusion_core.elm.labels import get_labels
from fusion_core.elm.nn.inference import WindowEncoder
from fusion_core.elm.nn.knowledge_encoder import KnowledgeFeatures
from fusion_core.elm.nn.window_dataset import WindowDataset
from fusion_core.preprocessing.resampling import ResampledShot
from fusion_core.progress import track_progress


def convert_shot(
    shot: ResampledShot, end_indices: IntArray
) -> tuple[torch.Tensor, torch.Tensor, int]:
    """Return the arguments of `WindowEncoder.create_windows`."""
    number = UNKNOWN_SHOT if shot.number is None else shot.number
    return torch.tensor(shot.values), torch.tensor(end_indices), number


def sample_windows(
    study_name: str,
    dataset: Dataset,
    encoder: WindowEncoder,
    class_counts_by_shot: Mapping[int, IntArray],
    window_count: int,
    rng: np.random.Generator,
) -> Iterator[WindowDataset]:
    """Sample labeled rows, each class in proportion to the square root of its count.

    Each sampled row lies at a random position of its window.
    """
    counts = np.array(list(class_counts_by_shot.values()))
    weights = counts / np.sqrt(np.maximum(counts.sum(0), 1))
    quotas = rng.multinomial(window_count, weights.ravel() / weights.sum()).reshape(counts.shape)
    shot_quotas = list(zip(class_counts_by_shot, quotas, strict=True))
    for number, class_quotas in track_progress(shot_quotas, f"{study_name}: sampling windows"):
        if not class_quotas.any():
            continue
        shot = dataset[number]
        labels = get_labels(shot)
        rows = [
            rng.choice(np.flatnonzero(labels == class_index), quota)
            for class_index, quota in enumerate(class_quotas)
            if quota
        ]
        offsets = rng.integers(encoder.window_length, size=class_quotas.sum())
        end_indices = np.sort(np.minimum(np.concatenate(rows) + offsets, len(labels) - 1))
        yield encoder.create_windows(*convert_shot(shot, end_indices)).drop_unused_rows()


def tile_windows(
    dataset: Dataset, encoder: WindowEncoder, shot_numbers: Sequence[int]
) -> Iterator[WindowDataset]:
    """Cover each row with exactly one window."""
    for number in shot_numbers:
        shot = dataset[number]
        end_indices = compute_end_indices(len(shot.values), encoder.window_length)
        yield encoder.create_windows(*convert_shot(shot, end_indices))


def compute_end_indices(row_count: int, stride: int) -> IntArray:
    """Return every `stride`-th row index, aligned so that the last row is included."""
    return np.arange((row_count - 1) % stride, row_count, stride)


def concatenate_windows(
    parts: Iterable[WindowDataset], scratch_directory: Path | None
) -> WindowDataset:
    """Concatenate shots' windows, with their rows memory-mapped from anonymous files."""
    labels = []
    starts = []
    window_features = []
    row_count = 0
    with (
        TemporaryFile(dir=scratch_directory) as signal_file,
        TemporaryFile(dir=scratch_directory) as evidence_file,
    ):
        for part in parts:
            signal_file.write(part.signals.numpy().data)
            if part.features is not None:
                evidence_file.write(part.features.evidence.numpy().data)
                window_features.append(part.features[1:])
            labels.append(part.labels)
            starts.append(part.starts + row_count)
            row_count += len(part.labels)
        features = None
        if window_features:
            columns = map(torch.cat, zip(*window_features, strict=True))
            features = KnowledgeFeatures(_map_rows(evidence_file, row_count), *columns)
        signals = _map_rows(signal_file, row_count)
    return WindowDataset(
        part.window_length, signals, torch.cat(labels), torch.cat(starts), features
    )


def _map_rows(file: IO[bytes], row_count: int) -> torch.Tensor:
    file.flush()
    return torch.from_numpy(np.memmap(file, np.float32, "r+")).view(row_count, -1)
