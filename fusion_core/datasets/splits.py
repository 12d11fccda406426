"""The stored assignment of shots to splits and folds, which only ever grows."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from pydantic import Field

from fusion_core.config.study import SplitConfig, SplitRule
from fusion_core.datasets.split_rules import (
    SPLIT_NAMES,
    TEST,
    TRAIN,
    VALIDATION,
    assign_chronological_splits,
    assign_folds,
    assign_stratified_splits,
)
from fusion_core.errors import DataError
from fusion_core.storage.atomic import complete_pending_writes, write_texts_atomically
from fusion_core.storage.documents import Document

__all__ = [
    "SPLIT_NAMES",
    "TEST",
    "TRAIN",
    "VALIDATION",
    "SplitAssignment",
    "StoredSplitConfig",
    "extend_split_assignment",
    "find_reassigned_shots",
    "update_split_assignment",
]

_DEFAULT_RULE = SplitRule()


class StoredSplitConfig(Document):
    """The JSON file beside a split file: the rule that made it, its folds and its periods."""

    format: int = 2
    splitting: SplitConfig
    fold_by_shot: dict[int, int] = Field({}, alias="folds")
    period_ends: tuple[int, ...] | None = None


@dataclass(frozen=True)
class SplitAssignment:
    """`period_ends` has the last shot of each complete period of a chronological split."""

    split_by_shot: dict[int, str]
    fold_by_shot: dict[int, int] = field(default_factory=dict)
    period_ends: tuple[int, ...] = ()
    config: SplitConfig | None = None

    @property
    def rule(self) -> SplitRule:
        return self.config.split if self.config else _DEFAULT_RULE

    @property
    def is_chronological(self) -> bool:
        return self.rule.method == "chronological"

    @property
    def has_explicit_validation(self) -> bool:
        return bool(self.rule.validation_shots)

    @property
    def has_explicit_test(self) -> bool:
        return bool(self.rule.test_shots or (self.config and self.config.test_on))

    def list_shots(self, *split_names: str) -> list[int]:
        return sorted(shot for shot, name in self.split_by_shot.items() if name in split_names)

    @cached_property
    def inactive_shots(self) -> frozenset[int]:
        """The shots that a chronological split neither trains on nor scores at present.

        Only the latest complete period's test shots are scored, by a model of earlier shots.
        """
        if not self.period_ends or self.has_explicit_test:
            return frozenset()
        all_test_shots = self.list_shots(TEST)
        start = max(self.period_ends[:-1], default=-float("inf"))
        test_shots = [shot for shot in all_test_shots if start < shot <= self.period_ends[-1]]
        if not test_shots:
            return frozenset()
        later_shots = {shot for shot in self.split_by_shot if shot > test_shots[0]}
        return frozenset(
            later_shots.union(all_test_shots) - {*test_shots, *self.rule.validation_shots}
        )

    def save(self, path: Path) -> None:
        rows = "".join(f"{shot},{name}\n" for shot, name in sorted(self.split_by_shot.items()))
        texts = {path: f"shot,split\n{rows}"}
        if self.config:
            texts[path.with_suffix(".json")] = StoredSplitConfig(
                splitting=self.config, fold_by_shot=self.fold_by_shot, period_ends=self.period_ends
            ).format_json()
        write_texts_atomically(texts)

    @staticmethod
    def complete_interrupted_save(path: Path) -> None:
        complete_pending_writes([path, path.with_suffix(".json")])

    @classmethod
    def load(cls, path: Path) -> Self:
        assignment = cls.parse_csv(
            path.read_text(encoding="utf-8-sig", errors="replace"), str(path)
        )
        if not path.with_suffix(".json").exists():
            return assignment
        stored = StoredSplitConfig.load(path.with_suffix(".json"))
        period_ends = stored.period_ends
        if period_ends is None and stored.splitting.split.method == "chronological":
            # Format 1 has a single period.
            period_ends = tuple(assignment.list_shots(VALIDATION, TEST)[-1:])
        return cls(
            assignment.split_by_shot, stored.fold_by_shot, period_ends or (), stored.splitting
        )

    @classmethod
    def parse_csv(cls, text: str, source_name: str) -> Self:
        advice = "Move it away, and the split file of the last recorded run is restored."
        lines = text.split()
        if lines[:1] != ["shot,split"]:
            raise DataError(f"{source_name} does not start with the header shot,split. {advice}")
        split_by_shot: dict[int, str] = {}
        for line in lines[1:]:
            shot, _, name = line.partition(",")
            if not shot.removeprefix("-").isdecimal() or name not in SPLIT_NAMES:
                raise DataError(f"{source_name} has an invalid line, {line[:40]!r}. {advice}")
            if split_by_shot.setdefault(int(shot), name) != name:
                raise DataError(f"{source_name} assigns shot {shot} to two splits. {advice}")
        return cls(split_by_shot)


def update_split_assignment(
    path: Path,
    config: SplitConfig,
    strata: Mapping[int, str],
    test_device_shots: Collection[int] = (),
    adopted_shots: Collection[int] = (),
    *,
    non_test_shots: Collection[int] = (),
    equivalent_shots: Mapping[int, Collection[int]] = {},
) -> SplitAssignment:
    """Assign each newly labeled shot to a split and a fold, and store the result at `path`.

    `adopted_shots` have a model's labels, which would flatter a model, so they only train.
    A new shot takes the split and fold of any of its `equivalent_shots`, which are copies of it.
    """
    assignment = _load_current_edition(path, config)
    if config.test_on and not test_device_shots:
        raise DataError(f"test_on device {config.test_on} has no usable labeled shot.")
    rule = config.split
    if test_device_shots:
        rule = rule.model_copy(update={"test_shots": tuple(test_device_shots)})
    assignment = _inherit_from_copies(assignment, equivalent_shots)
    assignment = extend_split_assignment(assignment, rule, strata, non_test_shots, adopted_shots)
    for name in SPLIT_NAMES if rule.test or rule.test_shots else (TRAIN, VALIDATION):
        if not strata.keys() & assignment.list_shots(name):
            raise DataError(
                f"none of the {len(strata)} labeled shots is in the {name} split. "
                "Add labeled shots, or check the study's split."
            )
    assignment = replace(assignment, config=config)
    assignment.save(path)
    return assignment


def extend_split_assignment(
    assignment: SplitAssignment,
    rule: SplitRule,
    strata: Mapping[int, str],
    non_test_shots: Collection[int] = (),
    adopted_shots: Collection[int] = (),
) -> SplitAssignment:
    """Return `assignment` extended to every shot in `strata` and `adopted_shots`."""
    fractions = {TRAIN: 1 - rule.validation - rule.test, VALIDATION: rule.validation}
    if rule.test and not rule.test_shots:
        fractions[TEST] = rule.test
    if rule.validation_shots:
        del fractions[VALIDATION]
    listed_splits = dict.fromkeys(rule.validation_shots, VALIDATION)
    listed_splits |= dict.fromkeys(rule.test_shots, TEST)
    splits = {shot: name for shot, name in listed_splits.items() if shot in strata}
    splits |= assignment.split_by_shot
    period_ends = assignment.period_ends
    folds = assignment.fold_by_shot
    if rule.method == "chronological":
        new_shots = strata.keys() - splits.keys()
        ordered_shots = splits.keys() - listed_splits.keys() - set(adopted_shots)
        extended, period_ends = assign_chronological_splits(
            {shot: splits[shot] for shot in ordered_shots}, period_ends, new_shots, fractions
        )
        splits |= extended
        splits |= {shot: TRAIN for shot in new_shots & {*non_test_shots} if splits[shot] == TEST}
    else:
        splits = assign_stratified_splits(splits, strata, fractions, rule.seed, non_test_shots)
        development_strata = {shot: strata[shot] for shot in strata if splits[shot] != TEST}
        folds = assign_folds(folds, development_strata, rule.seed)
    splits = dict.fromkeys(set(adopted_shots) - listed_splits.keys(), TRAIN) | splits
    return SplitAssignment(dict(sorted(splits.items())), folds, period_ends, assignment.config)


def find_reassigned_shots(previous: SplitAssignment, current: SplitAssignment) -> list[int]:
    return [
        shot
        for shot, split_name in previous.split_by_shot.items()
        if current.split_by_shot.get(shot) != split_name
        or previous.fold_by_shot.get(shot) not in (None, current.fold_by_shot.get(shot))
    ]


def _load_current_edition(path: Path, config: SplitConfig) -> SplitAssignment:
    """Return the stored assignment, or an empty one if `config` asks for a new edition."""
    assignment = SplitAssignment.load(path) if path.exists() else SplitAssignment({})
    stored_config = assignment.config or config
    if config.split.edition > stored_config.split.edition:
        return SplitAssignment({})
    if stored_config != config:
        raise DataError(
            "the device or split rule differs from the one that the shots were split by. Undo the "
            f"change, or request a new split with split.edition: {stored_config.split.edition + 1}"
            ", which retires the champion."
        )
    return assignment


def _inherit_from_copies(
    assignment: SplitAssignment, equivalent_shots: Mapping[int, Collection[int]]
) -> SplitAssignment:
    splits = dict(assignment.split_by_shot)
    folds = dict(assignment.fold_by_shot)
    for shot in equivalent_shots.keys() - splits.keys():
        if copies := sorted(splits.keys() & equivalent_shots[shot]):
            splits[shot] = splits[copies[0]]
            if copies[0] in folds:
                folds[shot] = folds[copies[0]]
    return replace(assignment, split_by_shot=splits, fold_by_shot=folds)
