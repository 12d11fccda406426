"""Bring a workspace's DVC stages up to date."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial

from fusion_core.errors import FusionError
from fusion_core.parallel import ParallelMap
from fusion_core.params import Params
from fusion_core.shots.manifest import ShotManifest
from pipelines.execution import dvc_commands
from pipelines.execution.session import WorkspaceSession, open_session
from pipelines.logs.console import report_activity
from pipelines.stages.dispatch import execute_stage, import_stage_function
from pipelines.workspace.dvc_graph import list_study_stages
from pipelines.workspace.paths import Workspace


@dataclass
class StageRunner:
    """Visits each stage once, in the caller's order. DVC decides whether it has to run.

    `code` and `discover` are never up to date, so they run inside the worker and are then committed
    to DVC, which saves a process start each.
    """

    session: WorkspaceSession
    params: Params
    _stale_stages: set[str] | None = None
    _visited_stages: set[str] = field(default_factory=set)
    _uncommitted_stages: list[str] = field(default_factory=list)
    _updated_subjects: set[str] = field(default_factory=set)

    @property
    def workspace(self) -> Workspace:
        return self.session.workspace

    def prefetch_status(self, devices: Sequence[str]) -> None:
        """Start `code`, the discovery of `devices` and DVC's status, and return at once."""
        worker = self.session.dvc_worker
        worker.prefetch_call(_execute_logged_stage, self.workspace, "code")
        for device in devices:
            worker.prefetch_call(_execute_logged_stage, self.workspace, "discover", device)
        worker.prefetch_call(dvc_commands.find_stale_stages, self.workspace)

    def discover_shots(self, device: str) -> None:
        """Query the source of `device`, and raise `FusionError` if it reported errors."""
        self._run_in_worker("code")
        with report_activity(f"{device}: discovering shots"):
            self._run_in_worker("discover", device)
        if errors := ShotManifest.load(self.workspace.get_manifest_path(device)).errors:
            raise FusionError(" ".join(errors))

    def ingest_shots(self, device: str, parallel_map: ParallelMap | None = None) -> None:
        """With `parallel_map`, shots are converted through it, and the stage finds them stored."""
        ingest_stage = import_stage_function("ingest") if parallel_map else None
        preload = ingest_stage and partial(ingest_stage, self.workspace, device, parallel_map)
        self._reproduce_stale_stages([f"discover@{device}"], f"device {device}")
        self._reproduce_stale_stages([f"ingest@{device}"], f"device {device}", preload=preload)

    def is_study_stale(self, study: str) -> bool:
        """Return whether a stage of `study` may have to run, after its devices were ingested."""
        stages = list_study_stages(self.params.get_study_task(study))
        return (
            self._stale_stages is None
            or not self._updated_subjects.isdisjoint(self._list_device_subjects(study))
            or not self._stale_stages.isdisjoint(self._qualify_stages(study, stages))
        )

    def update_dataset(self, study: str) -> None:
        """Bring the stages of `study` up to date, up to its dataset."""
        for device in self.params.studies[study].device_names:
            self.ingest_shots(device)
        self.update_study_stages(study, "split", "dataset")

    def update_study_stages(self, study: str, *stages: str) -> None:
        """Bring `stages` of `study` up to date. Their upstream stages must have been visited."""
        self._reproduce_stale_stages(
            self._qualify_stages(study, stages), f"study {study}", self._list_device_subjects(study)
        )

    def _qualify_stages(self, study: str, stages: Sequence[str]) -> list[str]:
        return [f"{self.params.get_task_name(study)}-{stage}@{study}" for stage in stages]

    def _list_device_subjects(self, study: str) -> list[str]:
        return [f"device {device}" for device in self.params.studies[study].device_names]

    def _run_in_worker(self, stage: str, *arguments: str) -> None:
        dvc_name = "@".join([stage, *arguments])
        if dvc_name in self._visited_stages:
            return
        if stage == "discover":
            # A failed discovery is not retried, so that ingestion uses the existing manifest.
            self._visited_stages.add(dvc_name)
        self._stale_stages = None
        self.session.dvc_worker.call_function(
            _execute_logged_stage, self.workspace, stage, *arguments
        )
        self._visited_stages.add(dvc_name)
        self._uncommitted_stages.append(dvc_name)

    def _get_stale_stages(self) -> set[str]:
        self._run_in_worker("code")
        if self._stale_stages is None:
            stale_stages = self.session.dvc_worker.call_function(
                dvc_commands.find_stale_stages, self.workspace
            )
            if changed_stages := sorted(stale_stages.intersection(self._uncommitted_stages)):
                self.session.update_lock_file(
                    dvc_commands.commit_stages, self.workspace, changed_stages
                )
            self._stale_stages = stale_stages.difference(changed_stages)
            self._uncommitted_stages = []
        return self._stale_stages

    def _reproduce_stale_stages(
        self,
        stages: Sequence[str],
        subject: str,
        upstream_subjects: Sequence[str] = (),
        preload: Callable[[], None] | None = None,
    ) -> None:
        """Skip DVC if its status showed no change and nothing upstream has run since."""
        stages = [stage for stage in stages if stage not in self._visited_stages]
        if not stages:
            return
        has_new_inputs = not self._updated_subjects.isdisjoint([subject, *upstream_subjects])
        if self._get_stale_stages().intersection(stages) or has_new_inputs:
            self._updated_subjects.add(subject)
            if preload:
                preload()
            with report_activity(", ".join(stages)):
                self.session.update_lock_file(dvc_commands.reproduce_stages, self.workspace, stages)
        self._visited_stages.update(stages)


_open_runner: ContextVar[StageRunner | None] = ContextVar("open_runner", default=None)


@contextmanager
def open_stage_runner(workspace: Workspace) -> Iterator[StageRunner]:
    """Open a session and a runner for `workspace`, or reuse those of an enclosing block."""
    if (runner := _open_runner.get()) and runner.workspace == workspace:
        yield runner
        return
    with open_session(workspace) as session:
        runner = StageRunner(session, workspace.load_params())
        with _open_runner.set(runner):
            yield runner


def _execute_logged_stage(workspace: Workspace, stage: str, *arguments: str) -> None:
    print(f"Running stage '{'@'.join([stage, *arguments])}':")
    execute_stage(workspace, stage, *arguments)
