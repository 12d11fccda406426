"""Labels and metadata from the columns of a shot's own table."""

from dataclasses import replace

import numpy as np
import polars as pl

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.config.device import DeviceConfig, ElmLabelConfig, StateLabelConfig
from fusion_core.errors import DataError
from fusion_core.shots.categories import normalize_category
from fusion_core.shots.shot import UNLABELED, Outcome, Shot

COUNTDOWN_ORIGIN = "column"
CONSTANT_ORIGIN = "constant column"
_MISSING_CODES = frozenset({"nan", "na", "n/a", "#n/a", "null", "none"})


def attach_column_labels(shot: Shot, rows: pl.DataFrame, device: DeviceConfig) -> Shot:
    """Return `shot` with the labels and metadata in `rows`, which has one row per sample."""
    cells = {key: rows[key].drop_nulls() for key in device.metadata.columns if key in rows}
    metadata = {
        normalize_category(key).removeprefix("meta/"): normalize_category(column[0])
        for key, column in cells.items()
        if len(column)
    }
    shot = replace(shot, metadata=metadata)
    if device.states and device.states.shot_column in rows.columns:
        shot = replace(shot, states=_parse_states(rows[device.states.column], device.states))
    if (labels := device.disruptions) and labels.shot_column in rows.columns:
        column = rows[str(labels.shot_column)]
        shot = replace(shot, outcome=_parse_outcome(column, shot.time, labels.seconds_per_unit))
    if device.elms and device.elms.shot_column in rows.columns:
        column = rows[str(device.elms.shot_column)]
        shot = replace(shot, elm_times=_parse_elm_markers(column, shot.time, device.elms))
    return shot


def map_state_codes(config: StateLabelConfig) -> dict[str, int]:
    """Map each normalized code of `config` to its class index, or to `UNLABELED`."""
    unlabeled_codes = dict.fromkeys(map(normalize_category, config.unlabelled), UNLABELED)
    return unlabeled_codes | {
        normalize_category(code): config.class_names.index(name)
        for code, name in config.classes.items()
    }


def _parse_states(column: pl.Series, config: StateLabelConfig) -> IntArray:
    class_indices = map_state_codes(config)
    codes = {cell: normalize_category(cell) for cell in column.drop_nulls().unique()}
    if unknown_codes := set(codes.values()) - class_indices.keys() - _MISSING_CODES:
        raise DataError(
            f"column {column.name} holds {min(unknown_codes)}. Add that code to the device's "
            "states.classes or states.unlabelled"
        )
    indices = {cell: class_indices.get(code, UNLABELED) for cell, code in codes.items()}
    return column.replace_strict(indices, default=UNLABELED, return_dtype=pl.Int8).to_numpy()


def _parse_outcome(column: pl.Series, time: FloatArray, seconds_per_unit: float) -> Outcome:
    """Accept the time until the disruption, or a constant disruption time."""
    values = column.cast(pl.Float64).to_numpy() * seconds_per_unit
    is_finite = np.isfinite(values)
    if not is_finite.any():
        return Outcome(t_disrupt=None, origin=COUNTDOWN_ORIGIN)
    values = values[is_finite]
    time = time[is_finite]
    if len(values) > 1 and np.ptp(values) == 0:
        return Outcome(t_disrupt=round(values[0], 9), origin=CONSTANT_ORIGIN)
    low, t_disrupt, high = np.quantile(time + values, [0.1, 0.5, 0.9])
    if high - low > 0.1 * np.ptp(time):
        raise DataError(
            f"column {column.name} is neither constant nor a countdown to one time. It must hold "
            "the disruption time or the time until it, in disruptions.unit, and be empty in a "
            "normal shot"
        )
    return Outcome(t_disrupt=round(t_disrupt, 9), origin=COUNTDOWN_ORIGIN)


def _parse_elm_markers(
    column: pl.Series, time: FloatArray, config: ElmLabelConfig
) -> FloatArray | None:
    """Return the time of the first sample of each run of marked samples."""
    codes = {cell: normalize_category(cell) for cell in column.drop_nulls().unique()}
    codes = {cell: code for cell, code in codes.items() if code not in _MISSING_CODES}
    if not codes:
        return None
    marker_codes = set(map(normalize_category, config.codes)) or set(codes.values()) - {"0"}
    marker_cells = [cell for cell, code in codes.items() if code in marker_codes]
    is_marked = column.is_in(marker_cells).fill_null(value=False).to_numpy()
    return time[np.diff(is_marked.astype(np.int8), prepend=0) > 0]
