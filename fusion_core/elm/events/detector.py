"""Select the ELMs among the peaks of a D-alpha trace."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
from scipy import ndimage

from fusion_core.arrays import FloatArray
from fusion_core.elm.events.candidates import FEATURE_NAMES, Candidates, find_candidates
from fusion_core.elm.events.parameters import ElmDetector

DEFAULT_DETECTOR_PATH = Path(__file__).with_name("default_detector.json")
_MIN_STEP_S = 1e-4
# The analysis steps that are tried, as multiples of the smallest. Large machines have slow ELMs.
_STEP_FACTORS = (3, 9)
# A longer step is used if it finds this many ELMs, and this many times those of the shorter one.
_MIN_SLOW_ELM_COUNT = 5
_MIN_SLOW_ELM_RATIO = 1.5
# State probabilities are averaged over these numbers of milliseconds to each side of a peak.
_STATE_RADII_MS = (0.5, 10)


@dataclass(frozen=True)
class ElmEvents:
    """One entry per ELM. Times are in seconds, and `sizes` are in the unit of the trace."""

    peak_times: FloatArray
    onset_times: FloatArray
    sizes: FloatArray


@cache
def load_default_detector() -> ElmDetector:
    """Return the detector that needs no labels."""
    return ElmDetector.model_validate_json(DEFAULT_DETECTOR_PATH.read_bytes())


def detect_elms(
    time: FloatArray,
    dalpha: FloatArray,
    detector: ElmDetector | None = None,
    predictions: pl.DataFrame | None = None,
) -> ElmEvents:
    """Return the ELMs of one shot. `dalpha` may have NaN, and any gain, offset or sign.

    A `detector` that was fitted with state probabilities reads them from `predictions`.
    """
    detector = detector or load_default_detector()
    candidates = find_elm_candidates(time, dalpha)
    is_elm = detector.compute_scores(create_features(candidates, predictions)) > 0
    return ElmEvents(
        candidates.peak_times[is_elm], candidates.onset_times[is_elm], candidates.sizes[is_elm]
    )


def find_elm_candidates(time: FloatArray, dalpha: FloatArray) -> Candidates:
    """Return the candidates at the analysis step that suits the duration of the shot's ELMs."""
    is_finite = np.isfinite(dalpha)
    time = np.asarray(time[is_finite], float)
    dalpha = _correct_polarity(np.asarray(dalpha[is_finite], float))
    sampling_step_s = float(np.median(np.diff(time))) if len(time) > 1 else 0.0
    min_step_s = max(_MIN_STEP_S, sampling_step_s / 2)
    selected = find_candidates(time, dalpha, min_step_s)
    for factor in _STEP_FACTORS:
        if factor * _MIN_STEP_S > min_step_s:
            slower = find_candidates(time, dalpha, factor * _MIN_STEP_S)
            min_count = max(_MIN_SLOW_ELM_COUNT, _MIN_SLOW_ELM_RATIO * _count_elms(selected))
            selected = slower if _count_elms(slower) >= min_count else selected
    return selected


def create_features(
    candidates: Candidates, predictions: pl.DataFrame | None = None
) -> dict[str, FloatArray]:
    """Return the shape features, the absolute size, and the nearby state probabilities."""
    features = dict(zip(FEATURE_NAMES, candidates.features.T, strict=True))
    features["log_size"] = np.log(np.maximum(candidates.sizes, np.finfo(float).tiny))
    if predictions is None:
        return features
    grid_times = predictions["time"].to_numpy()
    step_ms = 1e3 * np.ptp(grid_times) / max(1, len(grid_times) - 1) or 1.0
    for column in predictions.select("^p_.*$"):
        probabilities = column.fill_nan(0).fill_null(0).to_numpy()
        for radius_ms in _STATE_RADII_MS:
            means = ndimage.uniform_filter1d(probabilities, 2 * round(radius_ms / step_ms) + 1)
            name = f"{column.name} within {radius_ms:g} ms"
            features[name] = np.interp(candidates.peak_times, grid_times, means)
    return features


def _count_elms(candidates: Candidates) -> int:
    scores = load_default_detector().compute_scores(create_features(candidates))
    return int(np.count_nonzero(scores > 0))


def _correct_polarity(dalpha: FloatArray) -> FloatArray:
    """Negate a trace that is mostly negative with downward tails, as a photomultiplier's is."""
    if not len(dalpha):
        return dalpha
    low, median, high = np.quantile(dalpha, [0.001, 0.5, 0.999])
    is_inverted = median < 0 and median - low > high - median
    return -dalpha if is_inverted else dalpha
