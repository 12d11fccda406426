"""Cost and recall of duplicate detection: `python -m benchmarks.duplicates [REAL_DATA_DIRECTORY]`.

It checks up to 6,400 simulated shots or, given the directory, the real shots in it.
"""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fusion_core.shots.duplicates import DuplicateCache, find_original_positions
from fusion_core.shots.shot import Shot
from fusion_core.sources.simulators import golem
from tests.support.copies import CHANGES
from tests.support.ingestion import REAL_DATA_SETS, Store, create_preset_device

_SHOT_COUNTS = (400, 1600, 6400)
_COPIES_PER_CHANGE = 4


def measure_detection(name: str, shots: Sequence[Shot]) -> None:
    """Append changed copies of some of `shots`, and print the errors and the CPU time."""
    changes = list(CHANGES) * _COPIES_PER_CHANGE
    originals = np.random.default_rng(0).integers(len(shots), size=len(changes)).tolist()
    copies = [CHANGES[change](shots[i]) for change, i in zip(changes, originals, strict=True)]
    all_shots = [*shots, *copies]
    digests = [str(position) for position in range(len(all_shots))]
    cache = DuplicateCache()
    durations_s = []
    for _ in range(2):
        start = time.process_time()
        actual = find_original_positions(digests, all_shots.__getitem__, cache)
        durations_s.append(time.process_time() - start)
    expected = dict(enumerate(originals, len(shots)))
    missed = Counter(changes[copy - len(shots)] for copy in expected.keys() - actual.keys())
    false_count = sum(expected.get(copy) != original for copy, original in actual.items())
    print(
        f"{name}: {len(shots):,} shots, {len(copies) - missed.total()} of {len(copies)} copies "
        f"found, {false_count} false; {len(cache.comparisons):,} pairs compared; CPU "
        f"{durations_s[0]:.1f} s ({1e3 * durations_s[0] / len(all_shots):.1f} ms per shot), "
        f"{durations_s[1]:.2f} s with the cache; missed {dict(missed)}",
        flush=True,
    )


def main() -> None:
    if len(sys.argv) == 1:
        shots = [golem.simulate_shot(number, 0) for number in range(1, max(_SHOT_COUNTS) + 1)]
        for shot_count in _SHOT_COUNTS:
            measure_detection("simulated GOLEM", shots[:shot_count])
        return
    for preset, (path, _) in REAL_DATA_SETS.items():
        with TemporaryDirectory() as directory:
            store = Store(Path(directory))
            index = store.ingest_device(create_preset_device(preset, Path(sys.argv[1]) / path))
            measure_detection(preset, [store.load_shot(number) for number in index.conversions])


if __name__ == "__main__":
    main()
