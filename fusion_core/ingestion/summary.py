"""Summarize a stored shot for the index, with the checks that need its samples."""

from pathlib import Path

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.preprocessing.current_quench import find_plasma_span
from fusion_core.shots.shot import Shot
from fusion_core.shots.store import Conversion
from fusion_core.storage.hashing import hash_file

_SUBSAMPLE_COUNT = 2000
_MAX_COARSE_LEVEL_COUNT = 16
_MIN_COVERAGE = 0.8
_MIN_SIGNAL_TO_NOISE_RATIO = 5
_MAX_CLOCK_MISMATCH = 0.25


def summarize_shot(shot: Shot, path: Path, key: str, class_count: int) -> Conversion:
    """Return the index record of `shot`, which is stored at `path`."""
    states = np.empty(0, np.int8) if shot.states is None else shot.states
    samples = {name: shot.get_finite_samples(name) for name in shot.signals}
    plasma_span = find_plasma_span(*samples["ip"]) if "ip" in samples else None
    levels = {name: _measure_level(values) for name, (_, values) in samples.items()}
    magnitudes = {name: magnitude for name, (magnitude, _) in levels.items() if magnitude > 0}
    time_spans = {name: (time[0], time[-1]) for name, (time, _) in samples.items() if len(time) > 1}
    return Conversion(
        key=key,
        digest=hash_file(path),
        size=path.stat().st_size,
        start=shot.time[0],
        end=shot.time[-1],
        step=shot.sampling_step_s,
        finest_step=np.diff(shot.time).min(),
        peak_current=shot.peak_current,
        plasma_span=plasma_span,
        magnitudes=magnitudes,
        noise_signals=tuple(name for name in magnitudes if levels[name][1]),
        quality_flags=detect_quality_flags(shot),
        metadata=shot.metadata,
        source_error=shot.source_error,
        outcome=shot.outcome,
        state_counts=np.bincount(states[states >= 0], minlength=class_count).tolist(),
        elm_count=None if shot.elm_times is None else len(shot.elm_times),
        validation_error=_find_clock_mismatch(time_spans, plasma_span) if plasma_span else "",
    )


def detect_quality_flags(shot: Shot) -> dict[str, str]:
    """Describe, by signal, each defect that leaves the shot usable."""
    flags = {name: detect_quality_flag(shot.time, values) for name, values in shot.signals.items()}
    for name, fill_value in shot.fill_values.items():
        flags[name] = f"has the fill value {fill_value:g}, which is read as missing"
    return {name: flag for name, flag in flags.items() if flag}


def detect_quality_flag(time: FloatArray, values: FloatArray) -> str:
    """Return a predicate that describes the signal's defect, or ""."""
    if (is_missing := np.isnan(values)).all():
        return "has no values"
    if is_missing.any():
        values = values[~is_missing]
        if np.ptp(time[~is_missing]) < _MIN_COVERAGE * (time[-1] - time[0]):
            return "covers only part of the record"
    if len(np.unique(_take_subsample(values))) > _MAX_COARSE_LEVEL_COUNT:
        return ""
    if values.min() == values.max():
        return "is stuck at one value"
    if len(values) > 100 and len(np.unique(values)) <= _MAX_COARSE_LEVEL_COUNT:
        return "is coarsely quantised"
    return ""


def _take_subsample(values: FloatArray) -> FloatArray:
    return values[:: len(values) // _SUBSAMPLE_COUNT + 1]


def _measure_level(values: FloatArray) -> tuple[float, bool]:
    """Return the 95th percentile of `abs(values)`, 0 for a constant, and whether it is noise."""
    subsample = _take_subsample(values).astype(np.float64)
    if len(subsample) < 3 or np.ptp(subsample) == 0:
        return 0.0, False
    rank = int(0.95 * len(subsample))
    magnitude = np.partition(np.abs(subsample), rank)[rank]
    noise = np.abs(np.diff(subsample)).mean()
    return float(f"{magnitude:.3g}"), bool(magnitude < _MIN_SIGNAL_TO_NOISE_RATIO * noise)


def _find_clock_mismatch(
    time_spans: dict[str, tuple[float, float]], plasma_span: tuple[float, float]
) -> str:
    """Return an error if every other signal both misses the plasma and extends beyond `ip`."""
    other_spans = [span for name, span in time_spans.items() if name != "ip"]
    if not other_spans or any(
        _compute_uncovered_fraction(plasma_span, span) <= _MAX_CLOCK_MISMATCH
        or _compute_uncovered_fraction(span, time_spans["ip"]) <= _MAX_CLOCK_MISMATCH
        for span in other_spans
    ):
        return ""
    start, end = time_spans["ip"]
    return (
        f"the time base of ip ({start:g} to {end:g} s) is offset from that of the other signals "
        f"({np.min(other_spans):g} to {np.max(other_spans):g} s). Correct the times of ip"
    )


def _compute_uncovered_fraction(span: tuple[float, float], cover: tuple[float, float]) -> float:
    overlap = max(0, min(span[1], cover[1]) - max(span[0], cover[0]))
    return 1 - overlap / (span[1] - span[0]) if span[1] > span[0] else 0
