"""A run's page: each study's summary and evaluation, then the shots and the lineage."""

import json
from collections.abc import Sequence
from pathlib import Path

from fusion_core.reporting.html import Section, write_page
from fusion_core.reporting.tables import TextTable
from pipelines.reporting.status import WorkspaceStatus, create_device_tables, create_study_tables
from pipelines.reporting.study_report import create_study_section
from pipelines.reporting.study_summary import create_study_summary
from pipelines.runs.records import RunRecord
from pipelines.workspace.paths import Workspace


def write_report(
    workspace: Workspace, runs: Sequence[RunRecord], status: WorkspaceStatus, path: Path
) -> None:
    """Write the page of `runs[-1]` to `path`."""
    run = runs[-1]
    scored_studies = [study for study, record in run.studies.items() if record.metrics]
    sections = [
        *(create_study_section(workspace, runs, study) for study in scored_studies),
        Section(title="Shots and drift", tables=create_status_tables(status)),
        _create_lineage_section(run),
    ]
    summaries = [create_study_summary(workspace, run, study) for study in run.studies]
    write_page(path, f"Run {run.name}", sections, summaries, list_notices(run, status))


def list_notices(run: RunRecord | None, status: WorkspaceStatus) -> list[str]:
    failures = run.failures.items() if run else ()
    return [*(f"{subject} failed: {cause}" for subject, cause in failures), *status.attention]


def create_status_tables(status: WorkspaceStatus) -> tuple[TextTable, ...]:
    excluded_rows = [
        (name, shot, reason)
        for name, device in status.devices.items()
        for shot, reason in device.excluded.items()
    ]
    tables = [
        *create_study_tables(status.studies),
        *create_device_tables(status.devices),
        TextTable.from_rows(
            "Excluded", ("device", "shot", "reason"), excluded_rows, collapsed=True
        ),
    ]
    return tuple(table.truncate_rows() for table in tables if table.rows or not table.collapsed)


def _create_lineage_section(run: RunRecord) -> Section:
    run_rows = [
        ("git tag", f"run/{run.name}"),
        ("started", f"{run.started:%Y-%m-%d %H:%M} UTC"),
        ("release", run.release),
        ("to verify it", f"`fusion reproduce {run.name}`"),
    ]
    study_rows = [
        (study, record.params_id, record.code, record.model[:8], json.dumps(record.params))
        for study, record in run.studies.items()
    ]
    study_columns = ("study", "params", "code", "model", "settings that differ from the defaults")
    tables = (
        TextTable.from_rows("Run", ("", ""), run_rows),
        TextTable.from_rows("Studies", study_columns, study_rows),
    )
    return Section(title="Lineage", tables=tables)
