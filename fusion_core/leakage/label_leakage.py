"""Find values that predict a label by themselves, which more often is a leak than a discovery."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.datasets.dataset import Dataset
from fusion_core.datasets.selection import ShotSelection
from fusion_core.datasets.splits import TRAIN, VALIDATION
from fusion_core.leakage.findings import LeakageFinding, compute_two_sided_auc
from fusion_core.storage.hashing import hash_text

if TYPE_CHECKING:
    from fusion_core.preprocessing.resampling import ResampledShot

MAX_SHOT_COUNT = 600
_SHOT_AUC_LIMIT = 0.95
_ROW_AUC_LIMIT = 0.999
_STATE_ACCURACY_LIMIT = 0.98
_ROWS_PER_SHOT = 500
_FINAL_ROW_FRACTION = 0.05
_BIN_COUNT = 64
# A value that is constant for longer is a physical state, such as heating that is switched off.
_MAX_UPDATE_INTERVAL_STEPS = 100


def detect_label_leakage(
    dataset: Dataset, selection: ShotSelection, dt_s: float
) -> list[LeakageFinding]:
    """Test each signal's values on development shots. The last column is a mask or the states."""
    shots = _sample_development_shots(dataset)
    if any(selection.shots[shot].outcome for shot in shots):
        return [
            *_detect_record_leakage(selection, shots),
            *_detect_event_leakage(dataset, shots, dt_s),
        ]
    rows = np.concatenate([_subsample_labeled_rows(dataset[shot].values) for shot in shots])
    return [
        LeakageFinding(subject=f"the value of {name}", strength=accuracy, shot_count=len(shots))
        for name, values in zip(dataset.data_schema.table_schema.signals, rows.T, strict=False)
        if (accuracy := round(compute_state_accuracy(values, rows[:, -1]), 4))
        >= _STATE_ACCURACY_LIMIT
    ]


def detect_state_acquisition_leakage(dataset: Dataset) -> Iterator[LeakageFinding]:
    """Yield the signals whose missing values or update rate identify a state."""
    shots = _sample_development_shots(dataset)
    names = list(dataset.data_schema.table_schema.signals)
    rows = np.concatenate([_describe_row_acquisition(dataset[shot], len(names)) for shot in shots])
    state_masks = [rows[:, -1] == state for state in np.unique(rows[:, -1])]
    for column, name in enumerate(names):
        for subject, values in (
            (f"where {name} is missing", rows[:, column]),
            (f"the sampling rate of {name}", rows[:, len(names) + column]),
        ):
            auc = max((compute_two_sided_auc(values, mask) for mask in state_masks), default=0)
            if auc >= _SHOT_AUC_LIMIT:
                yield LeakageFinding(
                    subject=subject, strength=round(auc, 4), shot_count=len(shots), fails_audit=True
                )
                break


def compute_state_accuracy(values: FloatArray, labels: IntArray | FloatArray) -> float:
    """Return the balanced accuracy of predicting each sample's class from its value's bin."""
    finite_values = values[~np.isnan(values)]
    edges = np.unique(finite_values)
    if len(edges) > _BIN_COUNT:
        edges = np.quantile(finite_values, np.arange(1, _BIN_COUNT) / _BIN_COUNT)
    classes, class_indices = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        return 0.0
    cells = np.searchsorted(edges, values) * len(classes) + class_indices
    counts = np.bincount(cells, minlength=(len(edges) + 1) * len(classes)).reshape(-1, len(classes))
    return float((counts / counts.sum(0)).max(1).sum() / len(classes))


def predicts_state_label(values: FloatArray, labels: IntArray) -> bool:
    return compute_state_accuracy(values, labels) >= _STATE_ACCURACY_LIMIT


def _sample_development_shots(dataset: Dataset) -> list[int]:
    shots = dataset.exclude_adopted(dataset.list_shots(TRAIN, VALIDATION))
    return sorted(shots, key=hash_text)[:MAX_SHOT_COUNT]


