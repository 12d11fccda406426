"""Zarr stores in FAIR-MAST's layout: `<shot>.zarr`, in which each group has its own time axes."""

import re
from functools import partial
from pathlib import Path
from typing import Any

from fusion_core.config.secrets import redact_urls
from fusion_core.config.source import ZarrSourceConfig
from fusion_core.errors import DataError
from fusion_core.plugins import import_optional_dependency
from fusion_core.readers.limits import translate_parse_errors
from fusion_core.readers.zarr_store import StatedSeries, read_zarr_signal
from fusion_core.sources.archives.base import ArchiveSource


class ZarrSource(ArchiveSource[ZarrSourceConfig]):
    """An item is `group/array` or `group/array[channel]`."""

    config_type = ZarrSourceConfig

    def get_latest_shot_number(self) -> int:
        url = self.config.url
        filesystem, path = self.client.resolve_filesystem(url)
        try:
            names = self.client.call_with_retries(url, lambda: filesystem.ls(path, detail=False))
        except FileNotFoundError:
            names = []
        matches = (re.search(r"(\d+)\.zarr/?$", name) for name in names)
        if numbers := [int(match[1]) for match in matches if match]:
            return max(numbers)
        raise DataError(
            f"{redact_urls(url)} lists no stores. Check source.url, or give closed ranges of shots"
        )

    def fetch_signal(self, shot: int, item: str) -> StatedSeries | None:
        import_optional_dependency("zarr", "zarr")
        from fusion_core.sources.archives.zarr_transport import open_store

        url = f"{self.config.url.rstrip('/')}/{shot}.zarr"
        open_array = partial(_open_array, open_store(self.client, url))

        def read_signal() -> StatedSeries | None:
            # The store raises `UnavailableError` itself, so any other failure is corrupt content.
            with translate_parse_errors(Path(f"{shot}.zarr")):
                return read_zarr_signal(open_array, item, self.device.time.column)

        return self.client.call_with_retries(url, read_signal)


def _open_array(store: Any, path: str) -> Any:
    import zarr

    try:
        return zarr.open_array(store, path=path, mode="r")
    except zarr.errors.NodeNotFoundError, FileNotFoundError:
        return None
