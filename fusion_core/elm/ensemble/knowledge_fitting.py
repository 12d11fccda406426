"""Build the case memory and the physics pathway from labeled shots."""

from collections.abc import Sequence

import numpy as np

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.elm.config import ElmDatasetConfig
from fusion_core.elm.ensemble.features import (
    FeatureSpec,
    compute_raw_features,
    mark_features,
    normalize_block,
)
from fusion_core.elm.ensemble.knowledge import (
    CaseMemory,
    compute_keys,
    compute_physics_inputs,
    fit_physics_weights,
    scale_evidence,
)
from fusion_core.elm.ensemble.preprocessing import RowLayout
from fusion_core.elm.labels import get_labels
from fusion_core.preprocessing.resampling import ResampledShot, compute_grid_times

_CASE_COUNT = 2000
_KEY_FEATURES = ("level", "from_start")


def fit_knowledge(
    config: ElmDatasetConfig,
    layout: RowLayout,
    spec: FeatureSpec,
    shots: Sequence[ResampledShot],
    member_shots: Sequence[Sequence[int]],
    class_count: int,
) -> tuple[CaseMemory, FloatArray]:
    """Return cases spread evenly over shots and their classes, and the physics weights."""
    cases_per_class = -(-_CASE_COUNT // (len(shots) * class_count))
    parts = []
    for shot in shots:
        labels = get_labels(shot)
        rows = _select_case_rows(labels, cases_per_class)
        features = compute_raw_features(spec, layout.select_feature_inputs(shot.values))[rows]
        times_s = compute_grid_times(shot.first_step, len(labels), config.dt_s)[rows]
        evidence = layout.select_evidence(shot.values)[rows]
        parts.append((features, evidence, labels[rows], np.full(len(rows), shot.number), times_s))
    features, evidence, labels, numbers, times_s = map(np.concatenate, zip(*parts, strict=True))
    normalize_block(spec.normalization, features)
    evidence_ranges = _fit_evidence_ranges(evidence)
    evidence = scale_evidence(evidence_ranges, evidence)
    key_features = np.flatnonzero(mark_features(spec, _KEY_FEATURES))
    keys = compute_keys(evidence, features[:, key_features])
    inputs = compute_physics_inputs(config.definitions, evidence)
    row_masks = [np.isin(numbers, training_shots) for training_shots in member_shots]
    return (
        CaseMemory(keys, labels, numbers, times_s, evidence_ranges, key_features),
        fit_physics_weights(inputs, labels, class_count, row_masks),
    )


def _select_case_rows(labels: IntArray, cases_per_class: int) -> IntArray:
    selected_rows = []
    for label in np.unique(labels[labels >= 0]):
        rows = np.flatnonzero(labels == label)
        count = min(cases_per_class, len(rows))
        selected_rows.append(rows[((np.arange(count) + 0.5) * len(rows) / count).astype(int)])
    return np.concatenate(selected_rows)


def _fit_evidence_ranges(evidence: FloatArray) -> FloatArray:
    ranges = np.zeros((2, evidence.shape[1]), np.float32)
    for index, values in enumerate(evidence.T):
        if len(finite_values := values[np.isfinite(values)]):
            ranges[:, index] = np.quantile(finite_values, [0.01, 0.99])
    return ranges
