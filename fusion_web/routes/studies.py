"""The workspace's status, and its studies' metrics and reports."""

import os

from fastapi import APIRouter
from pydantic import BaseModel

from fusion_core.metrics.estimates import MetricEstimate, MetricsBySplit, get_data_kind
from fusion_core.reporting.charts import Chart
from fusion_core.reporting.html import Section
from fusion_core.reporting.tables import TextTable
from fusion_web.errors import NotFoundError
from fusion_web.labels import is_edit_pending
from fusion_web.services import Services, SharedServices
from fusion_web.uploads import MAX_UPLOAD_BYTES
from pipelines.reporting.run_report import create_status_tables, list_notices
from pipelines.reporting.status import WorkspaceStatus
from pipelines.reporting.study_report import create_history_chart, create_study_section
from pipelines.reporting.study_summary import describe_scored_shots, select_reported_metrics
from pipelines.runs.records import RunRecord, get_study_records, load_run_records

router = APIRouter(tags=["Workspace"])


class StudyDescription(BaseModel):
    name: str
    task: str
    device: str
    device_names: tuple[str, ...]
    has_champion: bool


class WorkspaceDescription(BaseModel):
    """`devices` says for each whether its data is "real" or "simulated".

    `user` is the default author of label edits.
    """

    name: str
    user: str
    max_upload_bytes: int
    devices: dict[str, str]
    studies: list[StudyDescription]


class ChampionSummary(BaseModel):
    run: str
    caption: str
    metrics: dict[str, MetricEstimate]


class StudyOverview(StudyDescription):
    """`status` and `outcome` are those of the study's latest run."""

    data: str
    split_sizes: dict[str, int]
    champion: ChampionSummary | None
    status: str | None
    outcome: str | None
    drifted_signals: list[str]
    history: Chart | None


class Overview(BaseModel):
    latest_run: str | None
    notices: list[str]
    pending_edit_count: int
    studies: list[StudyOverview]
    tables: tuple[TextTable, ...]


@router.get("/workspace")
def get_workspace(services: SharedServices) -> WorkspaceDescription:
    """List the devices and studies."""
    devices = services.reader.load_params().devices
    return WorkspaceDescription(
        name=services.workspace.root.name,
        user=os.environ.get("USER", ""),
        max_upload_bytes=MAX_UPLOAD_BYTES,
        devices={name: get_data_kind(config.simulated) for name, config in devices.items()},
        studies=list_studies(services),
    )


@router.get("/status")
def get_status(services: SharedServices) -> WorkspaceStatus:
    """Return what `fusion status --json` prints."""
    runs = load_run_records(services.workspace)
    return WorkspaceStatus.from_workspace(services.workspace, services.reader.load_params(), runs)


@router.get("/overview")
def get_overview(services: SharedServices) -> Overview:
    """Return the status as text, tables and charts."""
    runs = load_run_records(services.workspace)
    status = WorkspaceStatus.from_workspace(services.workspace, services.reader.load_params(), runs)
    latest_run = runs[-1] if runs else None
    return Overview(
        latest_run=latest_run.name if latest_run else None,
        notices=list_notices(latest_run, status),
        pending_edit_count=sum(_count_pending_edits(services, device) for device in status.devices),
        studies=[_create_overview(study, status, runs) for study in list_studies(services)],
        tables=create_status_tables(status),
    )


@router.get("/studies")
def list_studies(services: SharedServices) -> list[StudyDescription]:
    params = services.reader.load_params()
    return [
        StudyDescription(
            name=name,
            task=params.get_task_name(name),
            device=config.device,
            device_names=config.device_names,
            has_champion=services.workspace.find_champion(name) is not None,
        )
        for name, config in params.studies.items()
    ]


@router.get("/studies/{study}/metrics")
def get_metrics(services: SharedServices, study: str) -> MetricsBySplit:
    """Return every score of the study's latest model, by split."""
    services.reader.get_study_config(study)
    path = services.workspace.get_report_directory(study) / "scores.json"
    if not path.exists():
        raise NotFoundError(f"Study {study} has no evaluation yet. `fusion run` makes one.")
    return MetricsBySplit.load(path)


@router.get("/studies/{study}/report")
def get_report(services: SharedServices, study: str) -> Section:
    """Return the charts and tables that the offline report has for the study."""
    services.reader.get_study_config(study)
    runs = load_run_records(services.workspace)
    if not any(record.metrics for record in get_study_records(runs, study).values()):
        notice = "No run has evaluated this study yet. `fusion run` does."
        return Section(title=study, notices=(notice,))
    return create_study_section(services.workspace, runs, study)


def _count_pending_edits(services: Services, device: str) -> int:
    index = services.reader.find_index(device)
    histories = services.reader.load_histories(device)
    return sum(is_edit_pending(index, *item) for item in histories.items()) if index else 0


def _create_overview(
    study: StudyDescription, status: WorkspaceStatus, runs: list[RunRecord]
) -> StudyOverview:
    study_status = status.studies[study.name]
    record = next(iter(get_study_records(runs, study.name).values()), None)
    drift = study_status.drift
    champion_summary = None
    if champion := study_status.champion:
        pinned_text = "(pinned) " if champion.pinned else ""
        champion_summary = ChampionSummary(
            run=champion.run,
            caption=pinned_text + describe_scored_shots(champion.metrics),
            metrics=dict(select_reported_metrics(champion.metrics)[1]),
        )
    return StudyOverview(
        **dict(study),
        data=status.devices[study.device].data,
        split_sizes=study_status.shots,
        champion=champion_summary,
        status=record.status if record else None,
        outcome=record.outcome if record else None,
        drifted_signals=list(map(str, drift.drifted_signals)) if drift else [],
        history=create_history_chart(runs, study.name),
    )
