"""A model's record of its training inputs, for the input check and for drift detection."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from fusion_core.arrays import Array, BoolArray, FloatArray
from fusion_core.config.study import ResamplingConfig
from fusion_core.datasets.dataset import Dataset
from fusion_core.models import input_limits
from fusion_core.models.input_check import CheckState, create_check_state
from fusion_core.preprocessing.plasma_mask import create_plasma_masks
from fusion_core.preprocessing.resampling import ResampledShot
from fusion_core.storage.hashing import hash_text
from fusion_core.storage.tensors import load_arrays, save_arrays

STATISTIC_NAMES = ("level", "spread", "missing share")
_MEDIAN, _SPREAD, _MISSING_FRACTION, _MAGNITUDE_90, _MAGNITUDE_99 = range(5)
_PROFILE_FILE = "profile.safetensors"
_MAX_SHOT_COUNT = 200
_MAX_ROW_COUNT = 2000


@dataclass(frozen=True)
class InputProfile:
    """`statistics` has the shape (shots, signals, 5); see `compute_signal_statistics`.

    Without a signal that `required_mask` marks, a row is not scored.
    """

    statistics: FloatArray
    required_mask: BoolArray
    sampling_step_s: float
    median_row_count: float
    record_limits: Array
    signal_limits: Array

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, shots: Sequence[int], config: ResamplingConfig, required: BoolArray
    ) -> Self:
        """Profile the training `shots`. `required` marks the signals that the model depends on."""
        sample = [dataset[shot] for shot in sorted(shots, key=hash_text)[:_MAX_SHOT_COUNT]]
        signal_names = list(dataset.data_schema.table_schema.signals)
        statistics = np.array([compute_signal_statistics(s, len(signal_names)) for s in sample])
        steps_s = [dataset.index.shards[shot].sampling_step_s for shot in shots]
        # A model has learned to do without a signal that training shots often lack.
        is_rarely_missing = (statistics[..., _MISSING_FRACTION] > 0.5).mean(0) < 0.1
        return cls(
            statistics,
            required & is_rarely_missing,
            max(config.dt_s, *steps_s),
            float(np.median([len(shot.values) for shot in sample])),
            *_fit_limits(sample, config, signal_names),
        )

    def restrict_required(self, required: BoolArray) -> Self:
        """Return a profile that requires only those of its signals that `required` marks too."""
        return replace(self, required_mask=self.required_mask & required)

    def get_magnitude_range(self, column: int) -> tuple[float, float]:
        """Return the range of a signal's typical peak magnitudes over the training shots."""
        statistics = self.statistics[:, column]
        lowest = np.fmin.reduce(statistics[:, _MAGNITUDE_90])
        return lowest, np.fmax.reduce(statistics[:, _MAGNITUDE_99])

    def create_check_state(
        self, config: ResamplingConfig, signal_names: Sequence[str]
    ) -> CheckState:
        record_limits = self.record_limits.copy()
        signal_limits = self.signal_limits.copy()
        signal_limits["is_required"] = self.required_mask
        record_limits["min_high_length"] = self.median_row_count / 4
        record_limits["max_interval_steps"] = np.fmax(
            record_limits["max_interval_steps"],
            input_limits.SLOW_FACTOR * self.sampling_step_s / config.dt_s,
        )
        if "ip" in signal_names:
            signal_limits["has_fixed_scale"][signal_names.index("ip")] = True
        record_limits["current_column"] = _find_current_column(config, signal_names)
        return create_check_state(record_limits, signal_limits)

    def save(self, model_directory: Path) -> None:
        arrays = {
            "traits": self.statistics,
            "needed": self.required_mask,
            "step": np.array(self.sampling_step_s),
            "rows": np.array(self.median_row_count),
        }
        for limits in (self.record_limits, self.signal_limits):
            arrays |= {f"limits.{name}": limits[name] for name in limits.dtype.names or ()}
        save_arrays(model_directory / _PROFILE_FILE, arrays)

    @classmethod
    def load(cls, model_directory: Path) -> Self:
        """Limits that the file lacks, as in format 1, are derived from its statistics."""
        arrays = load_arrays(model_directory / _PROFILE_FILE)
        median_row_count = arrays["rows"].item()
        all_limits = _derive_limits(arrays["traits"], median_row_count)
        for limits in all_limits:
            for name in limits.dtype.names or ():
                limits[name] = arrays.get(f"limits.{name}", limits[name])
        step_s = arrays["step"].item()
        return cls(arrays["traits"], arrays["needed"], step_s, median_row_count, *all_limits)


