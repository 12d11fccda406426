"""Indexing of array views, and the C storage of the arrays behind them."""

import ast
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from fusion_core.arrays import Array
from fusion_core.codegen.operators import apply_function, apply_operator
from fusion_core.codegen.syntax import format_identifier, format_initializer, format_type
from fusion_core.codegen.values import (
    INT64,
    ArrayView,
    Scalar,
    TranslationError,
    create_constant,
    get_dimension,
)


def index_view(view: ArrayView, index: Scalar) -> ArrayView:
    """Return `view[index]`, as a view with one dimension fewer."""
    index = _wrap_negative(index, view)
    return replace(view, code=_offset_pointer(view, index), shape=view.shape[1:])


def slice_view(view: ArrayView, start: Scalar | None, stop: Scalar | None) -> ArrayView:
    """Return `view[start:stop]`. The bounds must be in order."""
    length = get_dimension(view.shape[0])
    start = _wrap_negative(start, view) if start else create_constant(0)
    stop = _wrap_negative(stop, view) if stop else length
    if stop.constant is not None and length.constant is not None:
        stop = create_constant(min(stop.constant, length.constant))
    elif stop is not length:
        stop = apply_function(min, [stop, length])
    size = apply_operator(ast.Sub(), stop, start)
    dimension = size.code if size.constant is None else int(size.constant)
    return replace(view, code=_offset_pointer(view, start), shape=(dimension, *view.shape[1:]))


def count_elements(shape: tuple[int | str, ...]) -> Scalar:
    if not shape:
        return create_constant(1)
    return reduce(lambda a, b: apply_operator(ast.Mult(), a, b), map(get_dimension, shape))


def select_field(record: ArrayView, name: str) -> ArrayView:
    """Return the view of one scalar field of `record`."""
    if record.shape or name not in (record.dtype.names or ()) or record.dtype[name].shape:
        raise TranslationError(f"{name} is not a scalar field of a record")
    code = f"&{record.code}->{format_identifier(name)}"
    return replace(record, code=code, dtype=record.dtype[name])


def format_element(element: ArrayView) -> str:
    return element.code[1:] if element.code.startswith("&") else f"(*{element.code})"


def _wrap_negative(index: Scalar, view: ArrayView) -> Scalar:
    if index.dtype.kind == "f":
        raise TranslationError("an index is a float; use a separate variable for the integer")
    if index.constant is not None and index.constant < 0:
        return apply_operator(ast.Add(), get_dimension(view.shape[0]), index)
    return Scalar(index.format_as(INT64), INT64, index.constant)


def _offset_pointer(view: ArrayView, index: Scalar) -> str:
    stride = count_elements(view.shape[1:])
    offset = index if stride.constant == 1 else apply_operator(ast.Mult(), index, stride)
    return view.code if offset.constant == 0 else f"({view.code} + {offset.code})"


class ArrayStorage:
    """The arrays that kernels reach. Written ones are state, and the others are constants."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.arrays: dict[str, Array] = {}
        self.written_names: set[str] = set()
        self.record_types: dict[np.dtype[Any], str] = {}
        self._names: dict[int, str] = {}

    def get_view(self, array: Array, label: str) -> ArrayView:
        name = self._names.setdefault(id(array), f"{label.lower().strip('_')}_{len(self._names)}")
        self.arrays[name] = array
        code = f"memory->{name}" if name in self.written_names else name
        return ArrayView(code, array.dtype, array.shape, frozenset([name]))

    def format_element_type(self, dtype: np.dtype[Any]) -> str:
        if not dtype.names:
            return format_type(dtype)
        return self.record_types.setdefault(dtype, f"{self.prefix}_record{len(self.record_types)}")

    def declare_variable(self, variable: Scalar | ArrayView) -> list[str]:
        """Return the C declarations of `variable`, in the order of `list_components`."""
        if isinstance(variable, Scalar):
            return [f"{format_type(variable.dtype)} {variable.code}"]
        qualifier = "" if variable.roots <= self.written_names else "const "
        return [
            *(f"int64_t {name}" for name in variable.shape if isinstance(name, str)),
            f"{qualifier}{self.format_element_type(variable.dtype)} *{variable.code}",
        ]

    def declare_array(self, name: str, name_prefix: str = "") -> str:
        array = self.arrays[name]
        # C has no arrays of length zero.
        return f"{self.format_element_type(array.dtype)} {name_prefix}{name}[{max(1, array.size)}]"

    def format_contents(self, name: str) -> str | None:
        """Return an array's initializer, or None if all its bytes are zero."""
        array = self.arrays[name]
        return format_initializer(array) if array.tobytes().strip(b"\0") else None

    def define_record_types(self) -> list[str]:
        definitions = []
        for dtype, type_name in self.record_types.items():
            fields = (
                f"    {format_type(dtype[name])} {format_identifier(name)};\n"
                for name in dtype.names or ()
            )
            definitions.append(f"typedef struct {{\n{''.join(fields)}}} {type_name};")
        return definitions
