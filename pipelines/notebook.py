"""A workspace as polars tables, plots and models, for notebooks and scripts."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import plotly.graph_objects as go
import polars as pl

from fusion_core.datasets.splits import SplitAssignment
from fusion_core.errors import DataError, FusionError
from fusion_core.metrics.estimates import MetricsBySplit
from fusion_core.models.base import Model
from fusion_core.physics.units import get_si_conversion
from fusion_core.reporting.timelines import Panel, Timeline, create_curve, create_signal_panel
from fusion_core.serving.loading import load_model
from fusion_core.shots.parquet import load_labeled_shot
from fusion_core.shots.shot import Shot
from fusion_core.shots.store import StoreIndex, get_shot_path
from pipelines.logs.console import show_progress
from pipelines.runs.records import RunRecord, load_run_records
from pipelines.workflow.nightly import run_workspace
from pipelines.workspace.paths import Workspace

_SHOT_SCHEMA = {"shot": int, "status": str, "reason": str, "start": float, "end": float}
_RUN_SCHEMA = {
    "run": str,
    "started": datetime,
    "study": str,
    "status": str,
    "champion": str,
    "outcome": str,
}
_METRIC_SCHEMA = {
    "split": str,
    "metric": str,
    "value": float,
    "low": float,
    "high": float,
    "baseline": float,
    "shots": int,
    "data": str,
}


def open_workspace(directory: str | Path = ".") -> NotebookWorkspace:
    """Open the workspace that contains `directory`, and load its plugin files."""
    workspace = Workspace.find_enclosing(directory)
    workspace.load_params()
    return NotebookWorkspace(workspace)


@dataclass(frozen=True)
class NotebookWorkspace:
    """Each method reads the current files, params.yaml included. Times are in seconds."""

    workspace: Workspace

    def list_shots(self, device: str) -> pl.DataFrame:
        """Return each shot's `status` (usable, quarantined or excluded), span and metadata."""
        index = self._load_index(device)
        rows = []
        numbers = sorted(index.conversions.keys() | index.excluded.keys())
        for number in numbers:
            reason = index.excluded.get(number) or index.quarantine.get(str(number))
            status = "excluded" if number in index.excluded else "quarantined"
            stored = index.conversions.get(number)
            span = (stored.start, stored.end) if stored and stored.digest else (None, None)
            rows.append((number, status if reason else "usable", reason, *span))
        table = _create_table(rows, _SHOT_SCHEMA)
        keys = {key for values in index.metadata.values() for key in values} - _SHOT_SCHEMA.keys()
        return table.with_columns(
            pl.Series(key, [index.metadata.get(n, {}).get(key) for n in numbers], pl.String)
            for key in sorted(keys)
        )

    def load_shot(self, device: str, number: int) -> pl.DataFrame:
        """Return `time`, the native samples in SI units, and `state` if the shot has states."""
        index = self._load_index(device)
        shot = self._read_shot(device, number, index)
        table = pl.DataFrame({"time": shot.time, **shot.signals})
        if shot.states is None:
            return table
        # Index -1, for an unlabeled sample, selects the null at the end.
        class_names = pl.Series([*index.data_schema.classes, None], dtype=pl.String)
        return table.with_columns(state=class_names.gather(shot.states))

    def list_labels(
        self, device: str, kind: Literal["disruptions", "states"] | None = None
    ) -> pl.DataFrame:
        """Return `shot, t_disrupt, label_origin`, or `shot, start, end, state`.

        `kind` defaults to "states" for a device with classes and no disruption labels.
        """
        index = self._load_index(device)
        if kind == "disruptions" or (
            kind is None and (index.outcomes or not index.data_schema.classes)
        ):
            outcomes = sorted(index.outcomes.items())
            rows = [(number, outcome.t_disrupt, outcome.origin) for number, outcome in outcomes]
            return _create_table(rows, {"shot": int, "t_disrupt": float, "label_origin": str})
        state_rows: list[tuple[int, float, float, str]] = []
        for number, stored in index.usable_shots.items():
            if any(index.count_state_samples(number)):
                shot = self._read_shot(device, number, index)
                state_rows += [
                    (number, start, end, index.data_schema.classes[state])
                    for start, end, state in shot.list_state_intervals(stored.end + stored.step)
                    if state >= 0
                ]
        return _create_table(state_rows, {"shot": int, "start": float, "end": float, "state": str})

    def list_splits(self, study: str) -> pl.DataFrame:
        """Return `shot, split`."""
        self.workspace.load_params().select_studies([study])
        if not (path := self.workspace.get_split_path(study)).exists():
            raise DataError(f"{study} has no split yet. train_study({study!r}) creates it.")
        rows = sorted(SplitAssignment.load(path).split_by_shot.items())
        return _create_table(rows, {"shot": int, "split": str})

    def list_runs(self) -> pl.DataFrame:
        """Return a row for each study of each recorded run, oldest first."""
        rows = [
            (
                run.name,
                run.started,
                name,
                study.status,
                study.champion and study.champion.run,
                study.outcome,
            )
            for run in load_run_records(self.workspace)
            for name, study in run.studies.items()
        ]
        return _create_table(rows, _RUN_SCHEMA)

    def list_metrics(self, study: str) -> pl.DataFrame:
        """Return every metric of the latest model, with its 95% interval and baseline."""
        self.workspace.load_params().select_studies([study])
        metrics = MetricsBySplit.load(self.workspace.get_report_directory(study) / "scores.json")
        rows = [
            (split, name, m.value, m.low, m.high, m.baseline, m.shots, metrics.data)
            for split, estimates in metrics.splits.items()
            for name, m in estimates.items()
        ]
        return _create_table(rows, _METRIC_SCHEMA)

    def plot_shot(self, device: str, number: int, study: str | None = None) -> go.Figure:
        """Plot the signals or, with `study`, the predictions of its champion."""
        index = self._load_index(device)
        shot = self._read_shot(device, number, index)
        if study is None:
            chart = Timeline(f"Shot {number}", _create_signal_panels(shot, index)).to_chart()
        else:
            model = self.load_model(study)
            task = self.workspace.load_params().get_study_task(study)
            chart = task.plot_shot(model, model.resample_and_validate(shot))
        figure = go.Figure(chart.figure)
        return figure.update_layout(title=chart.title, template="plotly_white")

    def train_study(self, study: str) -> RunRecord:
        """Ingest, train, evaluate, record and promote, as `fusion run STUDY` does."""
        with show_progress():
            record = run_workspace(self.workspace, [study])
        if record.failures:
            raise FusionError(
                " ".join(f"{subject} failed: {cause}" for subject, cause in record.failures.items())
            )
        return record

    def load_model(self, study: str) -> Model:
        """Load the study's champion."""
        self.workspace.load_params().select_studies([study])
        champion = self.workspace.load_champion(study)
        return load_model(self.workspace.get_champion_directory(study) / champion.run)

    def _load_index(self, device: str) -> StoreIndex:
        self.workspace.load_params().select_devices([device])
        return self.workspace.load_store_indexes([device])[device]

    def _read_shot(self, device: str, number: int, index: StoreIndex) -> Shot:
        store_directory = self.workspace.get_store_directory(device)
        if not get_shot_path(store_directory, number).exists():
            raise DataError(f"device {device} has no stored shot {number}. See list_shots.")
        return load_labeled_shot(store_directory, index, number)


def _create_table(rows: Iterable[tuple[Any, ...]], schema: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(list(rows), schema, orient="row")


def _create_signal_panels(shot: Shot, index: StoreIndex) -> list[Panel]:
    return [
        create_signal_panel(
            name,
            get_si_conversion(signal.unit)[1],
            create_curve(name, shot.time, shot.signals[name]),
        )
        for name, signal in index.data_schema.table_schema.signals.items()
        if name in shot.signals
    ]