def compute_signal_statistics(shot: ResampledShot, signal_count: int) -> FloatArray:
    """Return each signal's median, 10-90% range, missing fraction, and 90% and 99% magnitudes."""
    statistics = np.full((signal_count, 5), np.nan)
    rows = shot.values[:: len(shot.values) // _MAX_ROW_COUNT + 1, :signal_count]
    for result, column in zip(statistics, rows.T.astype(float), strict=True):
        values = np.sort(column[~np.isnan(column)])
        result[_MISSING_FRACTION] = 1 - len(values) / len(column)
        if len(values):
            ranks = (np.array([0.1, 0.5, 0.9, 0.99]) * len(values)).astype(int)
            result[_MEDIAN] = values[ranks[1]]
            result[_SPREAD] = values[ranks[2]] - values[ranks[0]]
            result[[_MAGNITUDE_90, _MAGNITUDE_99]] = np.sort(np.abs(values))[ranks[2:]]
    return statistics


def _find_current_column(config: ResamplingConfig, signal_names: Sequence[str]) -> int:
    """Return the column of `ip` if it decides which rows are scored, and otherwise -1."""
    threshold_a = config.plasma_threshold_a
    is_masked = threshold_a is not None and (threshold_a or config.flat_top)
    return signal_names.index("ip") if is_masked else -1


def _fit_limits(
    shots: Sequence[ResampledShot], config: ResamplingConfig, signal_names: Sequence[str]
) -> tuple[Array, Array]:
    record_limits, signal_limits = input_limits.create_permissive_limits(len(signal_names))
    masked_shots = [
        (shot.values[:, : len(signal_names)], has_plasma)
        for shot in shots
        if (has_plasma := create_plasma_masks(config, signal_names)[0].push(shot.values)).any()
    ]
    for column, limits in enumerate(signal_limits):
        series = [rows[:, column][has_plasma] for rows, has_plasma in masked_shots]
        input_limits.fit_signal_limits(limits, series)
    sample_counts = [shot.sample_counts for shot in shots if shot.sample_counts is not None]
    if sample_counts:
        input_limits.fit_clock_limits(record_limits, sample_counts)
    if (current_column := _find_current_column(config, signal_names)) >= 0:
        input_limits.fit_pre_plasma_limits(
            record_limits, signal_limits, masked_shots, current_column
        )
    return record_limits, signal_limits


def _derive_limits(statistics: FloatArray, median_row_count: float) -> tuple[Array, Array]:
    """Return limits from whole-shot statistics, which cannot judge a record's first quarter."""
    record_limits, limits = input_limits.create_permissive_limits(statistics.shape[1])
    statistics = np.nan_to_num(statistics)
    peaks = statistics[..., _MAGNITUDE_99].max(0)
    missing_fractions = statistics[..., _MISSING_FRACTION]
    limits["is_usually_present"] = missing_fractions.mean(0) < 0.1
    limits["max_missing_length"] = median_row_count * np.maximum(0.25, missing_fractions.max(0))
    limits["high_magnitude"] = np.where(peaks > 0, input_limits.HIGH_FACTOR * peaks, np.inf)
    limits["min_magnitude"] = statistics[..., _MAGNITUDE_90].min(0) / input_limits.LOW_FACTOR
    limits["max_initial_low_length"] = median_row_count / 8
    limits["invalid_initial_low_length"] = median_row_count / 4
    return record_limits, limits
