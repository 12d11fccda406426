"""Translate the expressions of one kernel."""

import ast
from collections.abc import Callable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np

from fusion_core.codegen.arrays import (
    ArrayStorage,
    count_elements,
    format_element,
    index_view,
    select_field,
    slice_view,
)
from fusion_core.codegen.operators import (
    apply_comparison,
    apply_function,
    apply_operator,
    apply_unary_operator,
    join_conditions,
)
from fusion_core.codegen.values import (
    BOOL,
    ArrayView,
    Scalar,
    TranslationError,
    create_constant,
    get_arithmetic_dtype,
    get_dimension,
    promote_dtypes,
)


class ExpressionTranslator:
    """`scope` maps Python names to values. `operation_count` counts arithmetic and comparisons."""

    def __init__(
        self, scope: Mapping[str, Any], storage: ArrayStorage, call_kernel: Callable[..., Any]
    ) -> None:
        self.scope = scope
        self.storage = storage
        self.call_kernel = call_kernel
        self.operation_count = 0

    def translate_value(self, node: ast.expr) -> Any:
        """Return the value of `node`. A scalar element or field is loaded."""
        value = self.translate_reference(node)
        if isinstance(value, ArrayView) and not value.shape and not value.dtype.names:
            dtype = get_arithmetic_dtype(value.dtype)
            return Scalar(Scalar(format_element(value), value.dtype).format_as(dtype), dtype)
        return value

    def translate_scalar(self, node: ast.expr) -> Scalar:
        if not isinstance(value := self.translate_value(node), Scalar):
            raise TranslationError(f"{ast.unparse(node)} is not a scalar")
        return value

    def translate_reference(self, node: ast.expr) -> Any:
        """Return the value of `node`, with an element or field as a view of no dimensions."""
        match node:
            case ast.Constant(value):
                return self.convert_object(value, "")
            case ast.Name(name) if name in self.scope:
                return self.convert_object(self.scope[name], name)
            case ast.Attribute(owner, name):
                return self._get_attribute(self.translate_value(owner), name)
            case ast.Subscript(container, index):
                return self._get_item(self.translate_value(container), index)
            case ast.Tuple(elements):
                return tuple(map(self.translate_value, elements))
            case ast.Call():
                return self._translate_call(node)
            case ast.IfExp():
                return self._translate_conditional(node)
            case ast.BoolOp(connective, operands):
                symbol = "&&" if isinstance(connective, ast.And) else "||"
                return join_conditions(symbol, list(map(self.translate_scalar, operands)))
        self.operation_count += 1
        match node:
            case ast.BinOp(left, operation, right):
                return apply_operator(operation, *map(self.translate_scalar, (left, right)))
            case ast.UnaryOp(unary_operation, operand):
                return apply_unary_operator(unary_operation, self.translate_scalar(operand))
            case ast.Compare(left, operations, comparators):
                pairs = zip(operations, pairwise([left, *comparators]), strict=True)
                return join_conditions(
                    "&&", [self._translate_comparison(op, *pair) for op, pair in pairs]
                )
        raise TranslationError(f"{ast.unparse(node)} is unsupported")

    def convert_object(self, value: Any, label: str) -> Any:
        """Turn a number into a constant and an array into stored data."""
        if isinstance(value, np.ndarray):
            return self.storage.get_view(value, label)
        if isinstance(value, int | float | np.number | np.bool_):
            return create_constant(value)
        return value

    def _get_attribute(self, owner: Any, name: str) -> Any:
        if not isinstance(owner, ArrayView):
            return self.convert_object(getattr(owner, name), name)
        if owner.shape and name == "shape":
            return tuple(map(get_dimension, owner.shape))
        if owner.shape and name == "size":
            return count_elements(owner.shape)
        return select_field(owner, name)

    def _get_item(self, container: Any, index: ast.expr) -> Any:
        if isinstance(container, tuple):
            if (position := self.translate_scalar(index).constant) is None:
                raise TranslationError("a tuple index must be a constant")
            return self.convert_object(container[position], "item")
        match index:
            case ast.Constant(str(name)):
                return select_field(container, name)
            case ast.Slice(start, stop, None):
                bounds = (self.translate_scalar(node) if node else None for node in (start, stop))
                return slice_view(container, *bounds)
            case ast.Tuple(indices) if not any(isinstance(i, ast.Slice) for i in indices[:-1]):
                for axis_index in indices:
                    container = self._get_item(container, axis_index)
                return container
        return index_view(container, self.translate_scalar(index))

    def _translate_call(self, node: ast.Call) -> Any:
        function = self.translate_value(node.func)
        if hasattr(function, "py_func"):
            keywords = {str(item.arg): self.translate_value(item.value) for item in node.keywords}
            return self.call_kernel(function, *map(self.translate_value, node.args), **keywords)
        if function is len:
            sequence = self.translate_value(node.args[0])
            return get_dimension(
                len(sequence) if isinstance(sequence, tuple) else sequence.shape[0]
            )
        self.operation_count += not isinstance(function, type)
        return apply_function(function, list(map(self.translate_scalar, node.args)))

    def _translate_conditional(self, node: ast.IfExp) -> Any:
        condition = self.translate_scalar(node.test)
        if condition.constant is not None:
            return self.translate_value(node.body if condition.constant else node.orelse)
        first = self.translate_scalar(node.body)
        second = self.translate_scalar(node.orelse)
        dtype = promote_dtypes(first.dtype, second.dtype)
        code = (
            f"({condition.format_as(BOOL)} ? {first.format_as(dtype)} : {second.format_as(dtype)})"
        )
        return Scalar(code, dtype)

    def _translate_comparison(
        self, operation: ast.cmpop, left_node: ast.expr, right_node: ast.expr
    ) -> Scalar:
        left = self.translate_value(left_node)
        right = self.translate_value(right_node)
        if isinstance(operation, ast.Is | ast.IsNot):
            return create_constant((left is right) == isinstance(operation, ast.Is))
        if isinstance(operation, ast.In | ast.NotIn):
            options = (self.convert_object(option, "") for option in right)
            is_member = join_conditions(
                "||", [apply_comparison(ast.Eq(), left, o) for o in options]
            )
            if isinstance(operation, ast.In):
                return is_member
            return apply_unary_operator(ast.Not(), is_member)
        return apply_comparison(operation, left, right)
