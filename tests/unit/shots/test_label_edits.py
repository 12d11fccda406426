from concurrent.futures import ThreadPoolExecutor

import pytest
from pydantic import ValidationError

from fusion_core.errors import DataError
from fusion_core.shots.label_edits import LabelConflictError, LabelEditStore
from fusion_core.shots.label_history import LabelSet, Suggestion, validate_label_set
from fusion_core.shots.store import Conversion


@pytest.fixture
def store(tmp_path):
    return LabelEditStore(tmp_path / "edits")


def create_labels(t_disrupt, **parts):
    return LabelSet(disruption={"t_disrupt": t_disrupt}, **parts)


def save_next_edit(store, labels, **arguments):
    revision = store.load_history(1).revision
    return store.save_edit(1, labels, author="a", expected_revision=revision, **arguments)


def test_undo_adds_revisions_that_walk_back(store):
    save_next_edit(store, create_labels(1.0))
    save_next_edit(store, create_labels(2.0))
    assert store.undo_edit(1, author="b", expected_revision=2).labels == create_labels(1.0)
    history = store.undo_edit(1, author="b", expected_revision=3)
    assert history.labels == LabelSet()
    assert [edit.undone_revision for edit in history.revisions] == [None, None, 2, 1]
    with pytest.raises(DataError, match="no edit to undo"):
        store.undo_edit(1, author="b", expected_revision=4)


def test_concurrent_edits_give_one_revision_and_lose_none(store):
    def save_edit(t_disrupt):
        return store.save_edit(1, create_labels(t_disrupt), author="a", expected_revision=0)

    with ThreadPoolExecutor(6) as pool:
        futures = [pool.submit(save_edit, t_disrupt) for t_disrupt in range(6)]
    assert sum(isinstance(future.exception(), LabelConflictError) for future in futures) == 5
    history = store.load_history(1)
    assert history.revision == 1
    edits = (*history.revisions, *history.conflicts)
    assert sorted(edit.labels.disruption.t_disrupt for edit in edits) == list(range(6))


def test_provenance_lasts_until_the_part_changes(store):
    suggestion = Suggestion(study="s", run="r", labels=create_labels(1.0))
    save_next_edit(store, create_labels(1.0), suggestion=suggestion)
    edit = save_next_edit(store, create_labels(1.0, elm_times=[0.5])).revisions[-1]
    assert edit.model_labeled == {"disruption": "s@r"}
    edit = save_next_edit(store, create_labels(1.1)).revisions[-1]
    assert edit.model_labeled == {}
    assert edit.assisted == {"disruption": "s@r"}
    edit = store.undo_edit(1, author="a", expected_revision=3).revisions[-1]
    assert edit.model_labeled == {"disruption": "s@r"}


def test_restoring_a_diverged_history_keeps_both(store, tmp_path):
    recorded = save_next_edit(LabelEditStore(tmp_path / "other"), create_labels(1.0))
    save_next_edit(store, create_labels(2.0))
    for _ in range(2):
        store.restore_histories({1: recorded})
    revisions = store.load_history(1).revisions
    assert [(r.revision, r.labels.disruption.t_disrupt) for r in revisions] == [(1, 1), (2, 2)]


@pytest.mark.parametrize(
    "parts",
    [
        {"disruption": {"t_disrupt": float("nan")}},
        {"states": [(0.2, 0.1, "l_mode")]},
        {"states": [(0.1, 0.3, "l_mode"), (0.2, 0.4, "h_mode")]},
        {"elm_times": [float("inf")]},
    ],
)
def test_inconsistent_labels_are_refused(parts):
    with pytest.raises(ValidationError):
        LabelSet(**parts)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (create_labels(5.0), "t_disrupt=5 s is outside"),
        (LabelSet(states=[(0.1, 0.2, "l_mod")]), "Did you mean l_mode"),
        (LabelSet(states=[(2, 3, "l_mode")]), "interval from 2 to 3 s is outside"),
        (LabelSet(elm_times=[-1]), "ELM at -1 s is outside"),
    ],
)
def test_labels_must_fit_the_record(labels, message):
    with pytest.raises(DataError, match=message):
        validate_label_set(labels, Conversion(key="", start=0, end=1), ["l_mode"])
