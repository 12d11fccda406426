"""Typed records, and the versioned JSON files that hold them."""

import os
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from fusion_core.errors import DataError
from fusion_core.storage.atomic import write_atomically


class Record(BaseModel):
    """Frozen data that serializes to JSON. A field's alias is its stored key."""

    model_config = ConfigDict(
        frozen=True, defer_build=True, validate_by_name=True, serialize_by_alias=True
    )


class _Versioned(Record):
    format: int = 1


class Document(_Versioned):
    """A record that is stored as a file.

    A subclass raises the default of `format` when earlier releases would misread its files.
    """

    def save(self, path: Path) -> None:
        with write_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            file.write(self.format_json().encode())
            file.flush()
            os.fsync(file.fileno())

    def format_json(self) -> str:
        current = self.model_copy(update={"format": self.get_format_version()})
        return current.model_dump_json(indent=1) + "\n"

    @classmethod
    def get_format_version(cls) -> int:
        return cls.model_fields["format"].default

    @classmethod
    def load(cls, path: Path) -> Self:
        if not path.is_file():
            raise DataError(f"{path} does not exist. `fusion run` creates it.")
        return cls.parse_json(path.read_bytes(), str(path))

    @classmethod
    def parse_json(cls, text: bytes | str, name: str) -> Self:
        """Validate `text`. `name` identifies its origin in error messages."""
        try:
            version = _Versioned.model_validate_json(text).format
            if version > cls.get_format_version():
                raise DataError(
                    f"{name} has format {version}, and this release reads up to "
                    f"{cls.get_format_version()}. Upgrade to open it."
                )
            return cls.model_validate_json(text)
        except ValidationError as error:
            details = error.errors()[0]
            location = ".".join(map(str, details["loc"])) or "the top level"
            raise DataError(
                f"{name} failed schema validation at {location} ({details['msg']}). "
                "Move it away, and `fusion run` restores or rebuilds it."
            ) from error
