"""Label a shot's end from its current and loop voltage, for devices without labels.

This reads the whole record, as a label may. Only the resulting label reaches a model.
"""

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.config.device import DetectorConfig
from fusion_core.shots.shot import Shot
from fusion_core.shots.store import Detection

_PLASMA_CURRENT_FRACTION = 0.1
_MIN_SIGNAL_TO_NOISE_RATIO = 5
# A plasma lasts at least this many times `fall_ms`. A shorter pulse is pickup or a failed start.
_MIN_PLASMA_FALL_COUNT = 3
_MAX_SAMPLE_COUNT = 20_000


def find_plasma_span(time: FloatArray, current: FloatArray) -> tuple[float, float] | None:
    """Return when the current is sustained above a tenth of its peak, or None if it is noise."""
    stride = len(time) // _MAX_SAMPLE_COUNT + 1
    time = time[::stride]
    current = current[::stride].astype(np.float64)
    if len(current) < 3:
        return None
    # The median of three samples removes single spikes.
    neighbors = np.abs([np.r_[current[0], current[:-1]], current, np.r_[current[1:], current[-1]]])
    level = neighbors.sum(axis=0) - neighbors.min(axis=0) - neighbors.max(axis=0)
    if level.max() <= _MIN_SIGNAL_TO_NOISE_RATIO * np.abs(np.diff(current)).mean():
        return None
    is_flowing = level > _PLASMA_CURRENT_FRACTION * level.max()
    runs = np.flatnonzero(np.diff(is_flowing, prepend=False, append=False)).reshape(-1, 2)
    # Of several runs, the plasma is the one that carries the most charge.
    charge = np.cumulative_sum(level, include_initial=True)
    first, last = runs[np.diff(charge[runs]).argmax()]
    return float(time[first]), float(time[last - 1])


def detect_current_quench(shot: Shot, config: DetectorConfig) -> Detection:
    """Classify the loss of the current. The time is the start of its steepest fall."""
    time, current = _get_rectified_samples(shot, "ip")
    fall_s = config.fall_ms / 1e3
    span = find_plasma_span(time, current)
    if span is None or span[1] - span[0] < _MIN_PLASMA_FALL_COUNT * fall_s:
        return Detection(verdict="unsure", reason="ip shows no sustained plasma current")
    # Smoothing keeps a spike from being taken for the peak.
    peak_index = int(_compute_trailing_mean(time, current, fall_s).argmax())
    peak = current[peak_index]
    if reason := _find_ambiguity(time, current, peak_index, config):
        return Detection(verdict="unsure", reason=reason)
    loss_index = peak_index + int((current[peak_index:] < config.lost_share * peak).argmax())
    fall, start = _find_steepest_fall(time, current / peak, time[loss_index], fall_s)
    reason = f"the current falls by {fall:.0%} of its peak in {config.fall_ms:g} ms"
    is_disruptive = fall >= config.abrupt_share
    is_normal = fall < config.gentle_share
    if config.dip_v is not None:
        # On such a device every shot ends in a fast fall, so the fall alone would mislabel.
        dip = _find_deepest_dip(shot, time[loss_index], config)
        dip_text = f", after a loop-voltage dip of {dip:.1f} V"
        reason += dip_text if dip >= 0 else ", and the loop voltage is missing"
        is_disruptive = dip >= config.dip_v and fall >= config.gentle_share
        is_normal = dip < 0.7 * config.dip_v and fall < config.abrupt_share
    elif is_normal:
        spike = _find_largest_spike(time, current, slice(peak_index, loss_index), fall_s)
        if spike > config.spike_share:
            reason += f", after a spike of {spike:.0%}"
            is_normal = False
    if is_disruptive:
        return Detection(verdict="disruptive", time=start, reason=reason)
    return Detection(verdict="normal" if is_normal else "unsure", time=start, reason=reason)


def _find_ambiguity(
    time: FloatArray, current: FloatArray, peak_index: int, config: DetectorConfig
) -> str:
    """Return why the current after `peak_index` shows no single, observed loss, or ""."""
    peak = current[peak_index]
    is_lost = current[peak_index:] < config.lost_share * peak
    if not is_lost.any():
        return "the record ends while the current still flows"
    loss_index = peak_index + int(is_lost.argmax())
    steps = np.diff(time[: loss_index + 1])
    if len(steps) and steps[-1] > max(config.fall_ms / 1e3, 10 * np.median(steps)):
        return f"the current is lost during a gap of {steps[-1]:g} s in ip"
    smoothed = _compute_trailing_mean(time[loss_index:], current[loss_index:], config.fall_ms / 1e3)
    if smoothed.max() > (1 + config.lost_share) / 2 * peak:
        return f"the current returns after it drops at {time[loss_index]:g} s"
    return ""


def _find_steepest_fall(
    time: FloatArray, relative_current: FloatArray, loss_time: float, fall_s: float
) -> tuple[float, float]:
    """Return the largest fall within `fall_s` near `loss_time`, and the time at which it starts."""
    indices = np.flatnonzero((time >= loss_time - 5 * fall_s) & (time <= loss_time + fall_s))
    falls = relative_current[indices] - np.interp(time[indices] + fall_s, time, relative_current)
    steepest = indices[falls.argmax()]
    # A fall that is faster than `fall_s` starts somewhere inside the window.
    window = slice(steepest, np.searchsorted(time, time[steepest] + fall_s, "right"))
    is_before_fall = relative_current[window] >= relative_current[steepest] - 0.05 * abs(
        falls.max()
    )
    return float(falls.max()), float(time[window][is_before_fall][-1])


def _find_largest_spike(time: FloatArray, current: FloatArray, rows: slice, fall_s: float) -> float:
    """Return the largest fast rise. It marks a thermal quench, which a plasma may survive."""
    later_current = np.interp(time[rows] + fall_s / 6, time, current)
    return float((later_current / current[rows] - 1).max(initial=0))


def _find_deepest_dip(shot: Shot, loss_time: float, config: DetectorConfig) -> float:
    """Return how far the loop voltage falls below its means on both sides, before `loss_time`."""
    time, voltage = _get_rectified_samples(shot, "v_loop")
    is_in_window = (time >= loss_time - config.lookback_ms / 1e3) & (time <= loss_time)
    if not is_in_window.any():
        return np.nan
    dip_s = config.dip_ms / 1e3
    mean_before = _compute_trailing_mean(time, voltage, dip_s)
    mean_after = _compute_trailing_mean(-time[::-1], voltage[::-1], dip_s)[::-1]
    depths = np.minimum(mean_before, mean_after) - _compute_trailing_mean(time, voltage, dip_s / 10)
    return float(depths[is_in_window].max(initial=0))


def _get_rectified_samples(shot: Shot, name: str) -> tuple[FloatArray, FloatArray]:
    """Return the finite samples of `name`, with the sign that makes the peak current positive."""
    current = np.nan_to_num(shot.signals["ip"])
    time, values = shot.get_finite_samples(name)
    return time, np.sign(current[np.abs(current).argmax()]) * values.astype(np.float64)


def _compute_trailing_mean(time: FloatArray, values: FloatArray, window_s: float) -> FloatArray:
    first_indices = np.searchsorted(time, time - window_s)
    sums = np.cumulative_sum(values, include_initial=True)
    return (sums[1:] - sums[first_indices]) / (np.arange(1, len(time) + 1) - first_indices)
