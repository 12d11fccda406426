"""Scalar operators and functions, with numba's result types."""

import ast
import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from fusion_core.codegen.syntax import format_type
from fusion_core.codegen.values import (
    BOOL,
    FLOAT32,
    FLOAT64,
    INT64,
    Scalar,
    TranslationError,
    create_constant,
    get_arithmetic_dtype,
    promote_dtypes,
)

_ARITHMETIC: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Add: ("+", operator.add),
    ast.Sub: ("-", operator.sub),
    ast.Mult: ("*", operator.mul),
    ast.Div: ("/", operator.truediv),
    ast.BitAnd: ("&", operator.and_),
    ast.BitOr: ("|", operator.or_),
    ast.BitXor: ("^", operator.xor),
    ast.LShift: ("<<", operator.lshift),
    ast.RShift: (">>", operator.rshift),
}
_COMPARISONS: dict[type, tuple[str, Callable[[Any, Any], Any]]] = {
    ast.Eq: ("==", operator.eq),
    ast.NotEq: ("!=", operator.ne),
    ast.Lt: ("<", operator.lt),
    ast.LtE: ("<=", operator.le),
    ast.Gt: (">", operator.gt),
    ast.GtE: (">=", operator.ge),
}
_LIBM_NAMES = (
    "sqrt exp exp2 expm1 log log2 log10 log1p sin cos tanh asinh erf erfc hypot copysign fabs "
    "floor ceil trunc rint fmin fmax isnan isinf isfinite"
)
_LIBM_FUNCTIONS: dict[Any, str] = {
    getattr(module, name): name
    for name in _LIBM_NAMES.split()
    for module in (math, np)
    if hasattr(module, name)
} | {np.arcsinh: "asinh"}
_CASTS: dict[Any, Any] = {int: np.int64, float: np.float64, bool: np.bool_}


def apply_operator(operation: ast.operator, left: Scalar, right: Scalar) -> Scalar:
    dtype = promote_dtypes(left.dtype, right.dtype)
    if dtype == BOOL and not isinstance(operation, ast.BitAnd | ast.BitOr | ast.BitXor):
        dtype = INT64
    if isinstance(operation, ast.Div) and dtype == INT64:
        dtype = FLOAT64
    if isinstance(operation, ast.Pow):
        return _apply_power(left, right)
    if isinstance(operation, ast.FloorDiv | ast.Mod):
        name = "floor_divide" if isinstance(operation, ast.FloorDiv) else "floor_modulo"
        return _call_helper(name, dtype, left, right)
    symbol, function = _ARITHMETIC[type(operation)]
    if left.constant is not None and right.constant is not None:
        with np.errstate(all="ignore"):
            return create_constant(function(dtype.type(left.constant), dtype.type(right.constant)))
    # An unsuffixed C literal has only 32 bits.
    prefix = "(int64_t)" if isinstance(operation, ast.LShift) else ""
    return Scalar(f"({prefix}{left.format_as(dtype)} {symbol} {right.format_as(dtype)})", dtype)


def apply_comparison(operation: ast.cmpop, left: Scalar, right: Scalar) -> Scalar:
    symbol, function = _COMPARISONS[type(operation)]
    if left.constant is not None and right.constant is not None:
        return create_constant(function(left.constant, right.constant))
    dtype = promote_dtypes(left.dtype, right.dtype)
    return Scalar(f"({left.format_as(dtype)} {symbol} {right.format_as(dtype)})", BOOL)


def apply_unary_operator(operation: ast.unaryop, operand: Scalar) -> Scalar:
    if isinstance(operation, ast.UAdd):
        return operand
    if isinstance(operation, ast.Not):
        if operand.constant is not None:
            return create_constant(not operand.constant)
        return Scalar(f"(!{operand.format_as(BOOL)})", BOOL)
    is_negation = isinstance(operation, ast.USub)
    if operand.constant is not None:
        return create_constant(-operand.constant if is_negation else ~operand.constant)
    symbol = "-" if is_negation else "!" if operand.dtype == BOOL else "~"
    return Scalar(f"({symbol}{operand.code})", operand.dtype)


