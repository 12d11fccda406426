"""A shot's signature: hashes of local signal shapes, each with the time at which it occurs.

Copies of a shot share many hashes at one time offset. There are two kinds of hash:

- A shape hash encodes the signs of a band-passed signal around one of its extrema. Bands are
  octaves in absolute time, so the hash depends neither on gain, sample rate nor time origin.
- A value hash encodes one sample. It covers decimation, which aliases noise into every band.

Only the smallest hashes of each band are kept, so that two copies keep the same ones.
"""

import math
import zlib
from collections.abc import Iterator

import numpy as np

from fusion_core.arrays import Array, FloatArray
from fusion_core.shots.shot import Shot

# `time` is in seconds from the shot's first sample, and is accurate to within `tolerance`.
SIGNATURE_DTYPE = np.dtype([("hash", "<u4"), ("time", "<f4"), ("tolerance", "<f4")])

_MAX_BIN_COUNT = 4096
_MIN_BIN_COUNT = 24
_MAX_SAMPLES_PER_BIN = 4
_HASHES_PER_BAND = 48
_VALUE_HASH_COUNT = 64
# The sign of the band is sampled this many times on each side of an extremum, two bins apart.
_SIGN_RADIUS = 10
# A short shot has few extrema, so it gets further hashes of fewer signs, which survive more often.
_SHORT_SIGN_RADIUS = 5
MAX_SHORT_SAMPLE_COUNT = 1000
_MAX_SHORT_BIN_COUNT = 256
_MIN_SHORT_BIN_COUNT = 12
_CODE_BIT_COUNT = 21
_PADDING = 22
_HASH_MULTIPLIER = np.uint32(0x9E3779B1)
_RELATIVE_NOISE_FLOOR = 1e-7


def compute_signature(shot: Shot) -> Array:
    """Return the signature of `shot` as an array of `SIGNATURE_DTYPE`."""
    duration = shot.time[-1] - shot.time[0]
    step = shot.sampling_step_s
    signals = dict(_iterate_varying_signals(shot))
    if not signals:
        return np.empty(0, SIGNATURE_DTYPE)
    salts = np.array([zlib.crc32(name.encode()) for name in signals], np.uint32)
    parts = [_compute_value_hashes(list(signals.values()), salts, step)]
    octave = math.ceil(math.log2(max(duration / _MAX_BIN_COUNT, step / 2)))
    edges = np.arange(int(duration / 2.0**octave) + 1) * 2.0**octave
    bins = np.array([_average_in_bins(*series, edges) for series in signals.values()])
    first_center = 2.0**octave / 2
    is_short = len(shot.time) <= MAX_SHORT_SAMPLE_COUNT
    while bins.shape[1] >= (_MIN_SHORT_BIN_COUNT if is_short else _MIN_BIN_COUNT):
        bins = _smooth_rows(bins)
        parts.append(_compute_shape_hashes(bins, salts, octave, first_center, _SIGN_RADIUS))
        if is_short and bins.shape[1] <= _MAX_SHORT_BIN_COUNT:
            parts.append(
                _compute_shape_hashes(bins, salts, octave, first_center, _SHORT_SIGN_RADIUS)
            )
        bins = bins[:, ::2]
        octave += 1
    return np.concatenate(parts)


def _iterate_varying_signals(shot: Shot) -> Iterator[tuple[str, tuple[FloatArray, FloatArray]]]:
    shared_time = shot.time - shot.time[0]
    for name in shot.signals:
        time, values = shot.get_finite_samples(name)
        if len(values) > 2 and values.min() < values.max():
            yield name, (shared_time if time is shot.time else time - shot.time[0], values)


