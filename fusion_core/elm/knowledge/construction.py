"""Select the construction shots, and the cases within them."""

from collections.abc import Sequence
from itertools import chain, zip_longest

import numpy as np

from fusion_core.arrays import IntArray
from fusion_core.datasets.dataset import Dataset
from fusion_core.elm.config import ElmKnowledgeConfig
from fusion_core.elm.knowledge.case_index import CaseIndex, allocate_quotas
from fusion_core.elm.knowledge.scaling import (
    compute_window_rows,
    concatenate_summaries,
    summarize_shot_windows,
)
from fusion_core.elm.labels import count_classes, get_labels
from fusion_core.elm.nn.knowledge_encoder import Scaler, WindowSummary
from fusion_core.preprocessing.resampling import ResampledShot
from fusion_core.progress import track_progress
from fusion_core.shots.shot import UNLABELED
from fusion_core.storage.hashing import hash_text


def select_construction_shots(
    dataset: Dataset, training_shots: Sequence[int], config: ElmKnowledgeConfig
) -> list[int]:
    """Take a third from the latest arrivals, and the rest round-robin by class in seeded order."""
    class_count = len(dataset.data_schema.classes)
    latest = dataset.sort_by_arrival(training_shots)[::-1][: -(-config.construction_shots // 3)]
    shuffled = sorted(training_shots, key=lambda shot: hash_text(config.seed, shot))
    counts = np.array([count_classes(get_labels(dataset[shot]), class_count) for shot in shuffled])
    shots_by_class = [np.compress(column, shuffled).tolist() for column in counts.T]
    round_robin = chain.from_iterable(zip_longest(*sorted(shots_by_class, key=len)))
    ordered = (shot for shot in chain(latest, round_robin, shuffled) if shot is not None)
    return sorted(list(dict.fromkeys(ordered))[: config.construction_shots])


def select_cases(
    study_name: str,
    shots: Sequence[ResampledShot],
    scaler: Scaler,
    class_count: int,
    config: ElmKnowledgeConfig,
) -> tuple[CaseIndex, WindowSummary]:
    """Distribute the cases evenly over classes, then over shots, then over time."""
    counts = np.array([count_classes(get_labels(shot), class_count) for shot in shots])
    capacities = -(-counts // max(1, config.window // 10))
    class_quotas = allocate_quotas(capacities.sum(0), config.cases)
    quotas = np.transpose([*map(allocate_quotas, capacities.T, class_quotas, strict=True)])
    cases = []
    summaries = []
    for shot, shot_quotas in track_progress(
        list(zip(shots, quotas, strict=True)), f"{study_name}: selecting cases"
    ):
        labels = get_labels(shot)
        end_indices = _select_window_ends(labels, shot_quotas, config.window)
        summary = summarize_shot_windows(shot, end_indices, scaler, config.window)
        rows = compute_window_rows(end_indices, config.window)
        window_labels = np.where(rows >= 0, labels[rows.clip(min=0)], UNLABELED)
        class_counts = (window_labels[..., None] == np.arange(class_count)).sum(1, dtype=np.float32)
        fractions = class_counts / class_counts.sum(1, keepdims=True).clip(min=1)
        times = np.round((shot.first_step + end_indices) * config.dt_s, 12)
        cases.append((summary.keys, fractions, np.full(len(times), shot.number), times))
        summaries.append(summary)
    case_index = CaseIndex(*map(np.concatenate, zip(*cases, strict=True)))
    return case_index, concatenate_summaries(summaries)


def count_transitions(labels: IntArray, class_count: int) -> IntArray:
    """Return the (class_count, class_count) counts of changes between labeled samples."""
    sources = labels[:-1].astype(int)
    targets = labels[1:]
    is_transition = (sources != targets) & (sources >= 0) & (targets >= 0)
    cells = (sources * class_count + targets)[is_transition]
    return np.bincount(cells, minlength=class_count**2).reshape(class_count, class_count)


def _select_window_ends(labels: IntArray, quotas: IntArray, window_length: int) -> IntArray:
    """Space `quotas[k]` window centers evenly over the samples of class `k`."""
    centers = []
    for class_index, quota in enumerate(quotas):
        indices = np.flatnonzero(labels == class_index)
        centers.append(indices[((np.arange(quota) + 0.5) * len(indices) // quota).astype(int)])
    return np.unique(np.minimum(np.concatenate(centers) + window_length // 2, len(labels) - 1))
