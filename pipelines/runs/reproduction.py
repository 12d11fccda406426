"""Execute a recorded run again from its stored shots, and compare the artifacts."""

import json
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ruamel.yaml import YAML

from fusion_core.config.study import SelectionConfig
from fusion_core.errors import UsageError
from fusion_core.progress import log
from fusion_core.task_registry import get_task
from pipelines.execution import artifacts, dvc_commands
from pipelines.execution.session import WorkspaceSession, open_session
from pipelines.logs.console import report_activity
from pipelines.runs.records import RunRecord
from pipelines.stages import fingerprint
from pipelines.stages.dispatch import load_recorded_plugins
from pipelines.workspace.creation import ensure_repository_files
from pipelines.workspace.dvc_graph import list_study_stages, update_dvc_graph
from pipelines.workspace.paths import Workspace
from pipelines.workspace.run_tags import check_out_run


@dataclass(frozen=True)
class ArtifactComparison:
    study: str
    path: str
    is_identical: bool


def reproduce_run(
    workspace: Workspace, run: RunRecord, studies: Sequence[str] = ()
) -> list[ArtifactComparison]:
    """Run the stages from the split on, with the settings of `run` and the installed code."""
    task_by_study = {name: study.task for name, study in run.studies.items() if study.model}
    if unknown_studies := set(studies) - task_by_study.keys():
        raise UsageError(f"run {run.name} trained no model for {min(unknown_studies)}.")
    if not task_by_study:
        raise UsageError(f"run {run.name} trained no model for any study.")
    task_by_study = {study: task_by_study[study] for study in studies or task_by_study}
    with open_session(workspace) as session, _open_snapshot(workspace, run.name) as snapshot:
        recorded_hashes = _read_output_hashes(snapshot)
        _upgrade_snapshot(snapshot, run.name, task_by_study)
        return [
            comparison
            for study, task_name in task_by_study.items()
            for comparison in _reproduce_study(
                session, snapshot, run.name, study, task_name, recorded_hashes
            )
        ]


@contextmanager
def _open_snapshot(workspace: Workspace, run: str) -> Iterator[Workspace]:
    """Yield a temporary workspace with the files of the run's tag, and a DVC cache of its own."""
    with TemporaryDirectory(dir=workspace.get_scratch_directory("snapshots")) as directory:
        snapshot = Workspace(Path(directory))
        check_out_run(workspace, run, snapshot.root)
        shutil.rmtree(snapshot.root / ".dvc")
        ensure_repository_files(snapshot)
        if snapshot.plugin_list_path.exists():
            # A tag holds no plugin file from outside the workspace.
            plugin_paths = [
                path
                if (snapshot.root / path).exists()
                else str(workspace.root / Path(path).expanduser())
                for path in json.loads(snapshot.plugin_list_path.read_bytes())
            ]
            snapshot.plugin_list_path.write_text(json.dumps(plugin_paths), encoding="utf-8")
        yield snapshot


def _upgrade_snapshot(snapshot: Workspace, run: str, task_by_study: Mapping[str, str]) -> None:
    """Add the stages and fingerprint files that the release which recorded `run` lacked."""
    load_recorded_plugins(snapshot)
    update_dvc_graph(snapshot, task_by_study.values())
    for study, task_name in task_by_study.items():
        recorded_text = snapshot.get_fingerprint_path(task_name).read_text(encoding="utf-8")
        if recorded_text.strip() == json.dumps(fingerprint.compute_stage_fingerprints(task_name)):
            continue
        log.warning(f"{study}: the code or a library has changed since run {run}.")
        for path, text in fingerprint.render_missing_files(snapshot, study, task_name).items():
            fingerprint.write_fingerprint(path, text)


def _reproduce_study(
    session: WorkspaceSession,
    snapshot: Workspace,
    run: str,
    study: str,
    task_name: str,
    recorded_hashes: Mapping[str, Mapping[str, str]],
) -> Iterator[ArtifactComparison]:
    for device in snapshot.load_stage_config(SelectionConfig, "split", study).device_names:
        store_directory = snapshot.get_store_directory(device)
        if not store_directory.exists():
            path = snapshot.get_relative_path(store_directory)
            session.dvc_worker.call_function(
                artifacts.export_output, session.workspace, run, path, store_directory
            )
    stages = [f"{task_name}-{stage}@{study}" for stage in list_study_stages(get_task(task_name))]
    with report_activity(f"reproducing {study}"):
        session.dvc_worker.call_function(
            dvc_commands.reproduce_stages, snapshot, stages, force=True, commit=False
        )
    actual_hashes = _read_output_hashes(snapshot)
    for stage in stages:
        for path, recorded_hash in recorded_hashes.get(stage, {}).items():
            yield ArtifactComparison(study, path, actual_hashes[stage].get(path) == recorded_hash)


def _read_output_hashes(workspace: Workspace) -> dict[str, dict[str, str]]:
    stages = YAML(typ="safe").load(workspace.root / "dvc.lock")["stages"]
    return {
        name: {output["path"]: output.get("md5") for output in stage.get("outs", ())}
        for name, stage in stages.items()
    }
