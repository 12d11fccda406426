"""A read-only Zarr store that tells a failed request from a corrupt chunk."""

from fsspec.implementations.asyn_wrapper import AsyncFileSystemWrapper
from zarr.abc.store import ByteRequest
from zarr.core.buffer import Buffer, BufferPrototype
from zarr.storage import FsspecStore

from fusion_core.sources.file_client import FileClient
from fusion_core.sources.retry import translate_outages


class _OutageAwareStore(FsspecStore):
    url = ""

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        with translate_outages(self.url):
            return await super().get(key, prototype, byte_range)


def open_store(client: FileClient, url: str) -> FsspecStore:
    """Return the store at `url`, whose failed requests raise `UnavailableError`."""
    filesystem, path = client.resolve_filesystem(url)
    wrapper = AsyncFileSystemWrapper(filesystem, asynchronous=True)
    store = _OutageAwareStore(wrapper, read_only=True, path=path)
    store.url = url
    return store
