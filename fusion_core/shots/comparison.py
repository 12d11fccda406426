"""Decide from their samples whether two shots are one discharge.

Repeat discharges agree in their slow evolution, and have independent noise. Copies also agree
at the finest time scale that both still contain, whatever rounding or smoothing has removed.
"""

import math
from itertools import product

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.shots.shot import Shot
from fusion_core.shots.signal_pairs import (
    MIN_SAMPLE_COUNT,
    SignalPair,
    compute_moving_mean,
    pair_signals,
)
from fusion_core.shots.signature import MAX_SHORT_SAMPLE_COUNT

# The signals of a pair of shots share this many compared samples, down to a minimum for each.
_COMPARED_COUNT = 32768
_MIN_COMPARED_COUNT = 4096
_MIN_CORRELATION = 0.9
_MIN_SIGN_CHANGE_COUNT = 8
_MATCHES_PER_MISMATCH = 3
_MAX_LAG_COUNT = 16
_TAP_COUNT = 5
# A filter fits any shorter band by chance.
_MIN_BAND_LENGTH = 4 * _TAP_COUNT
_RELATIVE_NOISE_FLOOR = 1e-6
_MAX_BAND_WIDTH = 32
# The lags, in samples, of the filters that are fitted to short shots. A filter's delay biases the
# estimated offset, so trailing and leading ones are also tried with the first times aligned.
_CENTERED_LAGS = (range(-4, 5), range(-8, 9), range(-16, 17))
_ONE_SIDED_LAGS = (range(-10, 1), range(5))
_MAX_UNEXPLAINED_FRACTION = 0.1


def is_same_discharge(later: Shot, earlier: Shot, offset: float, tolerance: float) -> bool:
    """Compare time t of `later` with t + `offset` ± `tolerance` of `earlier`.

    Both times are in seconds from the first sample of their shot.
    """
    pairs = list(pair_signals(later, earlier))
    if not pairs:
        return False
    if _do_signals_match(pairs, offset):
        return True
    exact_offset = _refine_offset(pairs, offset, tolerance)
    if _do_signals_match(pairs, exact_offset):
        return True
    # All signals together must have enough samples.
    min_count = 2 * MIN_SAMPLE_COUNT / max(2, len(pairs))
    if all(_is_contained(pair, exact_offset, min_count) for pair in pairs):
        return True
    has_equal_steps = all(pair.coarse.step < 1.5 * pair.fine.step for pair in pairs)
    is_short = max(len(pair.coarse.time) for pair in pairs) <= MAX_SHORT_SAMPLE_COUNT
    if is_short and _is_either_filtered(pairs, offset, has_equal_steps):
        return True
    if has_equal_steps:
        return False
    return _do_signals_match([pair.average_fine_series() for pair in pairs], offset)


def _is_either_filtered(pairs: list[SignalPair], offset: float, has_equal_steps: bool) -> bool:
    if has_equal_steps and _has_less_detail(swapped := [pair.swap_series() for pair in pairs]):
        pairs = swapped
    elif has_equal_steps and not _has_less_detail(pairs):
        return False
    filters = [*product([offset], _CENTERED_LAGS), *product([0], _ONE_SIDED_LAGS)]
    return any(_is_filtered_copy(pairs, start, lags) for start, lags in filters)


def _has_less_detail(pairs: list[SignalPair]) -> bool:
    """Return whether most coarse series are clearly smoother than their fine ones."""
    smoother_count = sum(pair.coarse.roughness < 0.7 * pair.fine.roughness for pair in pairs)
    return 2 * smoother_count > len(pairs)


