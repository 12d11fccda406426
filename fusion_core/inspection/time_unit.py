"""Inference of the time unit of files that state none."""

from typing import get_args

import numpy as np

from fusion_core.config.source import TimeUnit
from fusion_core.errors import UsageError
from fusion_core.inspection.sampling import DatasetSample
from fusion_core.physics.units import find_unit, get_si_conversion

TIME_UNITS: tuple[str, ...] = get_args(TimeUnit)
_MIN_DURATION_S = 0.004
_MAX_DURATION_S = 1500
_MIN_RATE_HZ = 4
_MAX_RATE_HZ = 5.5e6
# No current is this large in kA or MA, so a column without a unit is then in A.
_MIN_UNAMBIGUOUS_CURRENT_A = 2e4
# A machine with a small current has short pulses, and one with a large current cannot have.
_SHORT_PULSE_S = 0.5


def find_stated_time_unit(stated: str) -> str | None:
    """Return the value of `time.unit` that equals the unit `stated`, if there is one."""
    return next((unit for unit in TIME_UNITS if find_unit(unit) == find_unit(stated)), None)


def compute_typical_span(sample: DatasetSample) -> float:
    """Return the median duration of the sampled shots, in the files' time unit."""
    return float(np.median([np.ptp(shot[sample.time_column].to_numpy()) for shot in sample.shots]))


def infer_time_unit(sample: DatasetSample, current_column: str | None) -> str:
    """Return the one unit that gives a plausible duration and rate. Else raise `UsageError`."""
    span = compute_typical_span(sample)
    step = span / np.median([len(shot) - 1 for shot in sample.shots])
    factors = {unit: get_si_conversion(unit).factor for unit in TIME_UNITS}
    candidates = [
        unit
        for unit, factor in factors.items()
        if _MIN_DURATION_S <= span * factor <= _MAX_DURATION_S
        and 1 / _MAX_RATE_HZ <= step * factor <= 1 / _MIN_RATE_HZ
    ]
    if len(candidates) > 1 and (current_a := _find_peak_current(sample, current_column)):
        is_small = current_a < _MIN_UNAMBIGUOUS_CURRENT_A
        candidates = [u for u in candidates if (span * factors[u] < _SHORT_PULSE_S) == is_small]
    if len(candidates) == 1:
        return candidates[0]
    readings = " or ".join(
        f"{span * factors[unit]:.3g} s in steps of {step * factors[unit]:.3g} s ({unit})"
        for unit in candidates or TIME_UNITS[:2]
    )
    raise UsageError(
        f"the files state no unit for column {sample.time_column}, and a typical record may last "
        f"{readings}. Pass --time-unit with one of {', '.join(TIME_UNITS)}."
    )


def _find_peak_current(sample: DatasetSample, column: str | None) -> float | None:
    """Return the typical peak current in A, or None if its unit is unknown."""
    if column is None:
        return None
    peaks = [shot[column].abs().max() or 0 for shot in sample.shots if column in shot]
    peak = float(np.median(np.array(peaks, float)))
    unit = find_unit(sample.get_unit(column))
    if unit and unit.si_name == "A":
        return peak * unit.factor
    return peak if peak >= _MIN_UNAMBIGUOUS_CURRENT_A else None