def join_conditions(symbol: str, conditions: list[Scalar]) -> Scalar:
    """Join with `&&` or `||`. Constant conditions are folded, so that dead branches are omitted."""
    deciding_value = symbol == "||"
    codes = []
    for condition in conditions:
        if condition.constant is None:
            codes.append(condition.format_as(BOOL))
        elif bool(condition.constant) == deciding_value:
            if not codes:
                return create_constant(deciding_value)
            codes.append(create_constant(deciding_value).code)
            break
    if not codes:
        return create_constant(not deciding_value)
    return Scalar(codes[0] if len(codes) == 1 else f"({f' {symbol} '.join(codes)})", BOOL)


def apply_function(function: Any, arguments: list[Scalar]) -> Scalar:
    """Translate a call of a built-in, `math` or NumPy scalar function."""
    first = arguments[0]
    if function is float and first.dtype == FLOAT32:
        # Unlike np.float64, numba's float() does not widen.
        return first
    function = _CASTS.get(function, function)
    if isinstance(function, type) and issubclass(function, np.generic):
        if first.constant is not None:
            return create_constant(function(first.constant))
        dtype = np.dtype(function)
        result_dtype = get_arithmetic_dtype(dtype)
        return Scalar(Scalar(first.format_as(dtype), dtype).format_as(result_dtype), result_dtype)
    if function in (min, max):
        name = "select_minimum" if function is min else "select_maximum"
        dtype = promote_dtypes(*(argument.dtype for argument in arguments))
        return reduce(lambda left, right: _call_helper(name, dtype, left, right), arguments)
    if function in (abs, np.abs):
        if first.dtype == INT64:
            return _call_helper("get_magnitude", INT64, first)
        return _call_libm("fabs", arguments)
    if function in (round, np.round):
        if len(arguments) == 2:
            scale = create_constant(10.0 ** arguments[1].constant).code
            return Scalar(f"(rint({first.code} * {scale}) / {scale})", FLOAT64)
        rounded = _call_libm("rint", arguments)
        return Scalar(rounded.format_as(INT64), INT64) if function is round else rounded
    if function not in _LIBM_FUNCTIONS:
        raise TranslationError(f"function {getattr(function, '__name__', function)} is unsupported")
    result = _call_libm(_LIBM_FUNCTIONS[function], arguments)
    returns_integer = function in (math.floor, math.ceil, math.trunc)
    return Scalar(result.format_as(INT64), INT64) if returns_integer else result


def _apply_power(base: Scalar, exponent: Scalar) -> Scalar:
    if exponent.dtype == INT64 and exponent.constant == 2:
        return _call_helper("compute_square", base.dtype, base)
    result = _call_libm("pow", [base, exponent])
    dtype = base.dtype if exponent.dtype == INT64 else result.dtype
    return Scalar(result.format_as(dtype), dtype)


def _call_libm(name: str, arguments: list[Scalar]) -> Scalar:
    is_single = all(argument.dtype == FLOAT32 for argument in arguments)
    dtype = FLOAT32 if is_single else FLOAT64
    codes = ", ".join(argument.format_as(dtype) for argument in arguments)
    if name.startswith("is"):
        return Scalar(f"({name}({codes}) != 0)", BOOL)
    return Scalar(f"{name}{'f' * is_single}({codes})", dtype)


def _call_helper(name: str, dtype: np.dtype[Any], *arguments: Scalar) -> Scalar:
    """Call a function of predictor.c.j2, which defines one for each arithmetic type."""
    dtype = INT64 if dtype == BOOL else dtype
    codes = ", ".join(argument.format_as(dtype) for argument in arguments)
    return Scalar(f"{name}_{format_type(dtype)}({codes})", dtype)