def _is_filtered_copy(pairs: list[SignalPair], offset: float, lags: range) -> bool:
    """Return whether one linear filter turns the detail of every fine series into the coarse one's.

    A short signal that was smoothed has too few independent samples to tell by itself.
    """
    blocks = []
    sign_change_count = 0
    for pair in pairs:
        values = pair.align_lagged_values(offset, lags)
        gains = np.abs(values[[len(lags) // 2, -1]]).sum(axis=1) / max(1, values.shape[1])
        if values.shape[1] < 4 or gains.min() == 0:
            continue
        details = np.diff(np.vstack([values[:-1] / gains[0], values[-1] / gains[1]]), 2)
        if (amplitude := np.median(np.abs(details[-1]))) > _RELATIVE_NOISE_FLOOR:
            details /= amplitude
            sign_change_count += int(np.count_nonzero(np.diff(np.sign(details[-1]))))
            blocks.append(details / np.sqrt(4 + details[-1] ** 2))
    if sign_change_count < len(lags) + 2 * _MIN_SIGN_CHANGE_COUNT:
        return False
    return _compute_unexplained_fraction(np.hstack(blocks), 1) < _MAX_UNEXPLAINED_FRACTION


def _refine_offset(pairs: list[SignalPair], offset: float, tolerance: float) -> float:
    """Return the offset near `offset` at which single samples agree best."""
    fastest = min(pairs, key=lambda pair: pair.fine.step)
    time = fastest.coarse.time[len(fastest.coarse.time) // 2] + fastest.offset_sign * offset
    nearest_time = fastest.fine.time[np.abs(fastest.fine.time - time).argmin()]
    on_sample_offset = offset + fastest.offset_sign * (nearest_time - time)
    lag_count = min(_MAX_LAG_COUNT, int(tolerance / fastest.fine.step))
    lags = fastest.fine.step * np.arange(-lag_count, lag_count + 1)
    trial_offsets = np.r_[0, on_sample_offset + lags]
    agreements = [pair.measure_agreements(offset, trial_offsets) for pair in pairs[:4]]
    return float(trial_offsets[np.sum(agreements, axis=0).argmax()])


def _is_contained(pair: SignalPair, offset: float, min_count: float) -> bool:
    """Return whether one series repeats the values of the other, which needs no noise to tell."""
    values = pair.align_values(offset, len(pair.coarse.time))
    shorter_duration = min(np.ptp(pair.coarse.time), np.ptp(pair.fine.time))
    is_covered = values.shape[1] * pair.coarse.step >= 0.9 * shorter_duration
    if not is_covered or not np.allclose(values[0], values[1], rtol=1e-5, atol=0):
        return False
    if values.shape[1] < MIN_SAMPLE_COUNT:
        return values.shape[1] >= min_count and bool(np.diff(values[0]).all())
    return _compare_signal(values) is not False


def _do_signals_match(pairs: list[SignalPair], offset: float) -> bool:
    """Programmed signals match in repeat discharges too, so most signals must match."""
    results: list[bool | None] = []
    for pair in pairs:
        values = pair.align_values(offset, max(_MIN_COMPARED_COUNT, _COMPARED_COUNT // len(pairs)))
        if values.shape[1] < MIN_SAMPLE_COUNT:
            continue
        results.append(_compare_signal(values))
        if (_MATCHES_PER_MISMATCH + 1) * results.count(False) > len(pairs):
            return False
    return results.count(True) >= max(1, _MATCHES_PER_MISMATCH * results.count(False))


def _compare_bands(values: FloatArray) -> bool | None:
    """Compare two rows at ever coarser time scales, until they agree or are independent.

    Return None if they hold too little irregular structure to tell.
    """
    sample_count = values.shape[1]
    # The gain is measured at a scale that smoothing leaves unchanged.
    gains = np.abs(compute_moving_mean(values, sample_count // 8)).mean(axis=1, keepdims=True)
    if gains.min() == 0:
        return None
    values = values / gains
    width = 1
    while width <= min(_MAX_BAND_WIDTH, sample_count // MIN_SAMPLE_COUNT):
        means = compute_moving_mean(values, width)
        band = 2 * means[:, width:-width] - means[:, : -2 * width] - means[:, 2 * width :]
        band = band[:, :: max(1, width // 2)]
        result = _compare_band(np.where(np.abs(band) > _RELATIVE_NOISE_FLOOR, band, 0))
        if result is not None:
            return result
        width *= 2
    return None


def _compare_band(band: FloatArray) -> bool | None:
    """Return whether the two rows of `band` agree, or None if one may be degraded in this band."""
    amplitudes = np.sqrt(np.abs(band)).mean(axis=1) ** 2
    if amplitudes.min() == 0 or band.shape[1] < _MIN_BAND_LENGTH:
        return None
    weaker, stronger = band[np.argsort(amplitudes)] / np.sort(amplitudes)[:, None]
    correlation = max(
        _compute_filtered_correlation(weaker, stronger),
        _compute_filtered_correlation(stronger, weaker),
    )
    if correlation >= _MIN_CORRELATION:
        sign_change_count = np.count_nonzero(np.diff(np.sign(weaker[np.abs(weaker) > 0.4])))
        return True if sign_change_count >= _MIN_SIGN_CHANGE_COUNT else None
    # If one row is the other plus independent detail, their correlation is their amplitude ratio.
    norms = np.linalg.norm(band, axis=1)
    ratio = min(float(amplitudes.min() / amplitudes.max()), float(norms.min() / norms.max()))
    return False if correlation < ratio - 0.15 - 0.3 * (1 - ratio) else None


def _compute_filtered_correlation(target: FloatArray, source: FloatArray) -> float:
    """Return the correlation of `target` with its best fit by a short linear filter of `source`.

    Large values are weighted down, so that a transient which repeat discharges share has no more
    weight than the noise.
    """
    count = len(target) - _TAP_COUNT + 1
    lagged_sources = [source[lag : lag + count] for lag in range(_TAP_COUNT)]
    rows = np.array([*lagged_sources, target[_TAP_COUNT // 2 :][:count]])
    rows /= np.sqrt(4 + (rows**2).mean(axis=0))
    # The degrees of freedom of the fit are counted twice, as a margin for short signals.
    return math.sqrt(max(0, 1 - _compute_unexplained_fraction(rows, 2)))


def _compute_unexplained_fraction(rows: FloatArray, cost_per_row: int) -> float:
    """Fit the last row by the others, each of which takes `cost_per_row` degrees of freedom."""
    gram = rows @ rows.T
    gram += (1e-9 + 1e-13 * gram.trace()) * np.eye(len(rows))
    unexplained = 1 / (np.linalg.inv(gram)[-1, -1] * gram[-1, -1])
    return unexplained * rows.shape[1] / (rows.shape[1] - cost_per_row * (len(rows) - 1))


def _is_monotonic_function(values: FloatArray) -> bool:
    """Return whether the first row is a non-decreasing function of the second, to within 1%."""
    steps = np.diff(values[0][np.argsort(values[1])])
    threshold = 1e-3 * np.abs(steps).max()
    return -steps[steps < -threshold].sum() <= 0.01 * steps[steps > 0].sum()


def _compare_signal(values: FloatArray) -> bool | None:
    """Return whether the two rows are one measurement, or None if they are too regular to tell."""
    subsample = values[:, :: values.shape[1] // 4096 + 1]
    subsample = subsample[np.argsort([len(np.unique(row)) for row in subsample])]
    if _is_monotonic_function(subsample):
        # Each step of a rounded signal has the direction of the original's, however small.
        steps = np.diff(subsample)
        floor = _RELATIVE_NOISE_FLOOR * np.abs(subsample[0]).max()
        rounded_signs, original_signs = np.sign(steps[:, np.abs(steps[0]) > floor])
        reversal_count = np.count_nonzero(np.diff(rounded_signs))
        if np.count_nonzero(rounded_signs != original_signs) <= 0.05 * reversal_count:
            return True if reversal_count >= _MIN_SIGN_CHANGE_COUNT else None
    return _compare_bands(values)
