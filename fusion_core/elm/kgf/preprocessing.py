"""The rows of a KGF-ELM study: signals, derived signals, unscaled evidence, then the label."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from fusion_core.arrays import Array, FloatArray, IntArray
from fusion_core.config.device import TableSchema
from fusion_core.elm.config import ElmDatasetConfig
from fusion_core.elm.knowledge.evidence import EvidenceExtractor
from fusion_core.elm.roles import map_roles_to_signals
from fusion_core.features.burst_detection import BurstDetector
from fusion_core.models.input_pipeline import InputPipeline
from fusion_core.preprocessing.plasma_mask import PlasmaMask
from fusion_core.preprocessing.resampling import Aggregation, ResampledShot, validate_time_base
from fusion_core.shots.shot import UNLABELED, Shot

# With `relative_to_start`, a signal's offset is the mean of this many initial rows.
_OFFSET_ROW_COUNT = 10
_EXTRA_NAMES = ("burst height", "burst count", "burst regularity", "state")


class RowPreprocessor:
    """Converts samples to rows, for a whole shot at once or block by block."""

    def __init__(self, config: ElmDatasetConfig, table_schema: TableSchema) -> None:
        signal_names = list(table_schema.signals)
        aggregations = select_aggregations(config, signal_names)
        aggregations[_EXTRA_NAMES[0]] = "peak"
        self.pipeline = InputPipeline(config, signal_names, aggregations, _EXTRA_NAMES)
        signal_by_role = map_roles_to_signals(config, signal_names)
        role_columns = {role: signal_names.index(name) for role, name in signal_by_role.items()}
        self.burst_column = role_columns.get(config.definitions.burst_role)
        self.burst_detector = BurstDetector()
        self.evidence_extractor = EvidenceExtractor(config, role_columns)
        self.plasma_mask = PlasmaMask(config, signal_names)
        offset_count = len(signal_names) if config.relative_to_start else 0
        self.offset_sums = np.zeros(offset_count)
        self.offset_counts = np.zeros(offset_count)
        self.channel_count = len(self.pipeline.input_names)
        self.column_count = self.channel_count + len(config.definitions.evidence) + 1

    def push(
        self, time_s: FloatArray, values: FloatArray, states: IntArray | None = None
    ) -> FloatArray:
        """Consume (sample_count, signal_count) `values`, and return the rows that they complete."""
        signal_count = values.shape[1]
        samples = np.full((len(time_s), signal_count + len(_EXTRA_NAMES)), np.nan)
        samples[:, :signal_count] = values
        if self.burst_column is not None:
            burst_samples = samples[:, signal_count:-1]
            self.burst_detector.push(time_s, samples[:, self.burst_column], burst_samples)
        if states is not None:
            samples[:, -1] = states
        resampled = self.pipeline.push(time_s, samples)
        rows = np.full((len(resampled), self.column_count), UNLABELED, np.float32)
        rows[:, : self.channel_count] = resampled[:, : self.channel_count]
        burst_rows = resampled[:, self.channel_count : -1]
        self.evidence_extractor.push(resampled, burst_rows, rows[:, self.channel_count : -1])
        if states is not None:
            is_labeled = self.plasma_mask.push(resampled) & ~np.isnan(resampled[:, -1])
            rows[is_labeled, -1] = resampled[is_labeled, -1]
        if len(self.offset_sums):
            _subtract_initial_offsets(rows, self.offset_sums, self.offset_counts)
        return rows


def select_aggregations(
    config: ElmDatasetConfig, signal_names: Sequence[str]
) -> dict[str, Aggregation]:
    """Select "peak" for signals with bursts, which a mean would flatten, and "mean" otherwise."""
    definitions = config.definitions
    signal_by_role = map_roles_to_signals(config, signal_names)
    spike_roles = [item.role for item in definitions.evidence.values() if item.measure == "spikes"]
    burst_signals = {signal_by_role.get(role) for role in (definitions.burst_role, *spike_roles)}
    return {name: "peak" if name in burst_signals else "mean" for name in signal_names}


def preprocess_shot(
    shot: Shot, config: ElmDatasetConfig, table_schema: TableSchema
) -> ResampledShot:
    validate_time_base(config, shot.time)
    preprocessor = RowPreprocessor(config, table_schema)
    rows = preprocessor.push(shot.time, shot.stack_signals(table_schema.signals), shot.states)
    return ResampledShot(shot.number, preprocessor.pipeline.first_step, rows)


@njit(cache=True, nogil=True)
def _subtract_initial_offsets(rows: Array, offset_sums: Array, offset_counts: Array) -> None:
    """Subtract the mean of each column's first `_OFFSET_ROW_COUNT` values, or of those so far."""
    for row in rows:
        for column in range(len(offset_sums)):
            if offset_counts[column] < _OFFSET_ROW_COUNT and not np.isnan(row[column]):
                offset_counts[column] += 1
                offset_sums[column] += row[column]
            row[column] -= offset_sums[column] / max(offset_counts[column], 1)
