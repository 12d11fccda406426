"""Translate kernels to C functions, specialized for the types and constants of their arguments."""

import ast
import builtins
import inspect
import re
import textwrap
from collections import ChainMap
from dataclasses import dataclass, field
from typing import Any

from fusion_core.codegen.arrays import ArrayStorage, count_elements, format_element
from fusion_core.codegen.expressions import ExpressionTranslator
from fusion_core.codegen.operators import apply_operator
from fusion_core.codegen.syntax import (
    enclose_condition,
    format_identifier,
    format_type,
    indent_lines,
)
from fusion_core.codegen.values import (
    BOOL,
    INT64,
    ArrayView,
    Scalar,
    TranslationError,
    bind_to_variable,
    create_constant,
    list_components,
    unify_values,
)

_RESULT = "return value"


@dataclass
class TranslationUnit:
    """The C functions generated so far, each after those that it calls."""

    storage: ArrayStorage
    definitions: dict[str, str] = field(default_factory=dict)
    _specializations: dict[Any, _FunctionTranslator] = field(default_factory=dict)

    def call_kernel(self, kernel: Any, /, *arguments: Any, **keywords: Any) -> Scalar:
        """Return the C call of `kernel`, generating its specialization if it is new."""
        bound = inspect.signature(kernel.py_func).bind(*arguments, **keywords)
        bound.apply_defaults()
        parameters = {
            name: bind_to_variable(value, format_identifier(name))
            for name, value in bound.arguments.items()
        }
        key = (kernel, *(p if _is_variable(p) else id(p) for p in parameters.values()))
        if key not in self._specializations:
            name = f"{kernel.py_func.__name__.strip('_')}_{len(self._specializations)}"
            translator = _FunctionTranslator(self, kernel.py_func, name, parameters)
            self._specializations[key] = translator
            self.definitions[name] = translator.define_function()
        translator = self._specializations[key]
        codes = [
            code
            for name, value in bound.arguments.items()
            for _, code in list_components(translator.variables[name], value)
        ]
        result = translator.variables.get(_RESULT)
        call = f"{translator.name}({', '.join(['memory', *codes])})"
        return Scalar(call, result.dtype if result else BOOL)


def _is_variable(value: Any) -> bool:
    return isinstance(value, Scalar | ArrayView)


