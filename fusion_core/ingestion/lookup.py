"""Read shots from a device's source by number."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from fusion_core.config.device import DeviceConfig
from fusion_core.config.source import (
    MAX_SHOTS,
    ArchiveSourceConfig,
    SimulatedSourceConfig,
    parse_shot_ranges,
)
from fusion_core.errors import DataError, format_truncated_list
from fusion_core.shots.manifest import ManifestEntry, ShotManifest
from fusion_core.shots.shot import Shot
from fusion_core.sources.registry import open_source


def group_by_location(
    manifest: ShotManifest, numbers: Sequence[int]
) -> list[dict[int, ManifestEntry]]:
    """Group the shots `numbers` as `Source.read_shots` takes them."""
    groups: dict[tuple[str, ...] | int, dict[int, ManifestEntry]] = defaultdict(dict)
    for number in numbers:
        entry = manifest.shots[number]
        groups[entry.locations or number][number] = entry
    return list(groups.values())


def look_up_shots(
    device: DeviceConfig, shot_ranges: str, previous: ShotManifest | None, mirror_directory: Path
) -> Iterator[tuple[int | None, Shot | DataError]]:
    """Yield each shot in `shot_ranges`, or its error. No manifest or store is changed."""
    config = device.source
    if isinstance(config, ArchiveSourceConfig):
        config = config.model_copy(update={"shots": shot_ranges})
        previous = None
    elif isinstance(config, SimulatedSourceConfig):
        shot_count = config.shots
        last_shot = max(parse_shot_ranges(shot_ranges, lambda: shot_count))
        config = config.model_copy(update={"shots": min(last_shot, MAX_SHOTS)})
    source = open_source(device.model_copy(update={"source": config}), mirror_directory)
    previous = (previous or ShotManifest(kind="")).model_copy(update={"errors": ()})
    manifest = source.discover_shots(previous)
    yield from ((None, DataError(message.rstrip("."))) for message in manifest.errors)
    numbers = parse_shot_ranges(shot_ranges, lambda: max(manifest.shots, default=0))
    if (absent_shots := [n for n in numbers if n not in manifest.shots]) and not manifest.errors:
        yield None, DataError(f"the source has no shot {format_truncated_list(absent_shots)}")
    for group in group_by_location(manifest, [n for n in numbers if n in manifest.shots]):
        yield from source.read_shots(group)
