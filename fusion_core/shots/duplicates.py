"""Find shots that are copies of others, at a cost that is linear in the number of shots.

Signatures propose a few candidates for each shot, and the samples decide. A copy may be rounded,
resampled, smoothed, rescaled, shifted in time or truncated, and may lack signals.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fusion_core.arrays import Array
from fusion_core.errors import DataError
from fusion_core.parallel import map_threaded
from fusion_core.shots.comparison import is_same_discharge
from fusion_core.shots.parquet import read_shot
from fusion_core.shots.shot import Shot
from fusion_core.shots.signature import SIGNATURE_DTYPE, compute_signature
from fusion_core.shots.signature_index import SignatureIndex
from fusion_core.shots.store import get_shot_path
from fusion_core.storage.tensors import load_arrays, save_arrays

CACHE_FILE = "duplicates.safetensors"
# Raise this when signatures or comparisons change. A cache of another version is recomputed.
_CACHE_VERSION = 2


class StoredShot(NamedTuple):
    store_directory: Path
    number: int
    digest: str


@dataclass
class DuplicateCache:
    """Signatures by the digest of a shot's file, and comparison results by pair of digests."""

    signatures: dict[str, Array] = field(default_factory=dict)
    comparisons: dict[tuple[str, str], bool] = field(default_factory=dict)

    @classmethod
    def load(cls, store_directories: Iterable[Path]) -> DuplicateCache:
        """Return the caches of the stores. What is missing or unreadable is computed again."""
        cache = cls()
        for directory in store_directories:
            with suppress(DataError):
                arrays = load_arrays(directory / CACHE_FILE)
                if arrays["version"].item() == _CACHE_VERSION:
                    cache._add_arrays(arrays)
        return cache

    def save(self, store_directory: Path) -> None:
        digests = sorted(self.signatures)
        positions = {digest: position for position, digest in enumerate(digests)}
        signatures = [self.signatures[digest] for digest in digests]
        comparisons = [
            (positions[later], positions[earlier], is_copy)
            for (later, earlier), is_copy in sorted(self.comparisons.items())
        ]
        arrays = {
            "version": np.array([_CACHE_VERSION]),
            "digests": np.frombuffer(" ".join(digests).encode(), np.uint8),
            "lengths": np.array([len(signature) for signature in signatures], np.int64),
            "entries": np.frombuffer(b"".join(map(np.ndarray.tobytes, signatures)), np.uint8),
            "comparisons": np.array(comparisons, np.int64),
        }
        save_arrays(store_directory / CACHE_FILE, arrays)

    def _add_arrays(self, arrays: Mapping[str, Array]) -> None:
        digests = arrays["digests"].tobytes().decode().split()
        entries = arrays["entries"].view(SIGNATURE_DTYPE)
        signatures = np.split(entries, np.cumsum(arrays["lengths"]))[:-1]
        self.signatures.update(zip(digests, signatures, strict=True))
        for later, earlier, is_copy in arrays["comparisons"].tolist():
            self.comparisons[digests[later], digests[earlier]] = bool(is_copy)


def find_stored_duplicates(
    shots: Mapping[int, StoredShot], cache: DuplicateCache | None = None
) -> dict[int, int]:
    """Map the key of each copy to that of its original, which comes earlier in `shots`.

    The shots may be from several stores. `cache` is left with exactly the entries that were used.
    """
    if cache is None:
        cache = DuplicateCache.load({shot.store_directory for shot in shots.values()})
    keys = list(shots)
    stored_shots = list(shots.values())

    def load_shot(position: int) -> Shot:
        shot = stored_shots[position]
        return read_shot(get_shot_path(shot.store_directory, shot.number))

    originals = find_original_positions([shot.digest for shot in stored_shots], load_shot, cache)
    return {keys[copy]: keys[original] for copy, original in originals.items()}


def find_original_positions(
    digests: Sequence[str], load_shot: Callable[[int], Shot], cache: DuplicateCache
) -> dict[int, int]:
    """Map the position in `digests` of each copy to that of its original."""
    if not digests:
        return {}
    new_positions = [i for i, digest in enumerate(digests) if digest not in cache.signatures]
    new_signatures = map_threaded(
        lambda position: compute_signature(load_shot(position)), new_positions, "hashing shots"
    )
    cache.signatures.update(zip((digests[i] for i in new_positions), new_signatures, strict=True))
    cache.signatures = {digest: cache.signatures[digest] for digest in digests}
    index = SignatureIndex([cache.signatures[digest] for digest in digests])
    candidates = {
        (position, candidate.position): candidate
        for position in range(len(digests))
        for candidate in index.find_candidates(position)
    }
    keys = {(later, earlier): (digests[later], digests[earlier]) for later, earlier in candidates}

    def compare_pair(pair: tuple[int, int]) -> bool:
        _, offset, tolerance = candidates[pair]
        return is_same_discharge(load_shot(pair[0]), load_shot(pair[1]), offset, tolerance)

    new_pairs = [pair for pair, key in keys.items() if key not in cache.comparisons]
    results = map_threaded(compare_pair, new_pairs, "comparing similar shots")
    cache.comparisons.update(zip(map(keys.__getitem__, new_pairs), results, strict=True))
    cache.comparisons = {key: cache.comparisons[key] for key in keys.values()}
    originals: dict[int, int] = {}
    for (later, earlier), key in keys.items():
        if cache.comparisons[key] and later not in originals:
            originals[later] = originals.get(earlier, earlier)
    return originals


def is_duplicate_pair(shot: Shot, other_shot: Shot) -> bool:
    """Return whether two shots in memory are one discharge."""
    index = SignatureIndex([compute_signature(other_shot), compute_signature(shot)])
    return any(
        is_same_discharge(shot, other_shot, candidate.offset, candidate.tolerance)
        for candidate in index.find_candidates(1)
    )
