"""Rules that assign new shots to splits and folds. None of them moves an assigned shot."""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from itertools import accumulate

from fusion_core.storage.hashing import hash_text

TRAIN = "train"
VALIDATION = "validation"
TEST = "test"
SPLIT_NAMES = (TRAIN, VALIDATION, TEST)
FOLD_COUNT = 5


def assign_stratified_splits(
    splits: Mapping[int, str],
    strata: Mapping[int, str],
    fractions: Mapping[str, float],
    seed: int,
    non_test_shots: Collection[int] = (),
) -> dict[int, str]:
    """Return `splits` extended to all of `strata`, each stratum divided by `fractions`."""
    stratum_counts: dict[str, Counter[str]] = defaultdict(Counter)
    for shot in splits.keys() & strata.keys():
        stratum_counts[strata[shot]][splits[shot]] += 1
    total_counts = sum(stratum_counts.values(), Counter[str]())
    extended = dict(splits)
    new_shots = strata.keys() - splits.keys()
    for shot in sorted(new_shots, key=lambda shot: hash_text(seed, shot)):
        counts = stratum_counts[strata[shot]]
        size = (sum(counts[name] for name in fractions) + 1) / sum(fractions.values())
        # Training gets each stratum first; then no split stays empty; then the fractions decide.
        priorities = {
            name: (
                name == TRAIN and not counts[name],
                not total_counts[name],
                not counts[name],
                fraction * size - counts[name],
            )
            for name, fraction in fractions.items()
            if name != TEST or shot not in non_test_shots
        }
        extended[shot] = max(priorities, key=priorities.__getitem__)
        counts[extended[shot]] += 1
        total_counts[extended[shot]] += 1
    return extended


def assign_folds(
    folds: Mapping[int, int], strata: Mapping[int, str], seed: int = 0
) -> dict[int, int]:
    """Return `folds` extended to all of `strata`: a shot joins its stratum's smallest fold."""
    present_shots = folds.keys() & strata.keys()
    stratum_counts = Counter((strata[shot], folds[shot]) for shot in present_shots)
    total_counts = Counter(folds[shot] for shot in present_shots)
    extended = dict(folds)
    new_shots = strata.keys() - folds.keys()
    for shot in sorted(new_shots, key=lambda n: (strata[n], hash_text("fold", seed, n))):
        sizes = [(stratum_counts[strata[shot], k], total_counts[k]) for k in range(FOLD_COUNT)]
        extended[shot] = sizes.index(min(sizes))
        stratum_counts[strata[shot], extended[shot]] += 1
        total_counts[extended[shot]] += 1
    return dict(sorted(extended.items()))


def assign_chronological_splits(
    splits: Mapping[int, str],
    period_ends: tuple[int, ...],
    new_shots: Collection[int],
    fractions: Mapping[str, float],
) -> tuple[dict[int, str], tuple[int, ...]]:
    """Return `splits` extended to `new_shots`, and the last shot of each complete period.

    Shots form consecutive periods, each of which is divided by `fractions` in their order.
    A shot that arrives after a later one takes the split of the shot before it.
    """
    assigned_shots = sorted(splits)
    extended = dict(splits)
    queue = []
    for shot in sorted(new_shots):
        position = bisect(assigned_shots, shot)
        if position == len(assigned_shots):
            queue.append(shot)
        else:
            extended[shot] = splits[assigned_shots[position - 1]] if position else TRAIN
    while queue:
        closed = [s for shot, s in extended.items() if period_ends and shot <= period_ends[-1]]
        opened = [extended[shot] for shot in sorted(extended)[len(closed) :]]
        size = max(_compute_period_size(closed, fractions), len(opened) + 1)
        # A large batch extends the period, unless the period is past its training shots.
        if set(opened) <= {TRAIN}:
            size = max(size, len(opened) + len(queue))
        sequence = _divide_period(size, fractions)[len(opened) :]
        extended |= zip(queue, sequence, strict=False)
        if len(queue) >= len(sequence):
            period_ends = (*period_ends, queue[len(sequence) - 1])
        queue = queue[len(sequence) :]
    return extended, period_ends


def _compute_period_size(closed_splits: Collection[str], fractions: Mapping[str, float]) -> int:
    """Periods grow with the study: by half of it up to 100 shots, and later by a quarter."""
    if not closed_splits:
        return 0
    training_count = sum(name == TRAIN for name in closed_splits)
    shot_count = training_count * sum(fractions.values()) / fractions[TRAIN]
    return round(max(10, min(shot_count / 2, 100), shot_count / 4))


def _divide_period(size: int, fractions: Mapping[str, float]) -> list[str]:
    """Return the split of each of a period's `size` shots."""
    total = sum(fractions.values())
    starts = [min(round(end / total * size), size - 1) for end in accumulate(fractions.values())]
    names = list(fractions)
    return [names[bisect(starts[:-1], rank)] for rank in range(size)]
