"""One discharge and its labels."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.errors import DataError
from fusion_core.storage.documents import Record

UNLABELED = -1
TIME_TOLERANCE_S = 1e-9


class Outcome(Record):
    """How a labeled shot ended: with a disruption at `t_disrupt` seconds, or normally if None."""

    t_disrupt: float | None
    origin: str

    @property
    def disruptive(self) -> bool:
        return self.t_disrupt is not None


class StateInterval(NamedTuple):
    """From `start` up to `end` seconds, the plasma is in the device's class with index `state`."""

    start: float
    end: float
    state: int


@dataclass(frozen=True)
class Shot:
    """Native samples in SI units at increasing times in seconds. NaN marks a missing sample.

    `elm_times` is None if single ELMs are not labeled, and empty if the shot has none.
    `fill_values` holds, by signal, an undeclared fill value that was replaced by NaN.
    `stated_units` holds, by column, the unit that the source file itself states.
    `source_error` describes a further source file of the shot that could not be joined.
    """

    number: int | None
    time: FloatArray
    signals: dict[str, FloatArray]
    states: IntArray | None = None
    outcome: Outcome | None = None
    metadata: dict[str, str] = field(default_factory=dict)
    elm_times: FloatArray | None = None
    fill_values: dict[str, float] = field(default_factory=dict)
    stated_units: dict[str, str] = field(default_factory=dict)
    source_error: str = ""

    @property
    def sampling_step_s(self) -> float:
        """The median time between samples."""
        steps = np.diff(self.time)
        return float(np.median(steps[:: len(steps) // 1000 + 1]))

    @property
    def peak_current(self) -> float:
        return float(np.fmax.reduce(np.abs(self.signals.get("ip", 0.0)), initial=0))

    def stack_signals(self, names: Collection[str]) -> FloatArray:
        """Return the signals `names` as the columns of a float64 matrix."""
        if missing_names := [name for name in names if name not in self.signals]:
            raise DataError(
                f"the shot has no signal {missing_names[0]}. Check that it is from the model's "
                "device"
            )
        return np.array([self.signals[name] for name in names], np.float64).T

    def list_state_intervals(self, end: float = np.inf) -> list[StateInterval]:
        """Return the runs of `states`, unlabeled ones included. The last lasts until `end`."""
        if self.states is None:
            return []
        start_indices = np.r_[0, np.flatnonzero(np.diff(self.states)) + 1]
        starts = self.time[start_indices].tolist()
        states = self.states[start_indices].tolist()
        return list(map(StateInterval, starts, [*starts[1:], end], states, strict=True))

    def get_finite_samples(self, name: str) -> tuple[FloatArray, FloatArray]:
        """Return the times and values at which signal `name` is not missing."""
        values = self.signals[name]
        is_finite = np.isfinite(values)
        if is_finite.all():
            return self.time, values
        return self.time[is_finite], values[is_finite]


def apply_labels(
    shot: Shot,
    *,
    outcome: Outcome | None,
    intervals: Sequence[StateInterval] = (),
    elm_times: Sequence[float] | None = None,
) -> Shot:
    """Return `shot` with `outcome`, and with `intervals` and `elm_times` where they are given."""
    shot = replace(shot, outcome=outcome)
    if elm_times is not None:
        shot = replace(shot, elm_times=np.array(elm_times, np.float64))
    if not intervals:
        return shot
    states = np.full(len(shot.time), UNLABELED, np.int8)
    for start, end, state in intervals:
        # A sample on a boundary belongs to the interval that starts there.
        first, last = np.searchsorted(shot.time, np.array([start, end]) - TIME_TOLERANCE_S)
        states[first:last] = state
    return replace(shot, states=states)