class _FunctionTranslator:
    def __init__(
        self, unit: TranslationUnit, function: Any, name: str, parameters: dict[str, Any]
    ) -> None:
        self.name = name
        self.function = function
        self.storage = unit.storage
        self.parameter_names = list(parameters)
        self.variables = dict(parameters)
        nonlocals = inspect.getclosurevars(function).nonlocals
        scope = ChainMap(self.variables, dict(nonlocals), function.__globals__, vars(builtins))
        self.expressions = ExpressionTranslator(scope, unit.storage, unit.call_kernel)

    def define_function(self) -> str:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(self.function))).body
        assert isinstance(definition, ast.FunctionDef)
        # Assignments widen the variables' types, so the translation repeats until they are stable.
        body = None
        while (new_body := self._translate_block(definition.body)) != body:
            body = new_body
        parameters = [f"{self.storage.prefix}_state *memory"]
        local_variables: list[str] = []
        for name, variable in self.variables.items():
            if _is_variable(variable) and name != _RESULT:
                declarations = parameters if name in self.parameter_names else local_variables
                declarations += self.storage.declare_variable(variable)
        names = [re.split(r"[ *]", declaration)[-1] for declaration in parameters + local_variables]
        result = self.variables.get(_RESULT)
        lines = [
            *(f"{declaration} = 0;" for declaration in local_variables),
            *textwrap.wrap(" ".join(f"(void){name};" for name in names), 96),
            *new_body,
        ]
        return "\n".join(
            [
                f"/* {self.function.__name__} */",
                f"static {format_type(result.dtype) if result else 'void'} "
                f"{self.name}({', '.join(parameters)}) {{",
                *indent_lines(lines),
                "}",
            ]
        )

    def _translate_block(self, statements: list[ast.stmt]) -> list[str]:
        outer_count = self.expressions.operation_count
        self.expressions.operation_count = 0
        lines = []
        for statement in statements:
            try:
                lines += self._translate_statement(statement)
            except TranslationError as error:
                if error.__cause__:
                    raise
                line_number = self.function.__code__.co_firstlineno + statement.lineno - 1
                location = f"{self.function.__name__}, line {line_number}"
                raise TranslationError(f"kernel {location}: {error}") from error
        count = self.expressions.operation_count
        self.expressions.operation_count = outer_count
        return [f"COUNT_OPERATIONS({count});", *lines] if count else lines

    def _translate_statement(self, node: ast.stmt) -> list[str]:
        translate_value = self.expressions.translate_value
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()):
                return []
            case ast.Break() | ast.Continue() | ast.Return(None):
                return [f"{ast.unparse(node)};"]
            case ast.Return(ast.expr() as value):
                ((_, code),) = self._bind_variable(
                    _RESULT, self.expressions.translate_scalar(value)
                )
                return [f"return {code};"]
            case ast.Expr(ast.Call() as call):
                return [f"{translate_value(call).code};"]
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                return self._translate_assignment(target, translate_value(value))
            case ast.AugAssign(target, operation, value):
                self.expressions.operation_count += 1
                operands = map(self.expressions.translate_scalar, (target, value))
                return self._translate_assignment(target, apply_operator(operation, *operands))
            case ast.If():
                return self._translate_if(node)
            case ast.While(test, body, []):
                condition = self.expressions.translate_scalar(test).format_as(BOOL)
                return [
                    f"while {enclose_condition(condition)} {{",
                    *indent_lines(self._translate_block(body)),
                    "}",
                ]
            case ast.For(ast.Name(name), iterable, body, []):
                return self._translate_for(name, iterable, body, f"{name}_{node.lineno}")
        raise TranslationError(f"{ast.unparse(node).splitlines()[0]} is unsupported")

    def _bind_variable(self, name: str, value: Any) -> list[tuple[str, str]]:
        variable = self.variables.setdefault(name, bind_to_variable(value, format_identifier(name)))
        self.variables[name] = unify_values(variable, value)
        return list_components(self.variables[name], value)

    def _translate_assignment(self, target: ast.expr, value: Any) -> list[str]:
        if isinstance(target, ast.Name):
            components = self._bind_variable(target.id, value)
            return [f"{name} = {code};" for name, code in components if name != code]
        view = self.expressions.translate_reference(target)
        if not isinstance(view, ArrayView) or view.dtype.names:
            raise TranslationError(f"{ast.unparse(target)} is not a numeric element or slice")
        self.storage.written_names |= view.roots
        if not view.shape:
            return [f"{format_element(view)} = {value.format_as(view.dtype)};"]
        if isinstance(value, ArrayView):
            value = Scalar(f"{value.code}[element_]", value.dtype)
        return [
            f"for (int64_t element_ = 0; element_ < {count_elements(view.shape).code}; element_++)",
            f"    {view.code}[element_] = {value.format_as(view.dtype)};",
        ]

    def _translate_if(self, node: ast.If) -> list[str]:
        condition = self.expressions.translate_scalar(node.test)
        if condition.constant is not None:
            return self._translate_block(node.body if condition.constant else node.orelse)
        lines = [
            f"if {enclose_condition(condition.format_as(BOOL))} {{",
            *indent_lines(self._translate_block(node.body)),
        ]
        if node.orelse:
            lines += ["} else {", *indent_lines(self._translate_block(node.orelse))]
        return [*lines, "}"]

    def _translate_for(
        self, name: str, iterable: ast.expr, body: list[ast.stmt], counter: str
    ) -> list[str]:
        start = create_constant(0)
        step = create_constant(1)
        match iterable:
            case ast.Call(ast.Name("range"), [stop_node]):
                stop = self.expressions.translate_scalar(stop_node)
            case ast.Call(ast.Name("range"), bound_nodes):
                start, stop, step = [*map(self.expressions.translate_scalar, bound_nodes), step][:3]
            case _:
                raise TranslationError("a for loop must iterate over range()")
        if start.constant is not None and start.constant == stop.constant:
            return []
        # A step that is not a constant must be positive.
        symbol = ">" if step.constant is not None and step.constant < 0 else "<"
        lines = [
            *self._translate_assignment(ast.Name(name), Scalar(counter, INT64)),
            *self._translate_block(body),
        ]
        return [
            f"for (int64_t {counter} = {start.format_as(INT64)}, "
            f"{counter}_stop = {stop.format_as(INT64)}; "
            f"{counter} {symbol} {counter}_stop; {counter} += {step.format_as(INT64)}) {{",
            *indent_lines(lines),
            "}",
        ]
