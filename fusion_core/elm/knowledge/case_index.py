"""The case memory: representative windows of the construction shots, indexed by faiss."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fusion_core.arrays import FloatArray, IntArray

# A GPU index returns at most 2048 neighbors, and `neighbours` is at most 100.
_MAX_GPU_CASES_PER_SHOT = 2048 - 100
_GPU_SCRATCH_BYTES = 64 << 20


@dataclass(frozen=True)
class CaseIndex:
    """Each case's key, its class fractions, and the shot and time at which its window ends."""

    keys: FloatArray
    class_fractions: FloatArray
    shots: IntArray
    times: FloatArray

    def find_neighbors(self, keys: FloatArray, neighbor_count: int, excluded_shot: int) -> IntArray:
        """Return the indices of the nearest cases outside `excluded_shot`, padded with -1."""
        is_excluded = self.shots == excluded_shot
        # One index serves every shot: fetch enough neighbors to drop those of `excluded_shot`.
        _, indices = self._faiss_index.search(keys, neighbor_count + int(is_excluded.sum()))
        if is_excluded.any():
            indices[is_excluded[indices]] = -1
            order = np.argsort(indices < 0, axis=1, kind="stable")[:, :neighbor_count]
            indices = np.take_along_axis(indices, order, axis=1)
        return indices

    @cached_property
    def _faiss_index(self) -> Any:
        import faiss

        index = faiss.IndexFlatL2(self.keys.shape[1])
        index.add(self.keys)
        max_case_count = np.unique_counts(self.shots).counts.max()
        if not faiss.get_num_gpus() or max_case_count > _MAX_GPU_CASES_PER_SHOT:
            return index
        resources = faiss.StandardGpuResources()
        resources.setTempMemory(_GPU_SCRATCH_BYTES)
        return faiss.index_cpu_to_gpu(resources, 0, index)


def allocate_quotas(capacities: IntArray, total_count: int) -> IntArray:
    """Split `total_count` as evenly as `quotas <= capacities` permits."""
    quotas = np.zeros_like(capacities)
    for rank, index in enumerate(np.argsort(capacities, kind="stable")):
        even_quota = (total_count - quotas.sum()) // (len(capacities) - rank)
        quotas[index] = min(capacities[index], even_quota)
    return quotas
