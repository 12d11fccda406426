"""Past shots that resemble a shot: by the champion's knowledge base, or else by their signals."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from pydantic import BaseModel

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.datasets.splits import TEST
from fusion_core.preprocessing.resampling import ResampledShot
from fusion_core.shots.store import INDEX_FILE
from fusion_web.cache import VersionedCache, get_file_version
from fusion_web.shot_catalog import ShotCatalog
from fusion_web.workspace_reader import WorkspaceReader

_RESULT_COUNT = 6
# Segment limits as fractions of the plasma's duration. The last ones hold the precursors.
_SEGMENT_LIMITS = np.array([0, 0.2, 0.4, 0.6, 0.8, 0.9, 0.95, 0.98, 1])
_KNOWLEDGE_METHOD = "The training shots whose cases the champion retrieves for this shot."
_SIGNAL_METHOD = (
    "Non-test shots, compared by each signal's mean in 8 segments that shorten toward the end of "
    "the plasma."
)


class SimilarShot(BaseModel):
    """`similarity` is from 0 to 1."""

    device: str
    shot: int
    label: str
    similarity: float


class SimilarShots(BaseModel):
    method: str
    shots: list[SimilarShot]


@dataclass(frozen=True)
class _Descriptors:
    shot_keys: IntArray
    values: FloatArray


class SimilarShotFinder:
    def __init__(self, reader: WorkspaceReader, catalog: ShotCatalog) -> None:
        self._reader = reader
        self._catalog = catalog
        self._descriptors = VersionedCache[_Descriptors]()

    def find_similar_shots(self, study: str, device: str, number: int) -> SimilarShots:
        key = self._reader.get_shot_key(study, device, number)
        served = self._reader.load_champion_model(study)
        shot = replace(self._reader.load_shot(device, number).shot, number=key)
        resampled = served.model.resample_shot(shot)
        similarities = served.task.find_similar_shots(served.model, resampled)
        method = _KNOWLEDGE_METHOD
        if similarities is None:
            similarities = self._compare_signals(study, resampled, served.model.signals)
            method = _SIGNAL_METHOD
        ranked_keys = sorted(similarities.keys() - {key}, key=lambda k: (-similarities[k], k))
        shots = [
            self._describe_shot(study, k, similarities[k]) for k in ranked_keys[:_RESULT_COUNT]
        ]
        return SimilarShots(method=method, shots=shots)

    def _describe_shot(self, study: str, key: int, similarity: float) -> SimilarShot:
        device, number = self._reader.resolve_shot_key(study, key)
        rows = self._catalog.load_table(device, study).filter(pl.col("shot") == number)
        label = ", ".join(rows["label"][0]) if len(rows) else ""
        return SimilarShot(device=device, shot=number, label=label, similarity=similarity)

    def _compare_signals(
        self, study: str, shot: ResampledShot, signal_names: tuple[str, ...]
    ) -> dict[int, float]:
        index_path = self._reader.workspace.get_dataset_directory(study) / INDEX_FILE
        descriptors = self._descriptors.get_value(
            study,
            (get_file_version(index_path), signal_names),
            lambda: self._compute_descriptors(study, signal_names),
        )
        if not len(descriptors.shot_keys):
            return {}
        values = np.ma.masked_invalid(descriptors.values)
        query = np.ma.masked_invalid(self._compute_descriptor(study, shot, len(signal_names)))
        # Clipping keeps one outlying segment from deciding the distance.
        squared_differences = ((values - query) / values.std(0)).clip(-3, 3) ** 2
        distances = np.sqrt(squared_differences.mean(1).filled(np.inf))
        return dict(zip(descriptors.shot_keys.tolist(), np.exp(-distances).tolist(), strict=True))

    def _compute_descriptors(self, study: str, signal_names: tuple[str, ...]) -> _Descriptors:
        dataset = self._reader.workspace.open_dataset(study)
        splits = self._reader.load_splits(study)
        keys = [
            key
            for key, shard in dataset.index.shards.items()
            if not shard.error_message and splits.get(key, TEST) != TEST
        ]
        # After a change of signals, the dataset's columns no longer match the champion's.
        if tuple(dataset.data_schema.table_schema.signals) != signal_names:
            keys = []
        values = [self._compute_descriptor(study, dataset[key], len(signal_names)) for key in keys]
        return _Descriptors(np.array(keys, np.int64), np.array(values))

    def _compute_descriptor(self, study: str, shot: ResampledShot, signal_count: int) -> FloatArray:
        assert shot.number is not None
        device, number = self._reader.resolve_shot_key(study, shot.number)
        index = self._reader.find_index(device)
        record = index.conversions.get(number) if index else None
        rows = shot.values[:, :signal_count]
        if record and record.plasma_span:
            steps = np.array(record.plasma_span) / self._reader.get_study_config(study).dt_s
            first, last = (steps - shot.first_step).clip(0, len(rows) - 1).astype(int)
            rows = rows[first : last + 1]
        return _compute_segment_means(rows.astype(np.float64))


def _compute_segment_means(values: FloatArray) -> FloatArray:
    """Return each column's mean in each segment, or NaN where it has no value."""
    is_finite = np.isfinite(values)
    starts = (_SEGMENT_LIMITS[:-1] * len(values)).astype(np.int64)
    sums = np.add.reduceat(np.where(is_finite, values, 0), starts)
    counts = np.add.reduceat(is_finite.astype(np.int64), starts)
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan).ravel()
