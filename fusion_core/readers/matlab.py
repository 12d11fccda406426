"""MATLAB files: up to version 7 through SciPy, and version 7.3, which is HDF5."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from fusion_core.errors import DataError
from fusion_core.readers.array_node import ArrayNode
from fusion_core.readers.base import NamedTable
from fusion_core.readers.hdf5 import Hdf5Reader
from fusion_core.readers.limits import guard_file_read, validate_expansion
from fusion_core.readers.shot_groups import split_into_shots

_HDF5_MAJOR_VERSION = 2


class MatlabReader:
    """Reads numeric and text variables. A struct is a group, and its fields are its arrays."""

    suffixes = (".mat",)
    version = 1

    def read_tables(self, path: Path, *, time_column: str | None) -> Iterator[NamedTable]:
        from scipy.io import matlab

        with guard_file_read(path), path.open("rb") as file:
            if matlab.matfile_version(file)[0] == _HDF5_MAJOR_VERSION:
                yield from Hdf5Reader().read_tables(path, time_column=time_column)
                return
            value_count = sum(math.prod(shape) for _, shape, _ in matlab.whosmat(file))
            validate_expansion(value_count, path.stat().st_size)
            variables = matlab.loadmat(file, simplify_cells=True, spmatrix=False)
            nodes = {node.path: node for node in _list_nodes("", variables)}
            if not nodes:
                raise DataError(
                    "the file holds no numeric arrays. Convert MATLAB tables and timeseries to "
                    "arrays or structs, as with table2struct(t, ToScalar=true)"
                )
            yield from split_into_shots(nodes, path, time_column)


def _list_nodes(path: str, value: Any) -> Iterator[ArrayNode]:
    if isinstance(value, list):
        # Elements of struct and cell arrays are numbered from 1, as in MATLAB.
        value = {str(index + 1): element for index, element in enumerate(value)}
    if isinstance(value, dict):
        for name, member in value.items():
            if not name.startswith("__"):
                yield from _list_nodes(f"{path}/{name}".lstrip("/"), member)
    elif np.asarray(value).dtype.kind in "fiubU":
        yield ArrayNode.from_values(path, value)
