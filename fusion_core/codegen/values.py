"""The values of kernel expressions during translation.

Any other Python object, such as a NamedTuple, a module or a kernel, is a compile-time value.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fusion_core.codegen.syntax import format_literal, format_type
from fusion_core.errors import FusionError

BOOL = np.dtype(np.bool_)
INT64 = np.dtype(np.int64)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)


class TranslationError(FusionError):
    """A kernel uses Python that has no C translation."""


@dataclass(frozen=True)
class Scalar:
    """A C expression of type BOOL, INT64, FLOAT32 or FLOAT64; `constant` is its known value."""

    code: str
    dtype: np.dtype[Any]
    constant: Any = None

    def format_as(self, dtype: np.dtype[Any]) -> str:
        """Return the expression converted to `dtype`."""
        if dtype == self.dtype:
            return self.code
        if dtype == BOOL:
            return f"({self.code} != 0)"
        if dtype.kind in "iu" and self.dtype.kind == "f":
            return Scalar(f"truncate_to_integer({self.code})", INT64).format_as(dtype)
        return f"({format_type(dtype)}){self.code}"


@dataclass(frozen=True)
class ArrayView:
    """A pointer to contiguous elements of one of the stored arrays `roots`.

    A dimension is an int if it is known, and otherwise a C expression. A record has no dimensions.
    """

    code: str
    dtype: np.dtype[Any]
    shape: tuple[int | str, ...]
    roots: frozenset[str]


def create_constant(value: Any) -> Scalar:
    dtype = get_arithmetic_dtype(np.asarray(value).dtype)
    value = dtype.type(value)
    code = format_literal(value)
    return Scalar(f"({code})" if code.startswith("-") else code, dtype, value)


def get_arithmetic_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """numba widens every integer to 64 bits before it computes."""
    return INT64 if dtype.kind in "iu" else dtype


def promote_dtypes(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    return np.result_type(*dtypes)


def get_dimension(dimension: int | str) -> Scalar:
    return create_constant(dimension) if isinstance(dimension, int) else Scalar(dimension, INT64)


def bind_to_variable(value: Any, name: str) -> Any:
    """Return `value` as the C variable `name` holds it. Compile-time values are unchanged."""
    if isinstance(value, Scalar):
        return Scalar(name, value.dtype)
    if isinstance(value, ArrayView):
        shape = tuple(
            dimension if isinstance(dimension, int) else f"{name}_shape{axis}"
            for axis, dimension in enumerate(value.shape)
        )
        return replace(value, code=name, shape=shape)
    return value


def unify_values(variable: Any, value: Any) -> Any:
    """Return the narrowest variable that can hold both its earlier values and `value`."""
    match variable, value:
        case Scalar(), Scalar():
            return Scalar(variable.code, promote_dtypes(variable.dtype, value.dtype))
        case ArrayView(), ArrayView() if variable.dtype == value.dtype and len(
            variable.shape
        ) == len(value.shape):
            shape = tuple(
                old if old == new else ""
                for old, new in zip(variable.shape, value.shape, strict=True)
            )
            merged = replace(variable, shape=shape, roots=variable.roots | value.roots)
            return bind_to_variable(merged, variable.code)
    if variable is not value:
        raise TranslationError("a variable is assigned values of incompatible types")
    return variable


def list_components(variable: Any, value: Any) -> list[tuple[str, str]]:
    """Return each C variable of `variable` with the expression that stores `value` in it."""
    if isinstance(variable, Scalar):
        return [(variable.code, value.format_as(variable.dtype))]
    if not isinstance(variable, ArrayView):
        return []
    dimensions = zip(variable.shape, value.shape, strict=True)
    return [
        *((name, str(size)) for name, size in dimensions if isinstance(name, str)),
        (variable.code, value.code),
    ]
