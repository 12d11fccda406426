"""The interface of a source of shots."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import ClassVar, cast

from fusion_core.config.device import DeviceConfig
from fusion_core.config.source import SourceConfig
from fusion_core.errors import DataError
from fusion_core.readers.shot_parser import compute_conversion_fingerprint
from fusion_core.shots.manifest import ManifestEntry, ShotManifest
from fusion_core.shots.shot import Shot
from fusion_core.sources.file_client import FileClient

type ShotReadResult = tuple[int, Shot | DataError]


class Source[ConfigT: SourceConfig](ABC):
    """Lists and reads the shots of a device. `config_type` validates its `source` block."""

    config_type: ClassVar[type[SourceConfig]]

    def __init__(self, device: DeviceConfig, client: FileClient) -> None:
        self.device = device
        self.config = cast(ConfigT, device.source)
        self.client = client

    def compute_fingerprint(self) -> str:
        """Return a text that changes if the same revision would convert to another shot."""
        return compute_conversion_fingerprint(self.device)

    @abstractmethod
    def discover_shots(self, previous: ShotManifest) -> ShotManifest:
        """Return `previous` with the new and revised shots. No shot is removed or reordered.

        An outage is reported with `ShotManifest.add_error`.
        """

    @abstractmethod
    def read_shots(self, entries: Mapping[int, ManifestEntry]) -> Iterator[ShotReadResult]:
        """Yield each shot of `entries`, which have the same locations, or its `DataError`.

        An `UnavailableError` has the shot tried again in the next ingestion.
        """
