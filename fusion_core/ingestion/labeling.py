"""Choose each shot's labels: edits, then tables, columns, the detector and adopted suggestions."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fusion_core.config.device import DetectorConfig, DeviceConfig
from fusion_core.config.study import LabelKind
from fusion_core.errors import DataError
from fusion_core.ingestion.validation import (
    find_disruption_time_error,
    find_elm_time_error,
    find_interval_error,
)
from fusion_core.parallel import map_threaded
from fusion_core.preprocessing import current_quench
from fusion_core.shots.label_columns import CONSTANT_ORIGIN, COUNTDOWN_ORIGIN
from fusion_core.shots.label_history import LabelPart, LabelRevision, LabelSet, validate_label_set
from fusion_core.shots.manifest import ShotManifest
from fusion_core.shots.parquet import read_shot
from fusion_core.shots.shot import UNLABELED, Outcome, StateInterval
from fusion_core.shots.store import Conversion, Detection, EditedShot, get_shot_path
from fusion_core.storage.hashing import hash_file, hash_text

_LABEL_KINDS: dict[LabelPart, LabelKind] = {
    "disruption": LabelKind.EVENT,
    "states": LabelKind.STATE,
    "elm_times": LabelKind.STATE,
}
# The manifest fields that hold each part's labels from tables.
_TABLE_FIELDS: dict[LabelPart, tuple[str, ...]] = {
    "disruption": ("outcomes", "adopted_outcomes"),
    "states": ("intervals", "adopted_intervals"),
    "elm_times": ("elm_times",),
}
_NO_EDITS = LabelSet()


@dataclass
class DeviceLabels:
    """The label fields of a `StoreIndex`, and the `errors` that quarantine shots."""

    outcomes: dict[int, Outcome] = field(default_factory=dict)
    detections: dict[int, Detection] = field(default_factory=dict)
    intervals: dict[int, tuple[StateInterval, ...]] = field(default_factory=dict)
    elm_times: dict[int, tuple[float, ...]] = field(default_factory=dict)
    adopted: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    assisted: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    edited_shots: dict[int, EditedShot] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)


def collect_labels(
    records: Mapping[int, Conversion],
    manifest: ShotManifest,
    device: DeviceConfig,
    previous_detections: Mapping[int, Detection],
    store_directory: Path,
) -> DeviceLabels:
    """Return the labels of the shots in `records`."""
    labels = DeviceLabels(
        outcomes={s: o for s, r in records.items() if (o := manifest.outcomes.get(s, r.outcome))},
        intervals={s: value for s, value in manifest.intervals.items() if s in records},
        elm_times={s: value for s, value in manifest.elm_times.items() if s in records},
        errors={s: m for s, m in manifest.label_errors.get("metadata", {}).items() if s in records},
    )
    if device.disruptions and (detector := device.disruptions.detector):
        labeled_shots = labels.outcomes.keys() | manifest.label_errors.get("outcomes", {}).keys()
        unlabeled = {s: record for s, record in records.items() if s not in labeled_shots}
        labels.detections = _run_detector(unlabeled, detector, previous_detections, store_directory)
    for shot, detection in labels.detections.items():
        if detection.verdict != "unsure":
            t_disrupt = detection.time if detection.verdict == "disruptive" else None
            labels.outcomes[shot] = Outcome(t_disrupt=t_disrupt, origin="detector")
    has_countdown = any(
        outcome.disruptive and outcome.origin == COUNTDOWN_ORIGIN
        for outcome in labels.outcomes.values()
    )
    for shot, record in records.items():
        history = manifest.label_edits.get(shot)
        edits = history.labels if history else _NO_EDITS
        _adopt_suggestions(labels, shot, record, manifest, edits)
        errors = _find_label_errors(labels, shot, record, manifest, has_countdown)
        if message := next((m for p, m in errors.items() if m and getattr(edits, p) is None), ""):
            labels.errors[shot] = message
        if history and history.revisions:
            _apply_edits(labels, shot, record, history.revisions[-1], device.classes)
    for shot in labels.errors:
        for values in (labels.outcomes, labels.intervals, labels.elm_times):
            values.pop(shot, None)
    return labels


def _run_detector(
    records: Mapping[int, Conversion],
    config: DetectorConfig,
    previous_detections: Mapping[int, Detection],
    store_directory: Path,
) -> dict[int, Detection]:
    fingerprint = hash_text(config.model_dump_json(), hash_file(Path(current_quench.__file__)))

    def detect_shot(number: int) -> Detection:
        key = hash_text(records[number].digest, fingerprint)
        if number in previous_detections and previous_detections[number].key == key:
            return previous_detections[number]
        shot = read_shot(get_shot_path(store_directory, number))
        return current_quench.detect_current_quench(shot, config).model_copy(update={"key": key})

    detections = map_threaded(detect_shot, records, "detecting disruptions")
    return dict(zip(records, detections, strict=True))


def _adopt_suggestions(
    labels: DeviceLabels, shot: int, record: Conversion, manifest: ShotManifest, edits: LabelSet
) -> None:
    has_outcome = shot in labels.outcomes or edits.disruption is not None
    if shot in manifest.adopted_outcomes and not has_outcome:
        labels.outcomes[shot] = manifest.adopted_outcomes[shot]
        labels.adopted[LabelKind.EVENT].add(shot)
    has_states = shot in labels.intervals or any(record.state_counts) or edits.states is not None
    if shot in manifest.adopted_intervals and not has_states:
        labels.intervals[shot] = manifest.adopted_intervals[shot]
        labels.adopted[LabelKind.STATE].add(shot)


def _find_label_errors(
    labels: DeviceLabels, shot: int, record: Conversion, manifest: ShotManifest, has_countdown: bool
) -> dict[LabelPart, str]:
    """Return, by part, why the labels from the source cannot be used."""
    errors: dict[LabelPart, str] = {}
    if (outcome := labels.outcomes.get(shot)) and outcome.t_disrupt is not None:
        if outcome.origin == CONSTANT_ORIGIN and has_countdown:
            errors["disruption"] = (
                "disruptions.column counts down in other shots and is constant in this one. Leave "
                "it empty in a normal shot"
            )
        elif outcome.origin != "detector":
            errors["disruption"] = find_disruption_time_error(record, outcome.t_disrupt)
    if intervals := labels.intervals.get(shot):
        errors["states"] = find_interval_error(record, intervals)
    if elm_times := labels.elm_times.get(shot):
        errors["elm_times"] = find_elm_time_error(record, elm_times)
    for part, field_names in _TABLE_FIELDS.items():
        for field_name in field_names:
            if message := manifest.label_errors.get(field_name, {}).get(shot):
                errors[part] = message
    return errors


def _apply_edits(
    labels: DeviceLabels,
    shot: int,
    record: Conversion,
    edit: LabelRevision,
    classes: tuple[str, ...],
) -> None:
    try:
        validate_label_set(edit.labels, record, classes)
    except DataError as error:
        labels.errors[shot] = f"revision {edit.revision} of the edited labels: {error}"
        return
    labels.edited_shots[shot] = EditedShot(
        revision=edit.revision,
        source_outcome=labels.outcomes.get(shot),
        source_intervals=labels.intervals.get(shot),
        source_elm_times=labels.elm_times.get(shot),
    )
    if disruption := edit.labels.disruption:
        origin = "model-labelled" if "disruption" in edit.model_labeled else "edit"
        labels.outcomes[shot] = Outcome(t_disrupt=disruption.t_disrupt, origin=origin)
    if (states := edit.labels.states) is not None:
        intervals = tuple(StateInterval(s, e, classes.index(name)) for s, e, name in states)
        # An edit without intervals must still override a column of states.
        labels.intervals[shot] = intervals or (StateInterval(record.start, record.end, UNLABELED),)
    if edit.labels.elm_times is not None:
        labels.elm_times[shot] = edit.labels.elm_times
    for part in edit.assisted:
        shots_by_kind = labels.adopted if part in edit.model_labeled else labels.assisted
        shots_by_kind[_LABEL_KINDS[part]].add(shot)
