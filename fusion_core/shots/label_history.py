"""The revisions of a shot's edited labels. Times are in seconds, and states are class names."""

from collections.abc import Collection
from datetime import datetime
from itertools import pairwise
from typing import Literal, NamedTuple

from pydantic import Field, FiniteFloat, field_validator

from fusion_core.errors import DataError, format_suggestion
from fusion_core.shots.store import Conversion
from fusion_core.storage.documents import Document, Record

type LabelPart = Literal["disruption", "states", "elm_times"]
LABEL_PARTS: tuple[LabelPart, ...] = ("disruption", "states", "elm_times")
MAX_LABEL_COUNT = 100_000


class DisruptionLabel(Record):
    """`t_disrupt=None` labels the shot as normal."""

    t_disrupt: FiniteFloat | None


class NamedInterval(NamedTuple):
    start: FiniteFloat
    end: FiniteFloat
    state: str


class LabelSet(Record):
    """Labels that override the source's. A part that is None leaves the source's label in use."""

    disruption: DisruptionLabel | None = None
    states: tuple[NamedInterval, ...] | None = Field(None, max_length=MAX_LABEL_COUNT)
    elm_times: tuple[FiniteFloat, ...] | None = Field(None, max_length=MAX_LABEL_COUNT)

    @field_validator("states")
    @classmethod
    def _sort_intervals(
        cls, intervals: tuple[NamedInterval, ...] | None
    ) -> tuple[NamedInterval, ...] | None:
        if intervals is None:
            return None
        intervals = tuple(sorted(intervals))
        for start, end, _ in intervals:
            if end <= start:
                raise ValueError(f"the interval with start={start:g} has end={end:g}")
        for earlier, later in pairwise(intervals):
            if later.start < earlier.end:
                raise ValueError(f"two intervals overlap at {later.start:g} s")
        return intervals

    @field_validator("elm_times")
    @classmethod
    def _sort_times(cls, times: tuple[float, ...] | None) -> tuple[float, ...] | None:
        return None if times is None else tuple(sorted(set(times)))


class Suggestion(Record):
    """The `labels` that the champion of `study`, trained in `run`, suggested."""

    study: str
    run: str
    labels: LabelSet


class LabelRevision(Record):
    """The complete edited `labels` after one edit.

    `model_labeled` maps each part that is an unchanged suggestion to its `study@run`. `assisted`
    does the same for every part that started from a suggestion, changed or not.
    """

    revision: int
    author: str
    created_at: datetime
    note: str = ""
    labels: LabelSet
    suggestion: Suggestion | None = None
    model_labeled: dict[LabelPart, str] = {}
    assisted: dict[LabelPart, str] = {}
    undone_revision: int | None = None


class LabelHistory(Document):
    """`conflicts` holds edits that were based on an outdated revision, and are not in effect."""

    revisions: tuple[LabelRevision, ...] = ()
    conflicts: tuple[LabelRevision, ...] = ()

    @property
    def revision(self) -> int:
        return len(self.revisions)

    @property
    def labels(self) -> LabelSet:
        return self.revisions[-1].labels if self.revisions else LabelSet()

    def list_undoable_revisions(self) -> list[LabelRevision]:
        """Return the edits that have not been undone, oldest first."""
        stack: list[LabelRevision] = []
        for revision in self.revisions:
            stack = [*stack, revision] if revision.undone_revision is None else stack[:-1]
        return stack

    def merge_history(self, later: LabelHistory) -> LabelHistory:
        """Return this history followed by the edits that only `later` has."""
        revisions = list(self.revisions)
        edit_keys = {(edit.author, edit.created_at) for edit in revisions}
        for edit in later.revisions:
            if (edit.author, edit.created_at) not in edit_keys:
                revisions.append(edit.model_copy(update={"revision": len(revisions) + 1}))
        new_conflicts = [edit for edit in later.conflicts if edit not in self.conflicts]
        return LabelHistory(revisions=tuple(revisions), conflicts=(*self.conflicts, *new_conflicts))


def validate_label_set(labels: LabelSet, record: Conversion, classes: Collection[str]) -> None:
    """Raise `DataError` if `labels` has a state outside `classes` or a time outside `record`."""
    bounds = f"the record ({record.start:g} to {record.end:g} s)"
    t_disrupt = labels.disruption.t_disrupt if labels.disruption else None
    if t_disrupt is not None and not record.start < t_disrupt <= record.latest_label_time:
        raise DataError(f"t_disrupt={t_disrupt:g} s is outside {bounds}")
    for start, end, state in labels.states or ():
        if state not in classes:
            hint = format_suggestion(state, classes).rstrip(".")
            raise DataError(f"state {state} is not a class of the device. {hint}")
        if end < record.start or start > record.end:
            raise DataError(f"the interval from {start:g} to {end:g} s is outside {bounds}")
    for time in labels.elm_times or ():
        if not record.start <= time <= record.end:
            raise DataError(f"the ELM at {time:g} s is outside {bounds}")
