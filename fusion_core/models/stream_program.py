"""A live predictor as one kernel and its state, which Python runs and the export translates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple


class OutputColumn(NamedTuple):
    """A column of the output rows. With `labels`, a value is an index into them. NaN is empty."""

    name: str
    labels: tuple[str, ...] = ()
    is_integer: bool = False


@dataclass(frozen=True)
class StreamProgram:
    """`step(state, time_s, values, rows)` consumes one raw sample.

    `values` is a float64 vector of SI values in the order of `Model.signals`. `rows` is a float64
    matrix of shape (`max_row_count`, `len(columns)`). `step` returns the number of rows that it
    wrote or, if it rejects the sample, minus the index of the cause in `status_names`.
    `state` is a nested NamedTuple of scalars and arrays. Arrays that no kernel writes to are
    exported as constants.
    """

    step: Callable[..., int]
    state: Any
    columns: tuple[OutputColumn, ...]
    max_row_count: int
    status_names: tuple[str, ...]
