"""A shot's labels as the editor sees them: the source's, overridden by the current edit."""

from collections.abc import Sequence

from pydantic import BaseModel

from fusion_core.reporting.charts import get_color
from fusion_core.shots.label_history import (
    LABEL_PARTS,
    DisruptionLabel,
    LabelHistory,
    LabelPart,
    LabelRevision,
    LabelSet,
    NamedInterval,
)
from fusion_core.shots.shot import Outcome, Shot, StateInterval
from fusion_core.shots.store import StoreIndex
from fusion_web.workspace_reader import WorkspaceReader


class StateClass(BaseModel):
    name: str
    color: str


class ShotLabels(BaseModel):
    """`labels` is `source` with the parts of `edited` in place. `kinds` are the editable parts."""

    kinds: list[LabelPart]
    classes: list[StateClass]
    labels: LabelSet
    source: LabelSet
    edited: LabelSet
    origins: dict[LabelPart, str]
    revision: int
    is_pending: bool
    revisions: tuple[LabelRevision, ...]
    conflicts: tuple[LabelRevision, ...]


def load_shot_labels(reader: WorkspaceReader, device: str, number: int) -> ShotLabels:
    index, _ = reader.get_shot_record(device, number)
    history = reader.open_edit_store(device).load_history(number)
    source = get_source_labels(index, reader.load_shot(device, number).shot)
    labels = merge_labels(source, history.labels)
    classes = index.data_schema.classes
    return ShotLabels(
        kinds=list_label_kinds(reader, device),
        classes=[StateClass(name=name, color=get_color(i)) for i, name in enumerate(classes)],
        labels=labels,
        source=source,
        edited=history.labels,
        origins={
            part: describe_origin(index, number, history, part)
            for part in LABEL_PARTS
            if getattr(labels, part) is not None
        },
        revision=history.revision,
        is_pending=is_edit_pending(index, number, history),
        revisions=history.revisions,
        conflicts=history.conflicts,
    )


def list_label_kinds(reader: WorkspaceReader, device: str) -> list[LabelPart]:
    config = reader.get_device_config(device)
    kinds: list[LabelPart] = ["disruption"] if config.has_disruption_labels else []
    return [*kinds, "states", "elm_times"] if config.classes else kinds


def is_edit_pending(index: StoreIndex, number: int, history: LabelHistory) -> bool:
    edited_shot = index.edited_shots.get(number)
    return history.revision > (edited_shot.revision if edited_shot else 0)


def describe_origin(
    index: StoreIndex, number: int, history: LabelHistory | None, part: LabelPart
) -> str:
    """Return "edited", "model-labelled", "detector" or "source" for a label that exists."""
    if history and getattr(history.labels, part) is not None:
        return "model-labelled" if part in history.revisions[-1].model_labeled else "edited"
    if number in index.adopted.get("disruption" if part == "disruption" else "elm", ()):
        return "model-labelled"
    return "detector" if part == "disruption" and number in index.detections else "source"


def get_source_outcome(index: StoreIndex, number: int) -> Outcome | None:
    edited_shot = index.edited_shots.get(number)
    return edited_shot.source_outcome if edited_shot else index.outcomes.get(number)


def get_source_intervals(index: StoreIndex, number: int) -> Sequence[StateInterval] | None:
    """Return the intervals of a label table. None leaves the shot's own state column in use."""
    edited_shot = index.edited_shots.get(number)
    return edited_shot.source_intervals if edited_shot else index.intervals.get(number)


def get_source_labels(index: StoreIndex, shot: Shot) -> LabelSet:
    """Return the labels of a stored `shot` without any edit."""
    assert shot.number is not None
    outcome = get_source_outcome(index, shot.number)
    intervals = get_source_intervals(index, shot.number) or shot.list_state_intervals()
    edited_shot = index.edited_shots.get(shot.number)
    elm_times = edited_shot.source_elm_times if edited_shot else index.elm_times.get(shot.number)
    if elm_times is None and shot.elm_times is not None:
        elm_times = tuple(shot.elm_times.tolist())
    # A table may leave its first or last interval unbounded.
    first_time = float(shot.time[0])
    last_time = float(shot.time[-1]) + shot.sampling_step_s
    named_intervals = tuple(
        NamedInterval(max(start, first_time), min(end, last_time), index.data_schema.classes[state])
        for start, end, state in intervals
        if state >= 0 and max(start, first_time) < min(end, last_time)
    )
    return LabelSet(
        disruption=DisruptionLabel(t_disrupt=outcome.t_disrupt) if outcome else None,
        states=named_intervals or None,
        elm_times=elm_times,
    )


def merge_labels(source: LabelSet, edited: LabelSet) -> LabelSet:
    return source.model_copy(update={part: value for part, value in edited if value is not None})
