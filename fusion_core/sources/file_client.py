"""Local, HTTP and S3 files through fsspec, with timeouts, size limits and retries."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import urlsplit

import fsspec

from fusion_core.config.device import DeviceConfig
from fusion_core.config.secrets import redact_urls
from fusion_core.config.source import ConnectionConfig
from fusion_core.errors import DataError
from fusion_core.plugins import import_optional_dependency
from fusion_core.readers.limits import validate_file_size
from fusion_core.sources.local_files import list_local_files
from fusion_core.sources.retry import call_with_retries, is_remote
from fusion_core.storage.atomic import write_atomically
from fusion_core.storage.hashing import hash_text

__all__ = ["FileClient", "is_remote"]

_CHANGE_TOKEN_KEYS = ("size", "mtime", "created", "ETag", "LastModified", "Last-Modified")
_MAX_REMOTE_DEPTH = 4
# Public archives that are not on Amazon's servers, and must not receive the environment's keys.
PUBLIC_S3_ENDPOINTS = {"s3://mast/level": "https://s3.echo.stfc.ac.uk"}


@dataclass(frozen=True)
class FileClient:
    """Downloads are kept in `mirror_directory`, so that nothing is fetched twice.

    Manifests hold URLs without credentials. Each request restores those of `configured_urls`.
    """

    connection: ConnectionConfig
    mirror_directory: Path
    configured_urls: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def from_device(cls, device: DeviceConfig, mirror_directory: Path) -> FileClient:
        source_urls = [getattr(device.source, key, "") for key in ("path", "url")]
        urls = (str(url) for url in (*source_urls, *device.auxiliary_files))
        return cls(device.connection, mirror_directory, tuple(filter(is_remote, urls)))

    def resolve_filesystem(self, url: str) -> tuple[Any, str]:
        """Return the fsspec file system of `url`, and the path in it."""
        if not is_remote(url):
            return fsspec.filesystem("file"), os.path.expanduser(url)  # noqa: PTH111
        scheme = url.partition("://")[0]
        if scheme not in ("http", "https", "s3"):
            raise DataError(f"{redact_urls(url)} is not a local path, or an http, https or s3 URL")
        options = self._get_s3_options(url) if scheme == "s3" else self._get_http_options()
        return fsspec.core.url_to_fs(
            self._restore_credentials(url),
            **options | self.connection.options,
            use_listings_cache=False,
        )

    def call_with_retries[Result](self, url: str, request: Callable[[], Result]) -> Result:
        return call_with_retries(url, request, self.connection)

    def download_file(self, url: str, path: Path) -> bool:
        """Return whether the length is known, without which truncation goes unnoticed."""
        filesystem, remote_path = self.resolve_filesystem(url)
        size_limit = _SizeLimit()
        with write_atomically(path) as temporary_path:
            self.call_with_retries(
                url,
                lambda: filesystem.get_file(remote_path, str(temporary_path), callback=size_limit),
            )
        return size_limit.size is not None or not is_remote(url)

    def get_change_token(self, url: str) -> str:
        """Return a text that changes when the file does."""
        filesystem, path = self.resolve_filesystem(url)
        attributes = self.call_with_retries(url, lambda: filesystem.info(path))
        validate_file_size(attributes.get("size") or 0)
        return hash_text(*(attributes.get(key) for key in _CHANGE_TOKEN_KEYS))

    def get_local_path(self, url: str, force_download: bool = False) -> Path:
        """Return a local path of the file, downloading it if it changed or `force_download`."""
        if not is_remote(url):
            return Path(url).expanduser()
        directory = self.mirror_directory / hash_text(redact_urls(url))
        path = directory / self.get_change_token(url) / PurePosixPath(url.partition("?")[0]).name
        if force_download or not path.exists():
            self.download_file(url, path)
            for outdated_path in set(directory.glob("*/*")) - {path}:
                outdated_path.unlink()
        return path

    def list_matching_files(self, pattern: str, suffixes: tuple[str, ...]) -> list[str]:
        """Return the file `pattern`, its matches, or the files with `suffixes` below it."""
        return self.list_files(pattern, suffixes)[0]

    def list_files(self, pattern: str, suffixes: tuple[str, ...]) -> tuple[list[str], list[str]]:
        """Return the result of `list_matching_files`, and the files left out for their suffix."""
        list_paths = self._list_remote_files if is_remote(pattern) else list_local_files
        try:
            paths = self.call_with_retries(pattern, lambda: list_paths(pattern, suffixes))
        except FileNotFoundError:
            return [], []
        return _sort_visible(paths[0]), _sort_visible(paths[1])

    def _list_remote_files(
        self, pattern: str, suffixes: tuple[str, ...]
    ) -> tuple[list[str], list[str]]:
        filesystem, path = self.resolve_filesystem(pattern)
        # In an HTTP URL, a question mark starts the query.
        name = pattern.partition("?")[0] if pattern.startswith("http") else pattern
        if name.lower().endswith(suffixes) and not fsspec.core.has_magic(name):
            filesystem.info(path)
            return [pattern], []
        if fsspec.core.has_magic(path):
            matches = filesystem.glob(path, detail=True)
            paths = [match for match, details in matches.items() if details["type"] == "file"]
            return [filesystem.unstrip_protocol(match) for match in paths], []
        paths = filesystem.find(path.rstrip("/") + "/", maxdepth=_MAX_REMOTE_DEPTH)
        urls = [filesystem.unstrip_protocol(p) for p in paths if "?" not in p and p[-1] != "/"]
        matching_urls = {url for url in urls if url.lower().endswith(suffixes)}
        return list(matching_urls), list(set(urls) - matching_urls)

    def _restore_credentials(self, url: str) -> str:
        for configured_url in self.configured_urls:
            if redact_urls(configured_url) == url:
                return configured_url
        parts = urlsplit(url)
        for configured in map(urlsplit, self.configured_urls):
            host = configured.netloc.rpartition("@")[2]
            if (configured.scheme, host) == (parts.scheme, parts.netloc):
                return url.replace(host, configured.netloc, 1)
        return url

    def _get_http_options(self) -> dict[str, Any]:
        from aiohttp import ClientTimeout

        timeout_s = self.connection.timeout_s
        timeout = ClientTimeout(total=60 * timeout_s, sock_connect=timeout_s, sock_read=timeout_s)
        return {"client_kwargs": {"timeout": timeout, "trust_env": True}}

    def _get_s3_options(self, url: str) -> dict[str, Any]:
        import_optional_dependency("s3fs", "s3")
        # Without credentials, botocore would request some from a cloud metadata address.
        has_environment_keys = bool({"AWS_ACCESS_KEY_ID", "AWS_PROFILE"} & os.environ.keys())
        is_public = url.startswith(tuple(PUBLIC_S3_ENDPOINTS))
        has_own_keys = bool({"key", "profile"} & self.connection.options.keys())
        return {
            "anon": not has_own_keys and (is_public or not has_environment_keys),
            "config_kwargs": {
                "connect_timeout": self.connection.timeout_s,
                "read_timeout": self.connection.timeout_s,
                "retries": {"max_attempts": 0},
            },
        }


class _SizeLimit(fsspec.Callback):
    def set_size(self, size: int | None) -> None:
        self.size = size
        self.value = 0
        self.call()

    def call(self, *_: object, **__: object) -> None:
        validate_file_size(max(self.size or 0, self.value))


def _sort_visible(paths: list[str]) -> list[str]:
    """Leave out hidden files and the lock files of spreadsheet programs."""
    return sorted(path for path in paths if not path.rpartition("/")[2].startswith((".", "~$")))
