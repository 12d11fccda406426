"""A champion's label suggestion as a label set, and its disagreement with existing labels."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from fusion_core.config.device import DeviceConfig
from fusion_core.config.study import LabelKind
from fusion_core.errors import UsageError
from fusion_core.models.base import Model
from fusion_core.shots.label_history import DisruptionLabel, LabelSet, NamedInterval, Suggestion
from fusion_core.shots.shot import Shot
from fusion_web.workspace_reader import ServedModel

# A smaller difference, as a fraction of the labeled time or of the record, is boundary noise.
_MIN_DISAGREEMENT = 0.05


class ScoredSuggestion(Suggestion):
    """`uncertainty` is from 0 to 1."""

    uncertainty: float


def suggest_label_set(
    served: ServedModel, model: Model, shot: Shot, device: DeviceConfig
) -> ScoredSuggestion:
    """Convert the task's rows, which are in the format of the device's label table."""
    suggestion = served.task.suggest_labels(model, _remove_labels(shot), device)
    if served.task.label_kind == LabelKind.EVENT:
        seconds_per_unit = device.disruptions.seconds_per_unit if device.disruptions else 1
        time = suggestion.labels.item(0, -1)
        t_disrupt = None if time is None else round(time * seconds_per_unit, 9)
        labels = LabelSet(disruption=DisruptionLabel(t_disrupt=t_disrupt))
    else:
        seconds_per_unit = device.states.seconds_per_unit if device.states else 1
        intervals = [
            NamedInterval(
                round(start * seconds_per_unit, 9), round(end * seconds_per_unit, 9), name
            )
            for start, end, name in suggestion.labels.rows()
        ]
        inside = [i for i in intervals if i.start <= shot.time[-1] and i.end >= shot.time[0]]
        labels = LabelSet(states=tuple(inside))
    return ScoredSuggestion(
        study=served.study,
        run=served.champion.run,
        labels=labels,
        uncertainty=suggestion.uncertainty,
    )


def add_elm_times(suggestion: ScoredSuggestion, model: Model, shot: Shot) -> ScoredSuggestion:
    """Add the ELMs that `model` finds in `shot`, if it can find any."""
    shot = _remove_labels(shot)
    with suppress(UsageError):
        times = model.predict_event_table("elms", shot, model.predict(shot))["time"]
        labels = suggestion.labels.model_copy(update={"elm_times": tuple(times)})
        return suggestion.model_copy(update={"labels": labels})
    return suggestion


def _remove_labels(shot: Shot) -> Shot:
    return replace(shot, outcome=None, states=None, elm_times=None)


def describe_suggestion(labels: LabelSet) -> str:
    if labels.disruption:
        t_disrupt = labels.disruption.t_disrupt
        return "normal" if t_disrupt is None else f"disruption at {t_disrupt:.6g} s"
    return ", ".join(dict.fromkeys(interval.state for interval in labels.states or ()))


def measure_disagreement(
    suggestion: ScoredSuggestion, labels: LabelSet, duration_s: float
) -> tuple[float, str] | None:
    """Return how strongly `suggestion` contradicts `labels`, from 0 to 1, and in what way."""
    suggested = suggestion.labels
    if suggested.disruption and labels.disruption:
        suggested_time = suggested.disruption.t_disrupt
        labeled_time = labels.disruption.t_disrupt
        if suggested_time is None or labeled_time is None:
            is_contradicted = suggested_time != labeled_time
        else:
            is_contradicted = abs(suggested_time - labeled_time) > _MIN_DISAGREEMENT * duration_s
        text = f"{describe_suggestion(suggested)}; labeled {describe_suggestion(labels)}"
        return (1 - suggestion.uncertainty, text) if is_contradicted else None
    if not suggested.states or not labels.states:
        return None
    boundaries = np.unique([interval[:2] for interval in (*suggested.states, *labels.states)])
    suggested_states = _look_up_states(suggested.states, boundaries[:-1])
    labeled_states = _look_up_states(labels.states, boundaries[:-1])
    durations = np.diff(boundaries) * (suggested_states != "") * (labeled_states != "")
    differing_durations = durations * (suggested_states != labeled_states)
    if differing_durations.sum() <= _MIN_DISAGREEMENT * durations.sum():
        return None
    longest = differing_durations.argmax()
    text = (
        f"{suggested_states[longest]} from {boundaries[longest]:.6g} to "
        f"{boundaries[longest + 1]:.6g} s; labeled {labeled_states[longest]}"
    )
    return float(differing_durations.sum() / durations.sum()), text


def _look_up_states(intervals: tuple[NamedInterval, ...], times: np.ndarray) -> np.ndarray:
    """Return the state at each of `times`, or "" outside `intervals`."""
    starts, ends, states = map(np.array, zip(*intervals, strict=True))
    indices = np.searchsorted(starts, times, "right") - 1
    return np.where((indices >= 0) & (times < ends[indices]), states[indices], "")
