"""Command results: text tables and JSON on stdout, and table files."""

import json
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fusion_core.errors import UsageError
from fusion_core.metrics.estimates import HeadlineMetrics
from fusion_core.progress import log
from fusion_core.reporting.tables import TextTable, create_metric_table
from fusion_core.storage.atomic import write_atomically

if TYPE_CHECKING:
    import polars as pl

TABLE_SUFFIXES = (".csv", ".parquet")
_MAX_ROW_COUNT = 20
_PIPE_WIDTH = 1000


def validate_suffix(option: str, path: Path | None, suffixes: Sequence[str]) -> None:
    if path and path.suffix.lower() not in suffixes:
        raise UsageError(f"{option} {path} must end in {' or '.join(suffixes)}.")


def write_table(table: pl.DataFrame, path: Path | None) -> None:
    """Write `table` as CSV or Parquet by the suffix of `path`, or as CSV to stdout."""
    if path is None:
        sys.stdout.write(table.write_csv())
        return
    with write_atomically(path) as temporary_path:
        if path.suffix.lower() == ".csv":
            table.write_csv(temporary_path)
        else:
            table.write_parquet(temporary_path)
    log.info(f"wrote {len(table):,} rows to {path}")


def print_table(columns: Sequence[str], rows: Iterable[Sequence[object]], title: str = "") -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in columns:
        table.add_column(Text(column), overflow="fold")
    for row in rows:
        table.add_row(*(Text("" if cell is None else str(cell)) for cell in row))
    if title:
        print(title)
    Console(width=None if sys.stdout.isatty() else _PIPE_WIDTH).print(table)
    print()


def print_json(content: Any) -> None:
    print(json.dumps(content, indent=1))


def print_metrics(metrics_by_study: Mapping[str, HeadlineMetrics]) -> None:
    """Print one table of test metrics, and one for the studies that have only development ones."""
    rows_by_columns = defaultdict(list)
    for study, metrics in metrics_by_study.items():
        table = create_metric_table(metrics)
        for row_index, row in enumerate(table.rows):
            rows_by_columns[table.columns].append((study if row_index == 0 else "", *row))
    for columns, rows in rows_by_columns.items():
        print_table(("study", *columns), rows)


def print_text_tables(tables: Iterable[TextTable]) -> None:
    """Print the first rows of each non-empty table."""
    for table in tables:
        if table.rows:
            print_table(table.columns, table.truncate_rows(_MAX_ROW_COUNT).rows, table.title)
