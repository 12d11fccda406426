"""Translate a step kernel and its state to the parts of a C header and implementation."""

import re
from dataclasses import dataclass
from typing import Any

from fusion_core.codegen.arrays import ArrayStorage
from fusion_core.codegen.functions import TranslationUnit
from fusion_core.codegen.values import FLOAT64, ArrayView, Scalar

_IDENTIFIER = re.compile(r"[A-Za-z_]\w*")


@dataclass(frozen=True)
class TranslatedProgram:
    """`step_call` uses the C variables `memory`, `time_s`, `values` and `rows`.

    The state member `x` starts as the constant `initial_x`, or as zeros. Sizes are in bytes.
    """

    record_types: list[str]
    state_members: list[str]
    initialized_members: list[str]
    constants: dict[str, str]
    functions: list[str]
    step_call: str
    state_size: int
    constant_size: int


def translate_program(
    step: Any, state: Any, signal_count: int, rows_shape: tuple[int, int], prefix: str
) -> TranslatedProgram:
    """Translate `step(state, time_s, values, rows)`. Raises `TranslationError` if unsupported."""
    storage = ArrayStorage(prefix)
    arguments = (
        state,
        Scalar("time_s", FLOAT64),
        ArrayView("values", FLOAT64, (signal_count,), frozenset(["values"])),
        ArrayView("rows", FLOAT64, rows_shape, frozenset(["rows"])),
    )
    # The first translation finds the written arrays, which the second addresses as state.
    TranslationUnit(storage).call_kernel(step, *arguments)
    unit = TranslationUnit(storage)
    step_call = unit.call_kernel(step, *arguments).code

    used_names = set(_IDENTIFIER.findall(step_call))
    functions: list[str] = []
    for name, definition in reversed(unit.definitions.items()):
        if name in used_names:
            functions.insert(0, definition)
            used_names.update(_IDENTIFIER.findall(definition))
    array_names = [name for name in storage.arrays if name in used_names]
    state_names = [name for name in array_names if name in storage.written_names]
    constants = {}
    for name in array_names:
        contents = storage.format_contents(name)
        if name not in state_names:
            initializer = f" = {contents}" if contents else ""
            constants[name] = f"static const {storage.declare_array(name)}{initializer};"
        elif contents:
            declaration = storage.declare_array(name, "initial_")
            constants[f"initial_{name}"] = f"static const {declaration} = {contents};"
    return TranslatedProgram(
        state_members=[storage.declare_array(name) for name in state_names],
        record_types=storage.define_record_types(),
        initialized_members=[name for name in state_names if f"initial_{name}" in constants],
        constants=constants,
        functions=functions,
        step_call=step_call,
        state_size=sum(storage.arrays[name].nbytes for name in state_names),
        constant_size=sum(storage.arrays[name].nbytes for name in array_names if name in constants),
    )
