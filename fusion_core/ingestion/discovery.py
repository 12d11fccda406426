"""Look for a device's new shots and labels."""

from pathlib import Path

from fusion_core.config.device import DeviceConfig
from fusion_core.config.source import SimulatedSourceConfig
from fusion_core.errors import DataError
from fusion_core.ingestion.auxiliary_tables import read_auxiliary_tables
from fusion_core.shots.manifest import ShotManifest
from fusion_core.sources.registry import open_source


def discover_shots(
    device: DeviceConfig, previous: ShotManifest | None, mirror_directory: Path
) -> ShotManifest:
    """Return the device's manifest, brought up to date.

    What cannot be read now stays as it was last read, and is named in `ShotManifest.errors`.
    """
    config = device.source
    kind = f"simulated {config.model}" if isinstance(config, SimulatedSourceConfig) else "real"
    if previous is not None and previous.kind != kind:
        raise DataError(
            f"the store holds {previous.kind} shots, which must not mix with {kind} ones. "
            "Give the new source a device name of its own."
        )
    previous = (previous or ShotManifest(kind=kind)).model_copy(update={"errors": ()})
    source = open_source(device, mirror_directory)
    manifest = source.discover_shots(previous)
    if not manifest.shots and manifest.errors:
        raise DataError(manifest.errors[0])
    return read_auxiliary_tables(manifest, device, source.client)
