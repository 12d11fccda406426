"""The record of a run, stored as the message of its tagged commit."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from fusion_core.errors import FusionError, UsageError, format_truncated_list
from fusion_core.lifecycle.results import DriftReport, PromotionDecision
from fusion_core.metrics.estimates import HeadlineMetrics
from fusion_core.serving.champion import Champion
from fusion_core.storage.documents import Document, Record
from fusion_core.storage.hashing import hash_text
from pipelines.workspace.champions import promote_model
from pipelines.workspace.paths import Workspace
from pipelines.workspace.run_tags import read_run_messages


class DeviceRecord(Record):
    """`listed` is the number of shots in the manifest."""

    listed: int
    last_arrival: datetime


class StudyRecord(Record):
    """Status `unchanged` means that the model equals the champion's.

    `champion` is the champion after the run. `listed` is each device's shot count, from which the
    next run finds the new shots. `params` holds the settings that differ from their defaults.
    `decision_cache_key` is a hash of all inputs of `decision`.
    """

    task: str
    status: Literal["promoted", "rejected", "pinned", "unchanged", "failed"] = "failed"
    params: dict[str, Any] = {}
    code: str = ""
    listed: dict[str, int] = {}
    drift: DriftReport | None = None
    shots: dict[str, int] = {}
    model: str = ""
    edition: int = 0
    metrics: HeadlineMetrics | None = None
    decision_cache_key: str = Field("", alias="contest")
    decision: PromotionDecision | None = None
    champion: Champion | None = None

    @property
    def params_id(self) -> str:
        return hash_text(self.params)[:8]

    @property
    def headline(self) -> str:
        """The first test metric with its interval."""
        return self.metrics.format_summary() if self.metrics else ""

    @property
    def outcome(self) -> str:
        reason = self.decision.reason if self.decision else ""
        return {
            "promoted": f"The new model is promoted: {reason}.",
            "rejected": f"The new model is rejected: {reason}.",
            "pinned": f"The champion stays, since it is pinned. At the gate, {reason}.",
            "unchanged": "The model is identical to the champion.",
            "failed": "No model was trained, and any champion stays.",
        }[self.status]

    def to_champion(self, run: str, since: datetime, pinned: bool = False) -> Champion:
        assert self.metrics is not None
        return Champion(
            run=run,
            model=self.model,
            edition=self.edition,
            metrics=self.metrics,
            since=since,
            pinned=pinned,
        )


class RunRecord(Document):
    format: int = 2
    name: str
    started: datetime
    seconds: float
    release: str
    devices: dict[str, DeviceRecord]
    studies: dict[str, StudyRecord]
    failures: dict[str, str]


def load_run_records(workspace: Workspace) -> list[RunRecord]:
    """Return all records, oldest first, after applying the promotions of the last one.

    The tag commits a promotion. A run killed after tagging leaves the rest to the next reader.
    """
    runs = [RunRecord.parse_json(text, "a run's record") for text in read_run_messages(workspace)]
    for name, study in runs[-1].studies.items() if runs else ():
        if study.status == "promoted" and study.champion:
            # A reader may lack write permission.
            with suppress(OSError, FusionError):
                promote_model(workspace, name, study.champion)
    return runs


def get_study_records(runs: Sequence[RunRecord], study: str) -> dict[str, StudyRecord]:
    """Return the records of `study` by run name, newest first."""
    return {run.name: run.studies[study] for run in reversed(runs) if study in run.studies}


def find_run(runs: Sequence[RunRecord], name: str) -> RunRecord:
    """`name` is a run's full name, its tag, or its number."""
    requested_name = name.removeprefix("run/")
    for run in runs:
        if requested_name == run.name or requested_name.zfill(4) == run.name.partition("-")[0]:
            return run
    run_names = format_truncated_list(run.name for run in reversed(runs))
    hint = run_names or "none. `fusion run` records one"
    raise UsageError(f"there is no run {name}. Recorded runs: {hint}.")
