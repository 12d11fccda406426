"""The options of `fusion compare`, and the tables that a task returns for them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import polars as pl

from fusion_core.errors import UsageError
from fusion_core.metrics.estimates import MetricEstimate

MAX_REPEATS = 100

Cell = MetricEstimate | float | str | None


@dataclass(frozen=True)
class ComparisonOptions:
    """Empty `models` or `parts` select the defaults."""

    models: tuple[str, ...] = ()
    parts: tuple[str, ...] = ()
    repeats: int = 3
    folds: int | None = None
    test: bool = False

    def __post_init__(self) -> None:
        if not 1 <= self.repeats <= MAX_REPEATS:
            raise UsageError(f"--repeats must be from 1 to {MAX_REPEATS}.")
        if self.folds is not None and self.folds < 2:
            raise UsageError("--folds must be at least 2.")


@dataclass(frozen=True)
class ComparisonTable:
    """The terminal shows intervals only for the `with_interval` columns, and the file for all."""

    name: str
    title: str
    data: str
    rows: Sequence[dict[str, Cell]]
    with_interval: Collection[str] = ()

    def format_cells(self) -> tuple[list[str], list[list[str]]]:
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        return columns, [[self._format_cell(c, row.get(c)) for c in columns] for row in self.rows]

    def to_dataframe(self) -> pl.DataFrame:
        rows = [_flatten_row(row) | {"data": self.data} for row in self.rows]
        return pl.DataFrame(rows, infer_schema_length=None)

    def _format_cell(self, column: str, cell: Cell) -> str:
        if isinstance(cell, MetricEstimate) and column in self.with_interval:
            return f"{cell} ({cell.format_interval()})"
        return f"{cell:,.3f}" if isinstance(cell, float) else "" if cell is None else str(cell)


def _flatten_row(row: dict[str, Cell]) -> dict[str, object]:
    """Expand each estimate into its value and one column for each of its other fields."""
    flat_row: dict[str, object] = {}
    for column, cell in row.items():
        if isinstance(cell, MetricEstimate):
            fields = cell.model_dump(exclude={"value", "reference"})
            flat_row[column] = cell.value
            flat_row |= {f"{column}_{name}": value for name, value in fields.items()}
        else:
            flat_row[column] = cell
    return flat_row
