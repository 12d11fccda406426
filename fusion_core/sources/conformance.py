"""The checks that every source passes."""

import pickle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fusion_core.config.device import DeviceConfig
from fusion_core.shots.manifest import ShotManifest
from fusion_core.shots.shot import Shot
from fusion_core.sources.base import Source
from fusion_core.sources.registry import open_source

_MAX_CHECKED_SHOT_COUNT = 5


def check_source(device: DeviceConfig) -> None:
    """Raise `AssertionError` if the source of `device` breaks the `Source` contract.

    The source must offer at least one shot, and its first few shots must be readable.
    """
    with TemporaryDirectory() as directory:
        source = open_source(device, Path(directory))
        fingerprint = open_source(device, Path(directory)).compute_fingerprint()
        _assert_condition(
            source.compute_fingerprint() == fingerprint, "the fingerprint is not stable"
        )
        manifest = _check_discovery(source)
        for number in list(manifest.shots)[:_MAX_CHECKED_SHOT_COUNT]:
            shot = _read_shot(source, manifest, number)
            _check_shot(shot, number, device)
            # Conversion may run on a cluster, which receives the source pickled.
            repeated = _read_shot(pickle.loads(pickle.dumps(source)), manifest, number)
            is_equal = np.array_equal(shot.time, repeated.time) and all(
                np.array_equal(values, repeated.signals[name], equal_nan=True)
                for name, values in shot.signals.items()
            )
            _assert_condition(is_equal, f"two reads of shot {number} differ")


def _check_discovery(source: Source[Any]) -> ShotManifest:
    manifest = source.discover_shots(ShotManifest(kind="real"))
    _assert_condition(not manifest.errors, f"discover_shots reports errors: {manifest.errors}")
    _assert_condition(bool(manifest.shots), "discover_shots lists no shot")
    repeated = source.discover_shots(manifest)
    _assert_condition(
        list(repeated.shots.items()) == list(manifest.shots.items()),
        "a second discover_shots changes the shots, their order or their revisions",
    )
    # A shot that only the previous manifest has must stay.
    extra_shot = max(manifest.shots) + 1
    shots = manifest.shots | {extra_shot: next(iter(manifest.shots.values()))}
    extended = source.discover_shots(manifest.model_copy(update={"shots": shots}))
    _assert_condition(
        extra_shot in extended.shots, "discover_shots removes a shot of the previous manifest"
    )
    return manifest


def _read_shot(source: Source[Any], manifest: ShotManifest, number: int) -> Shot:
    results = list(source.read_shots({number: manifest.shots[number]}))
    numbers = [result_number for result_number, _ in results]
    _assert_condition(numbers == [number], f"read_shots yields shots {numbers} for shot {number}")
    if not isinstance(shot := results[0][1], Shot):
        raise AssertionError(f"shot {number} cannot be read: {shot}")
    return shot


def _check_shot(shot: Shot, number: int, device: DeviceConfig) -> None:
    _assert_condition(shot.number == number, f"shot {number} has number={shot.number}")
    _assert_condition(
        shot.time.dtype == np.float64 and len(shot.time) > 1 and (np.diff(shot.time) > 0).all(),
        f"the times of shot {number} are not at least two increasing float64 values",
    )
    _assert_condition(
        shot.signals.keys() == device.table_schema.signals.keys(),
        f"shot {number} has signals {list(shot.signals)}, which differ from the device's",
    )
    for name, values in shot.signals.items():
        _assert_condition(
            values.shape == shot.time.shape and not np.isinf(values).any(),
            f"signal {name} of shot {number} is not one finite value or NaN for each time",
        )


def _assert_condition(condition: bool | np.bool_, message: str) -> None:
    if not condition:
        raise AssertionError(message)