def _average_in_bins(time: FloatArray, values: FloatArray, edges: FloatArray) -> FloatArray:
    """Return the mean of the nearest-sample interpolant in each bin, scaled to at most 1."""
    if (width := len(time) // (_MAX_SAMPLES_PER_BIN * len(edges))) > 1:
        # Block sums are much cheaper than the cumulative sum of a long signal.
        length = len(time) // width * width
        values = np.einsum("ij->i", values[:length].reshape(-1, width), dtype=np.float64)
        time = (time[:length:width] + time[width - 1 : length : width]) / 2
    boundaries = np.r_[edges[0], (time[1:] + time[:-1]) / 2, max(edges[-1], time[-1])]
    integral = np.cumulative_sum(values * np.diff(boundaries), include_initial=True)
    means = np.diff(np.interp(edges, boundaries, integral))
    return means / (np.abs(means).max(initial=0) or 1)


def _smooth_rows(rows: FloatArray) -> FloatArray:
    """Apply the binomial filter [1, 4, 6, 4, 1] / 16 to each row."""
    padded = np.concatenate([rows[:, :1], rows[:, :1], rows, rows[:, -1:], rows[:, -1:]], axis=1)
    outer = padded[:, :-4] + padded[:, 4:]
    inner = padded[:, 1:-3] + padded[:, 3:-1]
    return (outer + 4 * inner + 6 * rows) / 16


def _compute_shape_hashes(
    bins: FloatArray, salts: Array, octave: int, first_center: float, sign_radius: int
) -> Array:
    """Hash the extrema of the second difference of `bins`, whose width is `2**octave` seconds."""
    band = np.zeros((len(bins), bins.shape[1] + 2 * _PADDING), np.float32)
    band[:, _PADDING + 2 : -_PADDING - 2] = 2 * bins[:, 2:-2] - bins[:, :-4] - bins[:, 4:]
    flat = band.ravel()
    slopes = np.diff(flat)
    is_extremum = (slopes[:-1] * slopes[1:] < 0) & (slopes[:-1] * flat[1:-1] > 0)
    peaks = np.flatnonzero(is_extremum & (np.abs(flat[1:-1]) > _RELATIVE_NOISE_FLOOR)) + 1
    # The vertex of the parabola through the extremum and its neighbors.
    positions = peaks + slopes[peaks - 1] / (slopes[peaks - 1] - slopes[peaks]) - 0.5
    codes = _encode_signs(flat, positions, np.sign(flat[peaks]), sign_radius)
    # The octave is in the bits above the code.
    keys = (codes + (octave % 256 << _CODE_BIT_COUNT)).astype(np.uint32)
    hashes = _mix_bits(keys ^ salts[peaks // band.shape[1]])
    times = first_center + (positions % band.shape[1] - _PADDING) * 2.0**octave
    return _keep_smallest(hashes, times, 2.0**octave / 2, _HASHES_PER_BAND)


def _encode_signs(
    band: FloatArray, positions: FloatArray, polarities: FloatArray, sign_radius: int
) -> Array:
    """Return a bit for each sign around each of `positions`, after a leading one."""
    left_indices = positions.astype(np.intp)
    right_weights = (positions - left_indices).astype(np.float32) * polarities
    left_weights = polarities - right_weights
    codes = np.ones(len(positions), np.uint32)
    # Interleaved as complex numbers, both neighbors of a position take one indexing operation.
    neighbors = np.stack([band[:-1], band[1:]], axis=1).view(np.complex64).ravel()
    first_indices = left_indices - 2 * sign_radius
    for shift in range(0, 4 * sign_radius + 1, 2):
        if shift != 2 * sign_radius:
            pairs = neighbors[shift:].take(first_indices)
            codes += codes
            codes += pairs.real * left_weights + pairs.imag * right_weights > _RELATIVE_NOISE_FLOOR
    return codes


def _compute_value_hashes(
    signals: list[tuple[FloatArray, FloatArray]], salts: Array, step: float
) -> Array:
    hash_parts = []
    time_parts = []
    sample_count = sum(len(time) for time, _ in signals)
    # Hashes are uniform, so the smallest are under this bound, and few need to be sorted.
    upper_bound = min(2**32 - 1, 2**32 * 64 * _VALUE_HASH_COUNT // sample_count)
    for (time, values), salt in zip(signals, salts, strict=True):
        # Single precision, so that a CSV export matches the Parquet file that it came from.
        hashes = values.astype(np.float32).view(np.uint32)
        # One multiplication mixes the high bits, which decide the order.
        hashes ^= salt
        hashes *= _HASH_MULTIPLIER
        indices = np.flatnonzero(hashes <= upper_bound)
        hash_parts.append(hashes[indices])
        time_parts.append(time[indices])
    # A value that occurs twice has no one time.
    hashes, indices, counts = np.unique(
        np.concatenate(hash_parts), return_index=True, return_counts=True
    )
    times = np.concatenate(time_parts)[indices]
    return _keep_smallest(hashes[counts == 1], times[counts == 1], step / 2, _VALUE_HASH_COUNT)


def _keep_smallest(hashes: Array, times: FloatArray, tolerance: float, count: int) -> Array:
    """Return the `count` smallest distinct hashes, each with its first time."""
    if len(hashes) > 16 * count:
        is_small = hashes <= np.partition(hashes, 8 * count)[8 * count]
        hashes = hashes[is_small]
        times = times[is_small]
    distinct_hashes, first_indices = np.unique(hashes, return_index=True)
    entries = np.empty(min(count, len(distinct_hashes)), SIGNATURE_DTYPE)
    entries["hash"] = distinct_hashes[:count]
    entries["time"] = times[first_indices[:count]]
    entries["tolerance"] = tolerance
    return entries


def _mix_bits(keys: Array) -> Array:
    """Apply a bijective multiply-xorshift hash to uint32 `keys`, in place."""
    keys *= _HASH_MULTIPLIER
    keys ^= keys >> np.uint32(15)
    keys *= np.uint32(0x85EBCA6B)
    return keys
