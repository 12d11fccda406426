"""Write a run's record, and tag the files that are needed to reproduce it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

from fusion_core.datasets.splits import StoredSplitConfig
from fusion_core.errors import DataError
from fusion_core.shots.manifest import ShotManifest
from pipelines.execution.stage_runner import StageRunner
from pipelines.runs.records import DeviceRecord, RunRecord, StudyRecord
from pipelines.workspace.creation import read_shareable_settings
from pipelines.workspace.run_tags import tag_run
from pipelines.workspace.split_history import validate_split_stability


def create_run_name(earlier_runs: Sequence[RunRecord], start_time: datetime) -> str:
    number = int(earlier_runs[-1].name.partition("-")[0]) + 1 if earlier_runs else 1
    return f"{number:04}-{start_time:%Y%m%d}"


def record_run(
    runner: StageRunner,
    earlier_runs: Sequence[RunRecord],
    start_time: datetime,
    studies: Mapping[str, StudyRecord],
    failures: Mapping[str, str],
) -> RunRecord:
    workspace = runner.workspace
    devices = dict(earlier_runs[-1].devices) if earlier_runs else {}
    paths = [workspace.root / "dvc.lock", *_list_plugin_files(runner), *_list_study_files(runner)]
    for device in runner.params.devices:
        paths.append(workspace.get_revision_path(device))
        # A corrupt manifest must not replace the valid one of the previous run.
        with suppress(DataError):
            shot_count = len(ShotManifest.load(workspace.get_manifest_path(device)).shots)
            paths.append(workspace.get_manifest_path(device))
            if device not in devices or shot_count > devices[device].listed:
                devices[device] = DeviceRecord(listed=shot_count, last_arrival=start_time)
    record = RunRecord(
        name=create_run_name(earlier_runs, start_time),
        started=start_time,
        seconds=round((datetime.now(UTC) - start_time).total_seconds(), 1),
        release=version("fusion-platform"),
        devices=devices,
        studies=dict(studies),
        failures=dict(failures),
    )
    settings = read_shareable_settings(workspace, runner.session.redactor)
    tag_run(workspace, record.name, record.model_dump_json(indent=1), paths, settings)
    return record


def _list_plugin_files(runner: StageRunner) -> list[Path]:
    root = runner.workspace.root
    return [path for path in runner.params.plugin_paths if path.is_relative_to(root)]


def _list_study_files(runner: StageRunner) -> Iterator[Path]:
    workspace = runner.workspace
    for study in runner.params.studies:
        split_path = workspace.get_split_path(study)
        # An edited or corrupt split must not replace the valid one of the previous run.
        with suppress(DataError):
            validate_split_stability(workspace, study)
            StoredSplitConfig.load(split_path.with_suffix(".json"))
            yield from split_path.parent.glob(f"{study}.*")
        report_directory = workspace.get_report_directory(study)
        yield report_directory / "metrics.json"
        yield report_directory / "scores.json"
        yield from report_directory.glob("plots/*.csv")
