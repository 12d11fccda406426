"""An array in a hierarchical file, whatever the format, and its decoding by the CF conventions."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from fusion_core.arrays import Array

type Index = tuple[int | slice, ...]

# NetCDF writes these to masked samples of a variable that has no _FillValue attribute.
_DEFAULT_FILL_VALUES: dict[str, Any] = {
    "f4": np.float32(9.969209968386869e36),
    "f8": 9.969209968386869e36,
    "i4": -2147483647,
    "u4": 4294967295,
    "i8": -9223372036854775806,
}
# These are valid digitizer readings in any other format.
_NETCDF_SHORT_FILL_VALUES = {"i2": -32767, "u2": 65535}
_FILL_ATTRIBUTES = ("_FillValue", "missing_value", "fill_value", "FillValue")


@dataclass(frozen=True)
class ArrayNode:
    """`path` is separated by `/`. `dimension_names` is empty or has a name for each axis."""

    path: str
    shape: tuple[int, ...]
    read_raw: Callable[[Index], Any]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    dimension_names: tuple[str, ...] = ()
    is_netcdf: bool = False

    @classmethod
    def from_values(cls, path: str, values: Any, **fields: Any) -> ArrayNode:
        """Wrap an array, number or string that is in memory."""
        array = np.asarray(values)
        return cls(path, array.shape, array.__getitem__, **fields)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def select_index(self, axis: int, index: int) -> ArrayNode:
        """Return the slice at `index` along `axis`, without reading it."""

        def read_raw(indices: Index) -> Any:
            return self.read_raw((*indices[:axis], index, *indices[axis:]))

        return replace(
            self,
            shape=self.shape[:axis] + self.shape[axis + 1 :],
            read_raw=read_raw,
            dimension_names=self.dimension_names[:axis] + self.dimension_names[axis + 1 :],
        )

    def squeeze_axes(self) -> ArrayNode:
        """Drop the axes of length 1, as in MATLAB's 1 x N vectors."""
        return self.select_index(self.shape.index(1), 0).squeeze_axes() if 1 in self.shape else self

    def get_text_attribute(self, *keys: str) -> str:
        """Return the first of the attributes `keys` that exists, or an empty string."""
        values = (np.ravel(self.attributes[key]) for key in keys if key in self.attributes)
        return next((str(_decode_text(value)[0]) for value in values if value.size), "")

    def read_values(self, rows: slice = slice(None)) -> Array:
        """Read a scalar, or `rows` of a vector, with fill values as NaN and packing undone."""
        values = np.asarray(self.read_raw((rows,) if self.shape else ()))
        if values.dtype.kind in "OSUT":
            return _decode_text(values)
        values = values.astype(values.dtype.newbyteorder("="), copy=False)
        if values.dtype.kind not in "fiu":
            return values
        is_missing = self._find_missing(values)
        if self.get_text_attribute("_Unsigned").lower() == "true" and values.dtype.kind == "i":
            values = values.view(f"u{values.itemsize}")
        if "scale_factor" in self.attributes or "add_offset" in self.attributes:
            scale = np.float64(np.ravel(self.attributes.get("scale_factor", 1))[0])
            values = values * scale + np.float64(np.ravel(self.attributes.get("add_offset", 0))[0])
        return np.where(is_missing, np.nan, values) if is_missing.any() else values

    def _find_missing(self, values: Array) -> Array:
        attributes = self.attributes
        fills = [np.ravel(attributes[key]) for key in _FILL_ATTRIBUTES if key in attributes]
        defaults = _DEFAULT_FILL_VALUES | (_NETCDF_SHORT_FILL_VALUES if self.is_netcdf else {})
        if "_FillValue" not in attributes and values.dtype.str[1:] in defaults:
            fills.append(np.ravel(defaults[values.dtype.str[1:]]))
        is_missing = np.zeros(values.shape, bool)
        # A double-precision attribute may describe single-precision values.
        fill_type = values.dtype if values.dtype.kind == "f" else np.float64
        with np.errstate(over="ignore"):
            for fill in fills:
                is_missing |= np.isin(values, fill.astype(fill_type))
        bounds = np.ravel(attributes.get("valid_range", (-np.inf, np.inf)))
        if any(key in attributes for key in ("valid_range", "valid_min", "valid_max")):
            is_missing |= values < np.ravel(attributes.get("valid_min", bounds[0]))[0]
            is_missing |= values > np.ravel(attributes.get("valid_max", bounds[-1]))[0]
        return is_missing


class LazyNodes(Mapping[str, ArrayNode]):
    """Nodes by path. Each is created on first access, as a file may have very many."""

    def __init__(self, factories: Mapping[str, Callable[[], ArrayNode]]) -> None:
        self._factories = factories
        self._nodes: dict[str, ArrayNode] = {}

    def __contains__(self, path: object) -> bool:
        return path in self._factories

    def __iter__(self) -> Iterator[str]:
        return iter(self._factories)

    def __len__(self) -> int:
        return len(self._factories)

    def __getitem__(self, path: str) -> ArrayNode:
        if path not in self._nodes:
            self._nodes[path] = self._factories[path]()
        return self._nodes[path]


def rename_nodes(nodes: Mapping[str, ArrayNode], paths: Mapping[str, str]) -> LazyNodes:
    """Return a view of `nodes` in which `paths` maps each new path to the old one."""

    def create_node(path: str) -> ArrayNode:
        return replace(nodes[paths[path]], path=path)

    return LazyNodes({path: partial(create_node, path) for path in paths})


def _decode_text(values: Array) -> Array:
    texts = [
        value.decode(errors="replace") if isinstance(value, bytes) else str(value)
        for value in values.ravel()
    ]
    return np.array(texts, str).reshape(values.shape)
