"""Text tables, for the terminal, the report and the web app."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Self

from fusion_core.metrics.estimates import MIN_INTERVAL_SHOT_COUNT, HeadlineMetrics, MetricEstimate
from fusion_core.storage.documents import Record

_MAX_ROW_COUNT = 200


class TextTable(Record):
    """A page shows `empty_text` for a table without rows, and a `collapsed` one on request."""

    title: str
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    empty_text: str = "None."
    collapsed: bool = False
    note: str = ""

    @classmethod
    def from_rows(
        cls,
        title: str,
        columns: Sequence[str],
        rows: Iterable[Sequence[object]],
        empty_text: str = "None.",
        *,
        collapsed: bool = False,
        note: str = "",
    ) -> Self:
        return cls(
            title=title,
            columns=tuple(columns),
            rows=tuple(tuple("" if cell is None else str(cell) for cell in row) for row in rows),
            empty_text=empty_text,
            collapsed=collapsed,
            note=note,
        )

    def truncate_rows(
        self, max_row_count: int = _MAX_ROW_COUNT, reference: str = "fusion status --json"
    ) -> Self:
        """Keep the first rows. The note names `reference` as the source of all of them."""
        if len(self.rows) <= max_row_count:
            return self
        note = f"{self.note} The first {max_row_count} of {len(self.rows)} rows; see `{reference}`."
        return self.model_copy(update={"rows": self.rows[:max_row_count], "note": note.strip()})


def create_metric_table(metrics: HeadlineMetrics) -> TextTable:
    """Tabulate the test scores or, without test shots, the development scores."""
    if not metrics.test:
        return create_estimate_table("development", metrics.development, metrics.data)
    return create_estimate_table("test", metrics.test, metrics.data)


def create_estimate_table(
    split_name: str, estimates: Mapping[str, MetricEstimate], data_kind: str
) -> TextTable:
    """The LightGBM column is left out if no estimate has that reference value."""
    values = estimates.values()
    cells_by_column = {
        f"{split_name} score": list(estimates),
        "value": [str(estimate) for estimate in values],
        "95% interval": [_format_interval(estimate) for estimate in values],
        "baseline": [_format_value(estimate.baseline) for estimate in values],
        "LightGBM": [_format_value(estimate.reference) for estimate in values],
        "shots": [f"{estimate.shots} {data_kind}" for estimate in values],
    }
    if not any(cells_by_column["LightGBM"]):
        del cells_by_column["LightGBM"]
    title = f"{split_name.replace('_', ' ').capitalize()} scores"
    rows = zip(*cells_by_column.values(), strict=True)
    return TextTable.from_rows(title, list(cells_by_column), rows)


def drop_unsupported_interval(estimate: MetricEstimate) -> MetricEstimate:
    """Remove an interval over too few shots, which format 1 stored for any number of them."""
    if estimate.shots >= MIN_INTERVAL_SHOT_COUNT:
        return estimate
    return estimate.model_copy(update={"low": None, "high": None})


def _format_interval(estimate: MetricEstimate) -> str:
    if estimate.value is None:
        return ""
    has_interval = drop_unsupported_interval(estimate).low is not None
    return estimate.format_interval() if has_interval else "too few shots"


def _format_value(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"
