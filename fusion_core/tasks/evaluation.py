"""The result of evaluating a model, and the files that it is saved as."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from fusion_core.metrics.estimates import HeadlineMetrics, MetricEstimate, MetricsBySplit
from fusion_core.storage.atomic import write_atomically
from fusion_core.storage.documents import Document

DEVELOPMENT = "development"


@dataclass(frozen=True)
class EvaluationResult:
    """A plot's last column is its vertical axis.

    `metrics.splits` has no "test" entry if the study has no test shots.
    """

    metrics: MetricsBySplit
    headline_metrics: tuple[str, ...]
    plots: Mapping[str, pl.DataFrame]
    tables: Mapping[str, pl.DataFrame]
    charts: Document

    def save(self, report_directory: Path) -> None:
        data = self.metrics.data
        HeadlineMetrics(
            data=data,
            test=self._select_headline("test"),
            development=self._select_headline(DEVELOPMENT) or self._select_headline("validation"),
        ).save(report_directory / "metrics.json")
        self.metrics.save(report_directory / "scores.json")
        self.charts.save(report_directory / "views.json")
        for name, plot in self.plots.items():
            # DVC labels the axis with the column name, so the name says whether it is simulated.
            renamed = plot.rename({plot.columns[-1]: f"{plot.columns[-1]} ({data} shots)"})
            write_csv(renamed, report_directory / "plots" / f"{name}.csv")
        for name, table in self.tables.items():
            labeled = table.with_columns(data=pl.lit(data))
            write_csv(labeled, report_directory / "tables" / f"{name}.csv")

    def _select_headline(self, split_name: str) -> dict[str, MetricEstimate]:
        estimates = self.metrics.splits.get(split_name, {})
        return {name: estimates[name] for name in self.headline_metrics if name in estimates}


def write_csv(table: pl.DataFrame, path: Path) -> None:
    rounded = table.with_columns(pl.col(pl.Float32, pl.Float64).fill_nan(None).round(6))
    with write_atomically(path) as temporary_path:
        rounded.write_csv(temporary_path)
