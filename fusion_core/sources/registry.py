"""The sources that `source.kind` can name."""

from pathlib import Path
from typing import Any

from fusion_core.config.device import DeviceConfig
from fusion_core.plugins import Registry
from fusion_core.sources.archives.golem import GolemSource
from fusion_core.sources.archives.mdsplus import MdsplusSource
from fusion_core.sources.archives.zarr import ZarrSource
from fusion_core.sources.base import Source
from fusion_core.sources.file_client import FileClient
from fusion_core.sources.files import FileSource
from fusion_core.sources.simulators.source import SimulatedSource

SOURCES = Registry[type[Source[Any]]](
    "sources",
    {
        "files": FileSource,
        "folders": FileSource,
        "simulated": SimulatedSource,
        "golem": GolemSource,
        "zarr": ZarrSource,
        "mdsplus": MdsplusSource,
    },
)


def open_source(device: DeviceConfig, mirror_directory: Path) -> Source[Any]:
    source_type = SOURCES.get_entry(device.source.kind)
    return source_type(device, FileClient.from_device(device, mirror_directory))
