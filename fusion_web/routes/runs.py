"""Recorded runs, and starting a flow."""

from datetime import datetime
from typing import Any, Literal

from fastapi import APIRouter
from pydantic import BaseModel, ConfigDict

from fusion_core.errors import UsageError
from fusion_core.lifecycle.results import ModelComparison
from fusion_core.metrics.estimates import MetricEstimate
from fusion_web.errors import NotFoundError
from fusion_web.flow_launcher import FlowRun
from fusion_web.services import SharedServices
from pipelines.reporting.study_summary import describe_scored_shots, select_reported_metrics
from pipelines.runs.comparison import compare_runs
from pipelines.runs.records import RunRecord, StudyRecord, find_run, load_run_records

router = APIRouter(tags=["Runs"])


class StudyResult(BaseModel):
    """`params` holds the settings that differ from their defaults."""

    status: str
    outcome: str
    headline: str
    caption: str
    metrics: dict[str, MetricEstimate]
    params: dict[str, Any]


class RunSummary(BaseModel):
    name: str
    started: datetime
    studies: dict[str, StudyResult]
    failures: dict[str, str]


class FlowRequest(BaseModel):
    """An empty `studies` selects all of them."""

    model_config = ConfigDict(extra="forbid")

    flow: Literal["nightly", "split", "rebuild-knowledge-base", "train", "evaluate"] = "nightly"
    studies: list[str] = []


@router.get("/runs")
def list_runs(services: SharedServices) -> list[RunSummary]:
    """List the recorded runs, oldest first."""
    return [
        RunSummary(
            name=run.name,
            started=run.started,
            studies={study: _summarize_record(record) for study, record in run.studies.items()},
            failures=run.failures,
        )
        for run in load_run_records(services.workspace)
    ]


@router.get("/runs/{run}")
def get_run(services: SharedServices, run: str) -> RunRecord:
    """Return the complete record of a run, given its name or number."""
    runs = load_run_records(services.workspace)
    try:
        return find_run(runs, run)
    except UsageError as error:
        raise NotFoundError(str(error)) from error


@router.get("/studies/{study}/comparison")
def compare_two_runs(
    services: SharedServices, study: str, first: str, second: str
) -> ModelComparison:
    """Score the models of two runs on the same development shots, as `fusion diff` does."""
    services.reader.get_study_config(study)
    return compare_runs(services.workspace, study, first, second)


@router.post("/flow-run", status_code=202)
def start_flow(services: SharedServices, request: FlowRequest) -> FlowRun:
    """Start `fusion run` in the background. While one is running, the status is 409."""
    for study in request.studies:
        services.reader.get_study_config(study)
    return services.flows.start_flow(request.flow, request.studies)


@router.get("/flow-run")
def get_flow_run(services: SharedServices) -> FlowRun | None:
    """Return the latest flow that this server started, or null."""
    return services.flows.get_latest_run()


def _summarize_record(record: StudyRecord) -> StudyResult:
    return StudyResult(
        status=record.status,
        outcome=record.outcome,
        headline=record.headline,
        caption=describe_scored_shots(record.metrics) if record.metrics else "",
        metrics=dict(select_reported_metrics(record.metrics)[1]) if record.metrics else {},
        params=record.params,
    )
