"""C spellings of types, identifiers and literals."""

import math
import textwrap
from itertools import accumulate
from typing import Any

import numpy as np

from fusion_core.arrays import Array

_C_TYPES = {"b1": "bool", "f4": "float", "f8": "double"}
_RESERVED_NAMES = frozenset(
    [
        "auto",
        "bool",
        "case",
        "char",
        "const",
        "default",
        "do",
        "double",
        "enum",
        "extern",
        "float",
        "goto",
        "inline",
        "int",
        "long",
        "register",
        "restrict",
        "short",
        "signed",
        "sizeof",
        "static",
        "struct",
        "switch",
        "typedef",
        "union",
        "unsigned",
        "void",
        "volatile",
        "true",
        "false",
        "memory",
        "ceil",
        "cos",
        "exp",
        "fabs",
        "floor",
        "log",
        "pow",
        "rint",
        "sin",
        "sqrt",
        "tanh",
        "trunc",
    ]
)


def format_type(dtype: np.dtype[Any]) -> str:
    """Return the C type of a scalar `dtype`."""
    if dtype.kind in "iu":
        return f"{dtype.name}_t"
    return _C_TYPES[f"{dtype.kind}{dtype.itemsize}"]


def format_identifier(name: str) -> str:
    return f"{name}_" if name in _RESERVED_NAMES else name


def format_literal(value: Any) -> str:
    """Return a constant that parses to exactly `value`: a boolean, integer or float."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, int | np.integer):
        return "INT64_MIN" if value == np.iinfo(np.int64).min else str(int(value))
    if math.isnan(value):
        return "NAN"
    if math.isinf(value):
        return "INFINITY" if value > 0 else "-INFINITY"
    return f"{value!s}f" if isinstance(value, np.float32) else repr(float(value))


def format_initializer(array: Array) -> str:
    """Return the braced initializer of a flattened, non-empty `array`."""
    if field_names := array.dtype.names:
        columns = [map(format_literal, array[name].ravel()) for name in field_names]
        items = [f"{{{', '.join(fields)}}}" for fields in zip(*columns, strict=True)]
    else:
        items = list(map(format_literal, array.ravel()))
    items_per_line = 1 if field_names else 8
    lines = (
        ", ".join(items[start : start + items_per_line])
        for start in range(0, len(items), items_per_line)
    )
    return "{\n    " + ",\n    ".join(lines) + "\n}"


def format_string(text: str) -> str:
    """Return a string literal in which no character of `text` can act as code."""
    characters = (
        chr(byte)
        if byte < 128 and (chr(byte).isalnum() or chr(byte) in " _-.")
        else f"\\{byte:03o}"
        for byte in text.encode()
    )
    return f'"{"".join(characters)}"'


def indent_lines(lines: list[str]) -> list[str]:
    return [textwrap.indent(line, "    ") for line in lines]


def enclose_condition(code: str) -> str:
    """Enclose `code` in exactly one pair of parentheses; compilers warn of two in a condition."""
    depths = accumulate((character == "(") - (character == ")") for character in code[:-1])
    return code if code.startswith("(") and all(depths) else f"({code})"