def _subsample_labeled_rows(rows: FloatArray) -> FloatArray:
    rows = rows[:: len(rows) // _ROWS_PER_SHOT + 1]
    return rows[rows[:, -1] >= 0]


def _describe_row_acquisition(shot: ResampledShot, signal_count: int) -> FloatArray:
    """Return sampled rows of: each signal's missing flag, its update interval, and the label."""
    indices = np.arange(0, len(shot.values), len(shot.values) // _ROWS_PER_SHOT + 1)
    indices = indices[shot.values[indices, -1] >= 0]
    intervals = np.empty((len(indices), signal_count))
    for column in range(signal_count):
        values = shot.values[:, column]
        updates = np.r_[0, 1 + np.flatnonzero(values[1:] != values[:-1]), len(values)]
        intervals[:, column] = np.diff(updates)[np.searchsorted(updates, indices, "right") - 1]
    is_missing = np.isnan(shot.values[indices, :signal_count])
    intervals[is_missing | (intervals > _MAX_UPDATE_INTERVAL_STEPS)] = np.nan
    return np.column_stack([is_missing, intervals, shot.values[indices, -1]])


def _detect_record_leakage(
    selection: ShotSelection, shots: Sequence[int]
) -> Iterator[LeakageFinding]:
    selected_shots = [selection.shots[shot] for shot in shots]
    is_disruptive = np.array([selected.classes == (1,) for selected in selected_shots])
    properties = {
        "the length of the record": np.array([s.duration_s for s in selected_shots]),
        "the finest sampling step": np.log2([s.finest_step_s for s in selected_shots]).round(),
    }
    for subject, values in properties.items():
        if (auc := compute_two_sided_auc(values, is_disruptive)) >= _SHOT_AUC_LIMIT:
            yield LeakageFinding(
                subject=subject, strength=round(auc, 4), shot_count=len(shots), is_input=False
            )


def _detect_event_leakage(
    dataset: Dataset, shots: Sequence[int], dt_s: float
) -> Iterator[LeakageFinding]:
    is_disruptive = np.array([dataset.index.shards[shot].classes == (1,) for shot in shots])
    lengths = np.array([len(_find_plasma_rows(dataset[shot], dt_s)) for shot in shots])
    # Means are taken over a common early span, since only normal shots go on to ramp down.
    span = int(np.quantile(lengths[is_disruptive] if is_disruptive.any() else lengths, 0.25)) + 1
    samples = np.array([_sample_plasma_rows(dataset[shot], dt_s, None) for shot in shots])
    early_samples = np.array([_sample_plasma_rows(dataset[shot], dt_s, span) for shot in shots])
    means = np.ma.masked_invalid(early_samples).mean(1, dtype=float).filled(np.nan)
    is_final_row = np.arange(_ROWS_PER_SHOT) >= (1 - _FINAL_ROW_FRACTION) * _ROWS_PER_SHOT
    is_positive_row = np.outer(is_disruptive, is_final_row).ravel()
    for column, name in enumerate(dataset.data_schema.table_schema.signals):
        values = samples[..., column]
        for subject, statistic, is_positive, limit in (
            (f"the mean of {name}", means[:, column], is_disruptive, _SHOT_AUC_LIMIT),
            (f"the value of {name}", values.ravel(), is_positive_row, _ROW_AUC_LIMIT),
        ):
            if (auc := compute_two_sided_auc(statistic, is_positive)) >= limit:
                yield LeakageFinding(subject=subject, strength=round(auc, 4), shot_count=len(shots))


def _sample_plasma_rows(shot: ResampledShot, dt_s: float, span: int | None) -> FloatArray:
    rows = _find_plasma_rows(shot, dt_s)[:span]
    return shot.values[rows[np.linspace(0, len(rows) - 1, _ROWS_PER_SHOT).astype(int)]]


def _find_plasma_rows(shot: ResampledShot, dt_s: float) -> IntArray:
    """Return the indices of the rows with plasma before any disruption, or else of the first."""
    end_s = shot.outcome.t_disrupt if shot.outcome else None
    end = None if end_s is None else max(0, int(end_s / dt_s) - shot.first_step)
    rows = np.flatnonzero(shot.values[:end, -1])
    return rows if len(rows) else np.zeros(1, int)
