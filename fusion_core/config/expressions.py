"""Parse `derived_signals` expressions into instructions. No expression is executed as Python."""

import ast
import math
from collections.abc import Mapping, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from fusion_core.errors import format_suggestion

MAX_EXPRESSION_LENGTH = 300


class Opcode(IntEnum):
    LOAD = auto()
    STORE = auto()
    CONSTANT = auto()
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    POWER = auto()
    MIN = auto()
    MAX = auto()
    NEGATE = auto()
    ABS = auto()
    SQRT = auto()
    LOG = auto()
    LOG10 = auto()
    EXP = auto()
    MEAN = auto()
    STD = auto()
    DELAY = auto()
    RATE = auto()


class Instruction(NamedTuple):
    """`left` and `right` are indices of earlier instructions.

    `argument` is the column of LOAD and STORE, the value of CONSTANT, or a filter's time in ms.
    """

    opcode: Opcode
    left: int = 0
    right: int = 0
    argument: float = 0.0


_OPERATORS: dict[type[ast.operator], Opcode] = {
    ast.Add: Opcode.ADD,
    ast.Sub: Opcode.SUBTRACT,
    ast.Mult: Opcode.MULTIPLY,
    ast.Div: Opcode.DIVIDE,
    ast.Pow: Opcode.POWER,
}
_UNARY_FUNCTIONS = ("abs", "sqrt", "log", "log10", "exp")
_BINARY_FUNCTIONS = ("min", "max")
_FILTERS = ("mean", "std", "delay", "rate")


def compile_expressions(
    expressions: Mapping[str, str], signal_names: Sequence[str]
) -> list[Instruction]:
    """Return instructions that store each expression in the next column after the signals.

    An expression may use the signals and earlier derived signals. Raises `ValueError` otherwise.
    """
    compiler = _Compiler(list(signal_names))
    for name, expression in expressions.items():
        try:
            compiler.add_expression(name, expression)
        except ValueError as error:
            raise ValueError(f"derived_signals.{name}: {error}") from error
    return compiler.instructions


class _Compiler:
    def __init__(self, column_names: list[str]) -> None:
        self.column_names = column_names
        self.instructions: list[Instruction] = []

    def add_expression(self, name: str, expression: str) -> None:
        if name in self.column_names:
            raise ValueError(f"the device already has a signal named {name}.")
        if len(expression) > MAX_EXPRESSION_LENGTH:
            raise ValueError(f"the expression exceeds {MAX_EXPRESSION_LENGTH} characters.")
        try:
            tree = ast.parse(" ".join(expression.replace("^", "**").split()), mode="eval")
        except SyntaxError as error:
            raise ValueError(f"{expression!r} is not an arithmetic expression.") from error
        self._append_instruction(
            Opcode.STORE, self._compile_node(tree.body), argument=len(self.column_names)
        )
        self.column_names.append(name)

    def _compile_node(self, node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int() | float() as value) if abs(value) < math.inf:
                return self._append_instruction(Opcode.CONSTANT, argument=value)
            case ast.Name(id=name) if name in self.column_names:
                return self._append_instruction(Opcode.LOAD, argument=self.column_names.index(name))
            case ast.Name(id=name):
                suggestion = format_suggestion(name, self.column_names)
                raise ValueError(f"there is no signal {name}. {suggestion}")
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self._compile_node(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self._append_instruction(Opcode.NEGATE, self._compile_node(operand))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                opcode = _OPERATORS[type(operator)]
                return self._append_instruction(
                    opcode, self._compile_node(left), self._compile_node(right)
                )
            case ast.Call(ast.Name(id=name), arguments, []):
                return self._compile_call(name, arguments)
        raise ValueError(
            f"{ast.unparse(node)!r} is not supported. Use signals, finite numbers, + - * / ^ and "
            f"the functions {', '.join(_UNARY_FUNCTIONS + _BINARY_FUNCTIONS + _FILTERS)}."
        )

    def _compile_call(self, name: str, arguments: list[ast.expr]) -> int:
        if name not in (function_names := _UNARY_FUNCTIONS + _BINARY_FUNCTIONS + _FILTERS):
            suggestion = format_suggestion(name, function_names)
            raise ValueError(f"there is no function {name}. {suggestion}")
        opcode = Opcode[name.upper()]
        if name in _FILTERS:
            match arguments:
                case [operand, ast.Constant(value=int() | float() as ms)] if 0 < ms < math.inf:
                    return self._append_instruction(
                        opcode, self._compile_node(operand), argument=ms
                    )
            raise ValueError(f"{name} takes a signal and a positive time in ms: {name}(ip, 10).")
        argument_count = 1 if name in _UNARY_FUNCTIONS else 2
        if len(arguments) != argument_count:
            raise ValueError(f"{name} takes {argument_count} arguments, not {len(arguments)}.")
        return self._append_instruction(opcode, *map(self._compile_node, arguments))

    def _append_instruction(
        self, opcode: Opcode, left: int = 0, right: int = 0, argument: float = 0
    ) -> int:
        self.instructions.append(Instruction(opcode, left, right, float(argument)))
        return len(self.instructions) - 1
