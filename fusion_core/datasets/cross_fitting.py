"""The training protocol: which shots fit each fold's model, and which the served model."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fusion_core.datasets.dataset import Dataset
from fusion_core.datasets.split_rules import FOLD_COUNT, TRAIN, VALIDATION, assign_folds
from fusion_core.parallel import ParallelMap, map_sequential

_CHRONOLOGICAL_BLOCK_COUNT = 4


@dataclass(frozen=True)
class Fold:
    """A model fitted on `training_shots` gives out-of-fold predictions for `held_out_shots`."""

    index: int
    training_shots: tuple[int, ...]
    held_out_shots: tuple[int, ...]


@dataclass(frozen=True)
class TrainingPlan:
    """`training_shots` are the shots that the served model may be fitted on.

    `folds[i].index` is `i`. No shot is held out twice, and adopted shots never are.
    """

    training_shots: tuple[int, ...]
    folds: tuple[Fold, ...]

    @property
    def fold_indices(self) -> dict[int, int]:
        """The index of the fold that holds each shot out."""
        indices = {shot: fold.index for fold in self.folds for shot in fold.held_out_shots}
        return dict(sorted(indices.items()))

    @property
    def held_out_shots(self) -> tuple[int, ...]:
        return tuple(self.fold_indices)


def create_training_plan(dataset: Dataset, min_validation_shot_count: int = 100) -> TrainingPlan:
    """Divide the development shots into folds.

    From `min_validation_shot_count` validation shots on, they are the only fold.
    """
    assignment = dataset.split_assignment
    training_shots = dataset.list_shots(TRAIN)
    validation_shots = dataset.list_shots(VALIDATION)
    pool = training_shots
    if not assignment.has_explicit_validation:
        pool = sorted([*training_shots, *validation_shots])
    if _count_minority_shots(dataset, validation_shots) >= min_validation_shot_count / 5 and (
        len(validation_shots) >= min_validation_shot_count
    ):
        groups = [validation_shots]
    elif assignment.is_chronological or assignment.has_explicit_validation:
        groups = [*_group_shots(dataset, training_shots), validation_shots]
    else:
        groups = _group_shots(dataset, pool)
    folds: list[Fold] = []
    for group in groups:
        fold_shots = _select_fold_training_shots(dataset, pool, group)
        min_shot_count = 2 if assignment.is_chronological else 1
        if (
            group is validation_shots
            or _count_minority_shots(dataset, fold_shots) >= min_shot_count
        ):
            folds.append(Fold(len(folds), tuple(fold_shots), tuple(group)))
    fallback = Fold(0, tuple(training_shots), tuple(validation_shots))
    return TrainingPlan(tuple(pool), tuple(folds or [fallback]))


def cross_fit[ResultT](
    fit_fold: Callable[[Fold], ResultT],
    folds: Sequence[Fold],
    parallel_map: ParallelMap = map_sequential,
    label: str = "cross-fitting",
) -> list[ResultT]:
    """Return `fit_fold` of each fold, in order, with progress."""
    return parallel_map(fit_fold, folds, label)


def select_early_stopping_shots(
    dataset: Dataset, shots: Sequence[int]
) -> tuple[list[int], list[int]]:
    """Divide `shots` into those to fit on and, given enough, a fifth to choose an epoch on."""
    labeled_shots = dataset.exclude_adopted(shots)
    if len(labeled_shots) < FOLD_COUNT:
        return list(shots), []
    # The last fold gets the fewest shots of each stratum, so that rare classes stay in training.
    folds = assign_folds({}, {shot: _get_stratum(dataset, shot) for shot in labeled_shots})
    stopping_shots = [shot for shot, fold in folds.items() if fold == FOLD_COUNT - 1]
    return sorted(set(shots) - set(stopping_shots)), stopping_shots


def _group_shots(dataset: Dataset, shots: Sequence[int]) -> list[list[int]]:
    """Return the stored folds or, for a chronological split, consecutive blocks."""
    labeled_shots = dataset.exclude_adopted(shots)
    if dataset.split_assignment.is_chronological:
        count = _CHRONOLOGICAL_BLOCK_COUNT
        size = len(labeled_shots)
        groups = [labeled_shots[k * size // count : (k + 1) * size // count] for k in range(count)]
    else:
        strata = {shot: _get_stratum(dataset, shot) for shot in labeled_shots}
        folds = assign_folds(dataset.split_assignment.fold_by_shot, strata)
        groups = [[shot for shot in labeled_shots if folds[shot] == k] for k in range(FOLD_COUNT)]
    return [group for group in groups if group]


def _select_fold_training_shots(
    dataset: Dataset, pool: Sequence[int], held_out_shots: Sequence[int]
) -> list[int]:
    assignment = dataset.split_assignment
    is_listed = assignment.has_explicit_validation and held_out_shots[0] not in pool
    if assignment.is_chronological and not is_listed:
        return [shot for shot in pool if shot < held_out_shots[0]]
    return sorted(set(pool) - set(held_out_shots))


def _get_stratum(dataset: Dataset, shot: int) -> str:
    return str(dataset.index.shards[shot].classes)


def _count_minority_shots(dataset: Dataset, shots: Sequence[int]) -> int:
    """Return the number of shots that contain the second most frequent class."""
    counts = Counter(label for shot in shots for label in dataset.index.shards[shot].classes)
    return sorted([0, 0, *counts.values()])[-2]
