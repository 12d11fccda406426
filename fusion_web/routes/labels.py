"""Label edits, suggestions and the review queue."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from fusion_core.errors import DataError
from fusion_core.shots.label_edits import LabelConflictError
from fusion_core.shots.label_history import LabelSet, Suggestion, validate_label_set
from fusion_web.errors import ForbiddenError
from fusion_web.labels import ShotLabels, list_label_kinds, load_shot_labels
from fusion_web.review_queue import ReviewQueue
from fusion_web.services import Services, SharedServices
from fusion_web.suggestions import ScoredSuggestion, add_elm_times, suggest_label_set

router = APIRouter(tags=["Labels"])
_SHOT_PATH = "/devices/{device}/shots/{shot}"


class UndoRequest(BaseModel):
    """`expected_revision` is the revision that the change is based on."""

    model_config = ConfigDict(extra="forbid")

    author: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
    expected_revision: int = Field(ge=0, le=10**9)


class EditedLabels(LabelSet):
    """A misspelled part must not read as an absent one, which would reset that label."""

    model_config = ConfigDict(extra="forbid")


class UsedSuggestion(Suggestion):
    run: str = Field(max_length=100)


class EditRequest(UndoRequest):
    """`labels` replaces the previous edit; a null part leaves the source's label in use."""

    labels: EditedLabels
    note: str = Field("", max_length=2000)
    suggestion: UsedSuggestion | None = None


class LabelConflict(BaseModel):
    detail: str
    labels: ShotLabels


_CONFLICT_RESPONSES: dict[int | str, dict[str, Any]] = {
    409: {"model": LabelConflict, "description": "Another edit came first; both are stored"}
}


@router.get(f"{_SHOT_PATH}/labels")
def get_labels(services: SharedServices, device: str, shot: int) -> ShotLabels:
    """Return the labels in effect, the source's own, and every edit with its author and time."""
    return load_shot_labels(services.reader, device, shot)


@router.put(f"{_SHOT_PATH}/labels", response_model=ShotLabels, responses=_CONFLICT_RESPONSES)
def save_labels(
    services: SharedServices, device: str, shot: int, edit: EditRequest
) -> ShotLabels | Response:
    """Add a revision, which the next run trains on. The source's labels are never changed."""
    reader = services.reader
    index, record = reader.get_shot_record(device, shot)
    kinds = list_label_kinds(reader, device)
    for part, value in edit.labels:
        if value is not None and part not in kinds:
            raise DataError(f"Device {device} has no label setting for labels.{part}.")
    validate_label_set(edit.labels, record, index.data_schema.classes)
    if edit.suggestion:
        reader.get_study_config(edit.suggestion.study, device)
        _refuse_test_shot(services, device, shot)
    return _write_edit(
        services,
        device,
        shot,
        lambda: reader.open_edit_store(device).save_edit(
            shot,
            LabelSet(**dict(edit.labels)),
            author=edit.author,
            expected_revision=edit.expected_revision,
            note=edit.note,
            suggestion=edit.suggestion,
        ),
    )


@router.post(f"{_SHOT_PATH}/labels/undo", response_model=ShotLabels, responses=_CONFLICT_RESPONSES)
def undo_labels(
    services: SharedServices, device: str, shot: int, request: UndoRequest
) -> ShotLabels | Response:
    """Add a revision that reverts the latest edit."""
    services.reader.get_shot_record(device, shot)
    store = services.reader.open_edit_store(device)
    return _write_edit(
        services, device, shot, lambda: store.undo_edit(shot, **request.model_dump())
    )


@router.get(f"{_SHOT_PATH}/suggestion")
def get_suggestion(
    services: SharedServices, device: str, shot: int, study: str
) -> ScoredSuggestion:
    """Return the champion's labels, out of fold where possible. A test shot gets status 403."""
    reader = services.reader
    key = reader.get_shot_key(study, device, shot)
    stored_shot = replace(reader.load_shot(device, shot).shot, number=key)
    _refuse_test_shot(services, device, shot)
    served = reader.load_champion_model(study)
    model = served.model.select_held_out_model(key) or served.model
    suggestion = suggest_label_set(served, model, stored_shot, reader.get_device_config(device))
    has_states = suggestion.labels.states is not None
    return add_elm_times(suggestion, model, stored_shot) if has_states else suggestion


@router.get("/studies/{study}/review-queue")
def get_review_queue(services: SharedServices, study: str) -> ReviewQueue:
    """List unlabeled shots by uncertainty, and labels that out-of-fold predictions contradict.

    Scoring runs in the background: repeat the request until `scored_count` is `total_count`.
    """
    return services.review_queues.get_queue(study)


def _refuse_test_shot(services: Services, device: str, shot: int) -> None:
    if shot in services.reader.list_test_shots(device):
        raise ForbiddenError(f"Shot {shot} is a test shot, so it is labeled without a suggestion.")


def _write_edit(
    services: Services, device: str, shot: int, write: Callable[[], object]
) -> ShotLabels | Response:
    try:
        write()
    except LabelConflictError as error:
        labels = load_shot_labels(services.reader, device, shot)
        conflict = LabelConflict(detail=f"{error}.", labels=labels)
        return Response(conflict.model_dump_json(), 409, media_type="application/json")
    return load_shot_labels(services.reader, device, shot)
