from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusion_core.config.study import SplitConfig, SplitRule
from fusion_core.datasets.splits import (
    SplitAssignment,
    extend_split_assignment,
    update_split_assignment,
)
from fusion_core.errors import DataError

STRATA = {shot: "ab"[shot % 5 == 0] for shot in range(1000)}
CHRONOLOGICAL = SplitRule(method="chronological")
nightly_strata = st.lists(
    st.dictionaries(st.integers(0, 90), st.sampled_from("abc"), max_size=40), max_size=6
)


def select_strata(shot_count):
    return {shot: STRATA[shot] for shot in range(shot_count)}


def grow_assignment(rule, shot_counts):
    assignment = SplitAssignment({}, config=SplitConfig(device="d", split=rule))
    for shot_count in shot_counts:
        assignment = extend_split_assignment(assignment, rule, select_strata(shot_count))
    return assignment


def list_active_shots(assignment, *split_names):
    return sorted(set(assignment.list_shots(*split_names)) - assignment.inactive_shots)


@given(nights=nightly_strata, method=st.sampled_from(["stratified", "chronological"]))
def test_no_shot_changes_split_or_fold_when_shots_arrive_leave_or_are_relabeled(nights, method):
    assignment = SplitAssignment({})
    for strata in nights:
        previous = assignment
        assignment = extend_split_assignment(previous, SplitRule(method=method), strata)
        assert previous.split_by_shot.items() <= assignment.split_by_shot.items()
        assert previous.fold_by_shot.items() <= assignment.fold_by_shot.items()
        assert strata.keys() <= assignment.split_by_shot.keys()
        assert not assignment.fold_by_shot.keys() & assignment.list_shots("test")


@pytest.mark.parametrize("batch_size", [1, 7, 100])
def test_splits_and_folds_are_stratified_for_any_batch_size(batch_size):
    assignment = grow_assignment(SplitRule(), [*range(batch_size, 100, batch_size), 100])
    rare_shots = [shot for shot in range(100) if STRATA[shot] == "b"]
    split_counts = Counter(assignment.split_by_shot[shot] for shot in rare_shots)
    assert split_counts == {"train": 12, "validation": 4, "test": 4}
    fold_counts = Counter(assignment.fold_by_shot.get(shot) for shot in rare_shots)
    assert sorted(fold_counts[fold] for fold in range(5)) == [3, 3, 3, 3, 4]


def test_chronological_split_tests_on_the_latest_shots():
    assignment = grow_assignment(CHRONOLOGICAL, [100])
    assert assignment.list_shots("train") == list(range(60))
    assert assignment.list_shots("test") == list(range(80, 100))
    assert not assignment.inactive_shots


@pytest.mark.parametrize("batch_size", [7, 100, 900])
def test_chronological_split_goes_on_training_on_later_shots(batch_size):
    assignment = grow_assignment(CHRONOLOGICAL, [*range(100, 1000, batch_size), 1000])
    assert set(range(80, 100)) <= set(assignment.list_shots("test"))
    assert len(list_active_shots(assignment, "train")) >= 480
    assert len(assignment.list_shots("test")) <= 205


@given(batch_sizes=st.lists(st.integers(1, 60), max_size=12))
def test_scored_test_shots_are_later_than_every_training_shot(batch_sizes):
    shot_counts = [30 + sum(batch_sizes[:end]) for end in range(len(batch_sizes) + 1)]
    assignment = grow_assignment(CHRONOLOGICAL, shot_counts)
    development_shots = list_active_shots(assignment, "train", "validation")
    assert development_shots[-1] < list_active_shots(assignment, "test")[0]


def test_listed_test_shots_are_the_only_ones():
    assert grow_assignment(SplitRule(test_shots=(3, 4)), [100]).list_shots("test") == [3, 4]


@pytest.mark.parametrize("method", ["stratified", "chronological"])
def test_test_fraction_of_zero_leaves_only_development_shots(tmp_path, method):
    config = SplitConfig(device="d", split={"test": 0, "method": method})
    assignment = update_split_assignment(tmp_path / "study.csv", config, select_strata(20))
    assert list_active_shots(assignment, "train", "validation") == list(range(20))


def test_changed_rule_is_refused_until_the_edition_is_raised(tmp_path):
    path = tmp_path / "study.csv"
    strata = select_strata(100)
    first = update_split_assignment(path, SplitConfig(device="d"), strata)
    with pytest.raises(DataError, match=r"split\.edition: 2"):
        update_split_assignment(path, SplitConfig(device="d", split={"seed": 1}), strata)
    assert SplitAssignment.load(path) == first
    config = SplitConfig(device="d", split={"seed": 1, "edition": 2})
    assert update_split_assignment(path, config, strata).split_by_shot != first.split_by_shot


def test_format_1_split_keeps_its_assignment_and_gains_folds(tmp_path):
    path = tmp_path / "study.csv"
    splits = {shot: ("train", "validation", "test")[shot % 3] for shot in range(30)}
    SplitAssignment(splits).save(path)
    path.with_suffix(".json").write_text('{"format": 1, "splitting": {"device": "d"}}')
    assignment = update_split_assignment(path, SplitConfig(device="d"), select_strata(30))
    assert assignment.split_by_shot == splits
    assert list(assignment.fold_by_shot) == assignment.list_shots("train", "validation")


def test_copies_adopted_and_assisted_shots_stay_out_of_the_test_split(tmp_path):
    path = tmp_path / "study.csv"
    config = SplitConfig(device="d")
    trained_shots = update_split_assignment(path, config, select_strata(50)).list_shots("train")
    copies = {50 + index: [shot] for index, shot in enumerate(trained_shots)}
    assignment = update_split_assignment(
        path,
        config,
        select_strata(120),
        adopted_shots=range(200, 220),
        non_test_shots=range(80, 120),
        equivalent_shots=copies,
    )
    assert max(assignment.list_shots("test")) < 50
    assert set(range(200, 220)) <= set(assignment.list_shots("train"))
    assert assignment.fold_by_shot[50] == assignment.fold_by_shot[trained_shots[0]]


@pytest.mark.parametrize("rename_count", range(4))
def test_interrupted_save_leaves_both_files_old_or_both_new(tmp_path, monkeypatch, rename_count):
    path = tmp_path / "study.csv"
    old = grow_assignment(CHRONOLOGICAL, [20])
    new = grow_assignment(CHRONOLOGICAL, [20, 60])
    old.save(path)
    renames = [Path.replace] * rename_count
    with monkeypatch.context() as patch, pytest.raises(IndexError):
        patch.setattr(Path, "replace", lambda *paths: renames.pop()(*paths))
        new.save(path)
    SplitAssignment.complete_interrupted_save(path)
    assert SplitAssignment.load(path) == (old if rename_count < 2 else new)
    assert sorted(file.name for file in tmp_path.iterdir()) == ["study.csv", "study.json"]
