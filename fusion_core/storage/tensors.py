"""Named arrays in safetensors files, which hold no executable content."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors import numpy as safetensors

from fusion_core.arrays import Array
from fusion_core.errors import DataError
from fusion_core.storage.atomic import write_atomically


def save_arrays(path: Path, arrays: Mapping[str, Array]) -> None:
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(
            safetensors.save({name: np.asarray(array, order="C") for name, array in arrays.items()})
        )


def load_arrays(path: Path) -> dict[str, Array]:
    try:
        return safetensors.load_file(path)
    except (OSError, SafetensorError) as error:
        raise DataError(f"{path} cannot be read ({error}). `fusion run` rebuilds it.") from error
