"""Store an uploaded file for the readers, which take a path."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from fastapi import UploadFile

MAX_UPLOAD_BYTES = 256 * 2**20
_MAX_NAME_LENGTH = 120


@contextmanager
def store_upload(upload: UploadFile) -> Iterator[Path]:
    """Yield a temporary copy under the upload's name, which gives its format and shot number."""
    base_name = re.split(r"[/\\]", upload.filename or "")[-1]
    name = re.sub(r"[^A-Za-z0-9_.=#() +-]", "_", base_name)[-_MAX_NAME_LENGTH:].lstrip(".")
    with TemporaryDirectory() as directory:
        # Readers may take a shot number from a directory's name, and this one has no digits.
        path = Path(directory, "upload", name or "unnamed")
        path.parent.mkdir()
        with path.open("wb") as file:
            shutil.copyfileobj(upload.file, file)
        yield path
