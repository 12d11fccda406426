"""Versioned label edits, which override a source's labels without changing them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from fusion_core.errors import DataError
from fusion_core.shots.label_history import (
    LABEL_PARTS,
    LabelHistory,
    LabelPart,
    LabelRevision,
    LabelSet,
    Suggestion,
)

_LOCK_TIMEOUT_S = 30


class LabelConflictError(DataError):
    """The edit `rejected` was based on an outdated revision. It is in `history.conflicts`."""

    def __init__(self, shot: int, history: LabelHistory, rejected: LabelRevision) -> None:
        super().__init__(
            f"the labels of shot {shot} are at revision {history.revision}, and the edit is based "
            f"on revision {rejected.revision - 1}. The edit is stored as a conflict"
        )
        self.history = history
        self.rejected = rejected


@dataclass(frozen=True)
class LabelEditStore:
    """One JSON file per edited shot. Writes are atomic and locked, so reads need no lock."""

    directory: Path

    def list_shots(self) -> list[int]:
        stems = (path.stem for path in self.directory.glob("*.json"))
        return sorted(int(stem) for stem in stems if stem.isdecimal())

    def load_history(self, shot: int) -> LabelHistory:
        path = self._get_path(shot)
        return LabelHistory.load(path) if path.exists() else LabelHistory()

    def load_histories(self) -> dict[int, LabelHistory]:
        return {shot: self.load_history(shot) for shot in self.list_shots()}

    def save_edit(
        self,
        shot: int,
        labels: LabelSet,
        *,
        author: str,
        expected_revision: int,
        note: str = "",
        suggestion: Suggestion | None = None,
    ) -> LabelHistory:
        """Add a revision with `labels`, or raise `LabelConflictError`."""
        with self._acquire_lock():
            history = self.load_history(shot)
            edit = LabelRevision(
                revision=expected_revision + 1,
                author=author,
                created_at=datetime.now(UTC),
                note=note,
                labels=labels,
                suggestion=suggestion,
            )
            return self._append_revision(shot, history, _add_provenance(edit, history))

    def undo_edit(self, shot: int, *, author: str, expected_revision: int) -> LabelHistory:
        """Add a revision that restores the labels from before the last edit not yet undone."""
        with self._acquire_lock():
            history = self.load_history(shot)
            if not (edits := history.list_undoable_revisions()):
                raise DataError(f"shot {shot} has no edit to undo")
            restored = edits[-2] if len(edits) > 1 else None
            edit = LabelRevision(
                revision=expected_revision + 1,
                author=author,
                created_at=datetime.now(UTC),
                labels=restored.labels if restored else LabelSet(),
                model_labeled=restored.model_labeled if restored else {},
                assisted=restored.assisted if restored else {},
                undone_revision=edits[-1].revision,
            )
            return self._append_revision(shot, history, edit)

    def restore_histories(self, histories: Mapping[int, LabelHistory]) -> None:
        """Add the edits of `histories` that the directory lacks, as it does in a new clone."""
        for shot, recorded_history in histories.items():
            with self._acquire_lock():
                history = self.load_history(shot)
                if (merged_history := recorded_history.merge_history(history)) != history:
                    merged_history.save(self._get_path(shot))

    def _append_revision(
        self, shot: int, history: LabelHistory, edit: LabelRevision
    ) -> LabelHistory:
        is_current = edit.revision == history.revision + 1
        if is_current:
            history = history.model_copy(update={"revisions": (*history.revisions, edit)})
        else:
            history = history.model_copy(update={"conflicts": (*history.conflicts, edit)})
        history.save(self._get_path(shot))
        if not is_current:
            raise LabelConflictError(shot, history, edit)
        return history

    def _get_path(self, shot: int) -> Path:
        return self.directory / f"{shot:d}.json"

    @contextmanager
    def _acquire_lock(self) -> Iterator[None]:
        self.directory.mkdir(parents=True, exist_ok=True)
        with FileLock(self.directory / ".lock", timeout=_LOCK_TIMEOUT_S):
            yield


def _add_provenance(edit: LabelRevision, history: LabelHistory) -> LabelRevision:
    """Record which parts of `edit` come from a suggestion, in it or in an earlier revision."""
    previous = history.revisions[-1] if history.revisions else None
    model_labeled: dict[LabelPart, str] = {}
    assisted: dict[LabelPart, str] = {}
    for part in LABEL_PARTS:
        if (value := getattr(edit.labels, part)) is None:
            continue
        if previous and part in previous.assisted:
            assisted[part] = previous.assisted[part]
        if previous and value == getattr(previous.labels, part):
            if part in previous.model_labeled:
                model_labeled[part] = previous.model_labeled[part]
        elif (suggestion := edit.suggestion) and getattr(suggestion.labels, part) is not None:
            assisted[part] = f"{suggestion.study}@{suggestion.run}"
            if value == getattr(suggestion.labels, part):
                model_labeled[part] = assisted[part]
    return edit.model_copy(update={"model_labeled": model_labeled, "assisted": assisted})
