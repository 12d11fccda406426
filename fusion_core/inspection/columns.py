"""Classification of columns into signals and those that must not be model inputs."""

import re
from dataclasses import dataclass

import numpy as np
import polars as pl

from fusion_core.arrays import FloatArray
from fusion_core.ingestion.summary import detect_quality_flag
from fusion_core.inspection.sampling import DatasetSample
from fusion_core.leakage.label_leakage import predicts_state_label
from fusion_core.shots.categories import normalize_category

_LABEL_NAME = re.compile(
    r"label|disrupt|alarm|quench|annotat"
    r"|(?<![a-z])(ttd|tag|state|class|regime|target|marked|marker)(?![a-z])|^mode$"
)
_INDEX_NAME = re.compile(r"idx|index|unnamed.*|__index.*|shot.*|meta/.*")
_MAX_CLASS_COUNT = 12
_MAX_TESTED_ROW_COUNT = 12_000
_SHOT_INDEX = "__shot_index__"


@dataclass(frozen=True)
class ColumnSummary:
    """Times are in the files' own unit. `exclusion_reason` is empty for a signal."""

    name: str
    missing_fraction: float
    step: float
    longest_gap: float
    is_in_every_shot: bool
    quality_flag: str
    exclusion_reason: str


def find_state_column(sample: DatasetSample) -> str | None:
    """Return the label column with the most classes, up to `_MAX_CLASS_COUNT`."""
    class_counts = {}
    for name in sample.list_columns():
        key = name.casefold()
        if _LABEL_NAME.search(key) and not re.search("disrupt|alarm|quench|^meta/", key):
            codes = list_codes(sample, name)
            # A smoothed label has fractions.
            has_fractions = any(re.match(r"-?\d[.e]", code) for code in codes)
            if 2 <= len(codes) <= _MAX_CLASS_COUNT and not has_fractions:
                class_counts[name] = len(codes)
    return max(class_counts, key=class_counts.__getitem__, default=None)


def list_codes(sample: DatasetSample, name: str) -> list[str]:
    """Return the normalized distinct values of column `name`."""
    columns = (shot[name].drop_nulls().unique() for shot in sample.shots if name in shot)
    return sorted({normalize_category(cell) for column in columns for cell in column.head(1000)})


def summarize_columns(sample: DatasetSample) -> list[ColumnSummary]:
    """Return the sampling, quality and role of every column other than time and shot."""
    state_column = find_state_column(sample)
    rows = pl.concat(
        (shot.with_columns(pl.lit(i).alias(_SHOT_INDEX)) for i, shot in enumerate(sample.shots)),
        how="diagonal_relaxed",
    )
    return [
        _summarize_column(
            sample, name, _find_exclusion_reason(rows, sample.time_column, name, state_column)
        )
        for name in sample.list_columns()
    ]


def _summarize_column(sample: DatasetSample, name: str, exclusion_reason: str) -> ColumnSummary:
    shots = [shot for shot in sample.shots if name in shot]
    times = [shot[sample.time_column].to_numpy() for shot in shots]
    own_times = [
        time[shot[name].is_not_null().to_numpy()] for time, shot in zip(times, shots, strict=True)
    ]
    steps = np.concatenate([np.diff(time) for time in own_times])
    flags = [
        detect_quality_flag(time, shot[name].to_numpy())
        for time, shot in zip(times, shots, strict=True)
        if shot[name].dtype != pl.String
    ]
    flag = max(flags, default="")
    return ColumnSummary(
        name=name,
        missing_fraction=float(
            np.mean(list(map(_compute_missing_fraction, times, own_times, strict=True)))
        ),
        step=float(np.median(steps)) if len(steps) else np.nan,
        longest_gap=float(steps.max()) if len(steps) else np.nan,
        is_in_every_shot=len(shots) == len(sample.shots),
        quality_flag=f"{flag} in {flags.count(flag)} of {len(shots)} shots" if flag else "",
        exclusion_reason=exclusion_reason,
    )


def _compute_missing_fraction(time: FloatArray, own_time: FloatArray) -> float:
    """Return the fraction of the record that a signal lacks, at the signal's own sampling rate."""
    if len(own_time) < 2:
        return 1.0
    step = np.median(np.diff(own_time))
    expected_count = min(len(time), np.ptp(time) // step + 1 if step else np.inf)
    return max(0.0, float(1 - len(own_time) / expected_count))


def _find_exclusion_reason(
    rows: pl.DataFrame, time_column: str, name: str, state_column: str | None
) -> str:
    if _LABEL_NAME.search(name.casefold()):
        return "named like a label"
    if _INDEX_NAME.fullmatch(name.casefold()):
        return "an index or shot metadata"
    if rows[name].dtype == pl.String:
        return "holds text"
    rows = rows[list({_SHOT_INDEX, time_column, name, state_column or time_column})]
    rows = rows.filter(rows[name].is_finite())
    rows = rows.gather_every(len(rows) // _MAX_TESTED_ROW_COUNT + 1)
    if rows.is_empty():
        return "has no values"
    if reason := _find_non_signal_pattern(rows, time_column, name):
        return reason
    if state_column and len(labeled := rows.filter(rows[state_column].is_not_null())):
        codes = labeled[state_column].rank("dense").to_numpy()
        if predicts_state_label(labeled[name].to_numpy(), codes):
            return f"predicts {state_column} (possible label leakage)"
    return ""


def _find_non_signal_pattern(rows: pl.DataFrame, time_column: str, name: str) -> str:
    shots = [shot for shot in rows.partition_by(_SHOT_INDEX) if shot[name].n_unique() > 1]
    if not shots:
        return "constant within each shot"
    if all(_is_linear(shot[time_column].to_numpy(), shot[name].to_numpy()) for shot in shots):
        return "linear in time"
    values = rows[name].to_numpy()
    if np.isin(values, (0, 1)).mean() > 0.8 and values.min() >= 0 and values.max() <= 1:
        return "a binary flag (possible label leakage)"
    if np.isin(values, np.arange(-1, _MAX_CLASS_COUNT)).all():
        return "class codes (possible label leakage)"
    return ""


def _is_linear(time: FloatArray, values: FloatArray) -> bool:
    return len(time) > 5 and bool(np.ptp(time)) and abs(np.corrcoef(time, values)[0, 1]) > 1 - 1e-7
