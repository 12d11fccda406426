"""Size limits, and translation of parser failures into `DataError`."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from fusion_core.errors import DataError, FusionError

MAX_FILE_BYTES = 20_000_000_000
MAX_SHOT_VALUE_COUNT = 200_000_000
BATCH_VALUE_COUNT = 8_000_000
MAX_EXPANSION_RATIO = 200
# Arrays up to this size are read whatever their compression ratio.
UNCHECKED_ARRAY_BYTES = 100_000_000


def validate_file_size(byte_count: int) -> None:
    """Raise `DataError` if `byte_count` exceeds `MAX_FILE_BYTES`."""
    if byte_count > MAX_FILE_BYTES:
        raise DataError(f"the file exceeds the limit of {MAX_FILE_BYTES:,} bytes. Split the file")


def validate_shot_size(value_count: int) -> None:
    """Raise `DataError` if `value_count` exceeds `MAX_SHOT_VALUE_COUNT`."""
    if value_count > MAX_SHOT_VALUE_COUNT:
        raise DataError(
            f"a shot has {value_count:,} values, over the limit of {MAX_SHOT_VALUE_COUNT:,}. "
            "Downsample the shot or, if the file holds several shots, set source.shot"
        )


def validate_expansion(value_count: int, stored_bytes: int) -> None:
    """Raise `DataError` if a file declares far more values than its size can hold."""
    if 8 * value_count > MAX_EXPANSION_RATIO * stored_bytes + UNCHECKED_ARRAY_BYTES:
        raise DataError(
            f"the file declares {value_count:,} values in {stored_bytes:,} bytes, over the limit "
            f"of {MAX_EXPANSION_RATIO} times its size. Check that its arrays were written"
        )


@contextmanager
def guard_file_read(path: Path) -> Iterator[None]:
    """Validate the size of the file at `path`, and translate errors raised while reading it."""
    with translate_parse_errors(path):
        byte_count = path.stat().st_size
        validate_file_size(byte_count)
        if byte_count == 0 and path.is_file():
            raise DataError("the file is empty. Write the file again")
        yield


@contextmanager
def translate_parse_errors(path: Path) -> Iterator[None]:
    """Raise `DataError` for any failure to parse `path`, so that other files are still read."""
    try:
        yield
    except FusionError:
        raise
    except FileNotFoundError as error:
        raise DataError("the file does not exist. Check the path") from error
    # The format libraries share no base class, and raise built-in types for corrupt input.
    except (Exception, pl.exceptions.PanicException) as error:
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            raise
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        cause = cause.partition("\n")[0].replace(str(path), path.name)[:120]
        raise DataError(f"the file cannot be read ({cause}). Write the file again") from error
