"""A disruption study's rows: the input columns, then whether the plasma mask selects the row."""

import numpy as np

from fusion_core.arrays import BoolArray
from fusion_core.config.device import TableSchema
from fusion_core.disruption.config import DisruptionDatasetConfig
from fusion_core.errors import DataError
from fusion_core.models.input_pipeline import InputPipeline
from fusion_core.preprocessing.plasma_mask import PlasmaMask
from fusion_core.preprocessing.resampling import (
    ResampledShot,
    compute_grid_times,
    validate_time_base,
)
from fusion_core.shots.shot import Shot


def resample_shot(
    shot: Shot, config: DisruptionDatasetConfig, table_schema: TableSchema
) -> ResampledShot:
    """Take each signal's last sample. A mean would reveal the record's sampling rate."""
    validate_time_base(config, shot.time)
    signal_names = list(table_schema.signals)
    pipeline = InputPipeline(config, signal_names)
    rows = pipeline.push(shot.time, shot.stack_signals(signal_names))
    is_selected = PlasmaMask(config, signal_names, config.min_current_a).push(rows)
    values = np.column_stack([rows, is_selected])
    return ResampledShot(shot.number, pipeline.first_step, values, shot.outcome)


def preprocess_shot(
    shot: Shot, config: DisruptionDatasetConfig, table_schema: TableSchema
) -> ResampledShot:
    """Resample a labeled shot, or raise `DataError` if it has no rows to score."""
    resampled = resample_shot(shot, config, table_schema)
    is_scored = get_scored_mask(resampled)
    if config.flat_top:
        times_s = compute_grid_times(resampled.first_step, len(is_scored), config.dt_s)[is_scored]
        t_disrupt = shot.outcome and shot.outcome.t_disrupt
        span_s = config.flat_top.span_ms / 1e3
        if not len(times_s):
            raise DataError(f"no flat-top at flat_top.tolerance={config.flat_top.tolerance:g}")
        if isinstance(t_disrupt, float) and not (abs(t_disrupt - span_s - times_s) <= span_s).any():
            raise DataError(f"the disruption at {t_disrupt:g} s is outside the flat-top")
    if not is_scored.any():
        raise DataError(
            f"no plasma (peak current {shot.peak_current / 1e3:.4g} kA, and min_current_a is "
            f"{config.min_current_a / 1e3:.4g} kA)"
        )
    return resampled


def get_all_missing_mask(shot: ResampledShot) -> BoolArray:
    """Mark the rows at which every input is missing."""
    is_missing = np.isnan(shot.values[:, 0])
    is_missing[is_missing] = np.isnan(shot.values[is_missing, :-1]).all(1)
    return is_missing


def get_scored_mask(shot: ResampledShot) -> BoolArray:
    return (shot.values[:, -1] > 0) & ~get_all_missing_mask(shot)
