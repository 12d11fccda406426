"""NetCDF-3 through SciPy, and NetCDF-4, which is HDF5. IMAS NetCDF files are NetCDF-4."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fusion_core.errors import DataError
from fusion_core.readers.array_node import ArrayNode
from fusion_core.readers.base import NamedTable
from fusion_core.readers.hdf5 import Hdf5Reader
from fusion_core.readers.limits import guard_file_read
from fusion_core.readers.shot_groups import split_into_shots


class NetcdfReader:
    """Reads the classic, 64-bit offset and HDF5-based formats."""

    suffixes = (".nc", ".nc4", ".cdf")
    version = 1

    def read_tables(self, path: Path, *, time_column: str | None) -> Iterator[NamedTable]:
        with guard_file_read(path), path.open("rb") as file:
            signature = file.read(4)
            if not signature.startswith(b"CDF"):
                yield from Hdf5Reader().read_tables(path, time_column=time_column)
                return
            if signature == b"CDF\x05":
                raise DataError("the CDF-5 format is not supported. Convert with `nccopy -k nc4`")
            from scipy.io import netcdf_file

            file.seek(0)
            with netcdf_file(file, mmap=False) as dataset:
                nodes = {
                    name: _create_node(name, array) for name, array in dataset.variables.items()
                }
            yield from split_into_shots(nodes, path, time_column)


def _create_node(name: str, variable: Any) -> ArrayNode:
    if variable.data.dtype.kind == "S" and variable.data.ndim == 1:
        return ArrayNode.from_values(name, variable.data.tobytes().rstrip(b"\0"))
    return ArrayNode.from_values(
        name,
        variable.data,
        attributes=variable._attributes,
        dimension_names=variable.dimensions,
        is_netcdf=True,
    )
