"""Zip archives and compressed files, which are extracted to a temporary directory."""

import bz2
import gzip
import lzma
import zipfile
from collections.abc import Callable, Iterator
from compression import zstd
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import IO, Any

from fusion_core.errors import DataError
from fusion_core.readers.limits import (
    MAX_EXPANSION_RATIO,
    guard_file_read,
    translate_parse_errors,
    validate_file_size,
)

MAX_ZIP_MEMBER_COUNT = 100_000
DECOMPRESSORS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": zstd.open,
}
_UNCHECKED_BYTES = 1_000_000
_COPY_BYTES = 1 << 20


@contextmanager
def decompress_file(path: Path) -> Iterator[Path]:
    """Provide the decompressed content of `path` as a file without the compression suffix."""
    with TemporaryDirectory() as directory:
        output_path = Path(directory) / path.stem
        with guard_file_read(path), DECOMPRESSORS[path.suffix.lower()](path) as source:
            _copy_with_limit(source, output_path, path.stat().st_size)
        yield output_path


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    """Open a zip archive. Raise `DataError` if it is corrupt or has too many members."""
    with guard_file_read(path), zipfile.ZipFile(path) as archive:
        if len(archive.infolist()) > MAX_ZIP_MEMBER_COUNT:
            raise DataError(
                f"the zip exceeds the limit of {MAX_ZIP_MEMBER_COUNT:,} members. Split the zip"
            )
        yield archive


@contextmanager
def extract_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[Path]:
    """Provide one member as a file with the member's base name."""
    with TemporaryDirectory() as directory:
        output_path = Path(directory) / PurePosixPath(member.filename).name
        with translate_parse_errors(output_path), archive.open(member) as source:
            _validate_extracted_size(member.file_size, member.compress_size)
            _copy_with_limit(source, output_path, member.compress_size)
        yield output_path


def _copy_with_limit(source: IO[bytes], output_path: Path, compressed_bytes: int) -> None:
    with output_path.open("wb") as output:
        while chunk := source.read(_COPY_BYTES):
            _validate_extracted_size(output.tell() + len(chunk), compressed_bytes)
            output.write(chunk)


def _validate_extracted_size(extracted_bytes: int, compressed_bytes: int) -> None:
    validate_file_size(extracted_bytes)
    if extracted_bytes > MAX_EXPANSION_RATIO * compressed_bytes + _UNCHECKED_BYTES:
        raise DataError(
            f"the file decompresses to over the limit of {MAX_EXPANSION_RATIO} times its size. "
            "Decompress it first"
        )
