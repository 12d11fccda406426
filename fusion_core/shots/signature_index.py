"""Find, from signatures alone, the few earlier shots of which a shot may be a copy."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fusion_core.arrays import Array

# Each hash is matched with its first few holders only, which makes the search linear.
_MAX_HOLDER_COUNT = 8
_MAX_CANDIDATE_COUNT = 3
_MIN_VOTES = 2.0
# A shot is long if it lasts this many of its signature's finest tolerances: some 2,000 samples.
_MIN_LONG_TOLERANCE_COUNT = 8000


class Candidate(NamedTuple):
    """Time t of the later shot matches t + `offset` of the earlier, each from its first sample."""

    position: int
    offset: float
    tolerance: float


class SignatureIndex:
    """An inverted index from hashes to the signatures that hold them, in order of position."""

    def __init__(self, signatures: Sequence[Array]) -> None:
        lengths = [len(signature) for signature in signatures]
        self._entries = np.concatenate(signatures)
        self._positions = np.repeat(np.arange(len(signatures)), lengths)
        self._starts = np.r_[0, np.cumsum(lengths)]
        self._is_long = np.array(list(map(_is_long_shot, signatures)))
        self._order = np.argsort(self._entries["hash"], kind="stable")
        sorted_hashes = self._entries["hash"][self._order]
        ranks = np.arange(len(sorted_hashes))
        is_first = np.r_[True, sorted_hashes[1:] != sorted_hashes[:-1]][: len(ranks)]
        bucket_starts = np.maximum.accumulate(np.where(is_first, ranks, 0))
        self._bucket_starts = np.empty_like(ranks)
        self._bucket_starts[self._order] = bucket_starts
        self._earlier_holder_counts = np.empty_like(ranks)
        self._earlier_holder_counts[self._order] = ranks - bucket_starts

    def find_candidates(self, position: int) -> list[Candidate]:
        """Return the earlier signatures with the most hash matches at one time offset."""
        own_entries = slice(self._starts[position], self._starts[position + 1])
        holder_counts = np.minimum(self._earlier_holder_counts[own_entries], _MAX_HOLDER_COUNT)
        own_indices, ranks = np.nonzero(np.arange(_MAX_HOLDER_COUNT) < holder_counts[:, None])
        matched_indices = self._order[self._bucket_starts[own_entries][own_indices] + ranks]
        own = self._entries[own_entries][own_indices]
        matched = self._entries[matched_indices]
        positions = self._positions[matched_indices]
        offsets = matched["time"].astype(np.float64) - own["time"]
        tolerances = np.maximum(matched["tolerance"], own["tolerance"])
        # A hash that many shots hold is weak evidence.
        weights = (positions < position) / holder_counts[own_indices]
        # Copies of long shots share dozens of hashes, and distinct ones a few by chance.
        weights /= 1 + (self._is_long[position] & self._is_long[positions])
        return _count_votes(positions, offsets, tolerances, weights)


def _is_long_shot(signature: Array) -> bool:
    min_tolerance = signature["tolerance"].min(initial=np.inf)
    return bool(signature["time"].max(initial=0) > _MIN_LONG_TOLERANCE_COUNT * min_tolerance)


def _count_votes(
    positions: Array, offsets: Array, tolerances: Array, weights: Array
) -> list[Candidate]:
    """Find for each position the offset that lies within the most `offsets ± tolerances`."""
    endpoints = np.concatenate([offsets - tolerances, offsets + tolerances])
    order = np.lexsort((endpoints, np.tile(positions, 2)))
    votes = np.cumsum(np.concatenate([weights, -weights])[order]).round(6)
    candidates: list[Candidate] = []
    while len(candidates) < _MAX_CANDIDATE_COUNT and votes.max(initial=0) >= _MIN_VOTES:
        best = votes.argmax()
        position = positions[order[best] % len(positions)]
        center = endpoints[order[best : best + 2]].mean()
        agrees = (positions == position) & (np.abs(offsets - center) <= tolerances * 1.001)
        offset = np.average(offsets[agrees], weights=tolerances[agrees].astype(np.float64) ** -2)
        tolerance = tolerances[agrees].min()
        candidates.append(Candidate(int(position), float(offset), float(tolerance)))
        votes[positions[order % len(positions)] == position] = 0
    return candidates
