"""The state of a workspace: shots, champions, drift, and conditions that need attention."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta

from pydantic import Field

from fusion_core.config.device import DeviceConfig
from fusion_core.config.study import LabelKind
from fusion_core.datasets.splits import SPLIT_NAMES
from fusion_core.errors import format_truncated_list
from fusion_core.lifecycle.results import DriftReport
from fusion_core.metrics.estimates import get_data_kind
from fusion_core.params import Params
from fusion_core.reporting.tables import TextTable
from fusion_core.serving.champion import Champion
from fusion_core.shots.store import INDEX_FILE, Detection, StoreIndex
from fusion_core.storage.documents import Record
from pipelines.runs.records import RunRecord, get_study_records
from pipelines.workspace.paths import Workspace

type _Rows = Iterable[Sequence[object]]


class DeviceStatus(Record):
    """`data` is "real" or "simulated". `faults` lists the usable shots by signal and flag."""

    data: str
    shots: int = 0
    labelled: int = 0
    quarantine: dict[str, str] = {}
    excluded: dict[int, str] = {}
    label_origins: dict[str, int] = {}
    detections: dict[int, Detection] = {}
    faults: dict[str, list[int]] = {}
    skipped_files: dict[str, str] = {}
    warnings: tuple[str, ...] = ()

    @classmethod
    def from_workspace(cls, workspace: Workspace, name: str, device: DeviceConfig) -> DeviceStatus:
        index_path = workspace.get_store_directory(name) / INDEX_FILE
        data_kind = get_data_kind(device.simulated)
        if not index_path.exists():
            return cls(data=data_kind)
        index = StoreIndex.load(index_path)
        usable_shots = index.usable_shots
        shots_by_flag = defaultdict(list)
        for shot, conversion in usable_shots.items():
            for signal, flag in conversion.quality_flags.items():
                shots_by_flag[f"{signal} {flag}"].append(shot)
        labeled_count = sum(
            any(index.is_labeled(shot, label_kind) for label_kind in LabelKind)
            for shot in usable_shots
        )
        return cls(
            data=data_kind,
            shots=len(usable_shots),
            labelled=labeled_count,
            quarantine=index.quarantine,
            excluded=index.excluded,
            label_origins=Counter(outcome.origin for outcome in index.outcomes.values()),
            detections=index.detections,
            faults=shots_by_flag,
            skipped_files=index.skipped_files,
            warnings=index.warnings,
        )


class StudyStatus(Record):
    """`drift` is from the last run that found new shots."""

    device: str
    shots: dict[str, int]
    omitted_shots: dict[int, str] = Field(alias="left_out")
    champion: Champion | None
    drift: DriftReport | None

    @classmethod
    def from_workspace(
        cls, workspace: Workspace, name: str, device: str, runs: Sequence[RunRecord]
    ) -> StudyStatus:
        shot_counts = {}
        omitted_shots = {}
        index_path = workspace.get_dataset_directory(name) / INDEX_FILE
        if index_path.exists() and workspace.get_split_path(name).exists():
            dataset = workspace.open_dataset(name)
            shot_counts = dataset.count_shots_by_split()
            omitted_shots = {
                shot: shard.error_message
                for shot, shard in dataset.index.shards.items()
                if shard.error_message
            }
        records = get_study_records(runs, name).values()
        return cls(
            device=device,
            shots=shot_counts,
            omitted_shots=omitted_shots,
            champion=workspace.find_champion(name),
            drift=next((record.drift for record in records if record.drift), None),
        )


class WorkspaceStatus(Record):
    devices: dict[str, DeviceStatus]
    studies: dict[str, StudyStatus]
    attention: tuple[str, ...]

    @classmethod
    def from_workspace(
        cls, workspace: Workspace, params: Params, runs: Sequence[RunRecord]
    ) -> WorkspaceStatus:
        devices = {
            name: DeviceStatus.from_workspace(workspace, name, device)
            for name, device in params.devices.items()
        }
        studies = {
            name: StudyStatus.from_workspace(workspace, name, study.device, runs)
            for name, study in params.studies.items()
        }
        attention = (
            *_find_inactive_devices(params, runs),
            *_find_outdated_champions(params, studies, runs),
        )
        return cls(devices=devices, studies=studies, attention=attention)


def _find_inactive_devices(params: Params, runs: Sequence[RunRecord]) -> Iterator[str]:
    limit_days = params.operation.silent_days
    for name, record in runs[-1].devices.items() if runs else ():
        is_real = name in params.devices and not params.devices[name].simulated
        if is_real and datetime.now(UTC) - record.last_arrival > timedelta(days=limit_days):
            yield (
                f"device {name} has had no new shots for more than "
                f"operation.silent_days={limit_days:g}: the last arrived on "
                f"{record.last_arrival:%Y-%m-%d}."
            )


def _find_outdated_champions(
    params: Params, studies: Mapping[str, StudyStatus], runs: Sequence[RunRecord]
) -> Iterator[str]:
    limit_days = params.operation.old_days
    start_times = {run.name: run.started for run in runs}
    for name, study in studies.items():
        if study.champion is None:
            continue
        training_time = start_times.get(study.champion.run, study.champion.since)
        if datetime.now(UTC) - training_time > timedelta(days=limit_days):
            yield (
                f"the champion of {name} is older than operation.old_days={limit_days:g}: "
                f"it was trained on {training_time:%Y-%m-%d}."
            )


def create_device_tables(devices: Mapping[str, DeviceStatus]) -> list[TextTable]:
    count_columns = ("data", "usable shots", "labelled", "quarantined", "excluded", "skipped files")
    reason_columns = ("shot or file", "reason")

    def create_table(
        title: str,
        columns: Sequence[str],
        list_rows: Callable[[DeviceStatus], _Rows],
        *,
        collapsed: bool = False,
    ) -> TextTable:
        rows = [(name, *row) for name, device in devices.items() for row in list_rows(device)]
        return TextTable.from_rows(title, ("device", *columns), rows, collapsed=collapsed)

    tables = [
        create_table("Devices", count_columns, _list_counts),
        create_table("Quarantine", reason_columns, lambda device: device.quarantine.items()),
        create_table("Skipped files", reason_columns, lambda device: device.skipped_files.items()),
        create_table("Warnings", ("warning",), lambda device: zip(device.warnings)),
        create_table(
            "Unlabelled, since the detector is unsure", reason_columns, _list_unsure, collapsed=True
        ),
        create_table("Kept with a quality flag", reason_columns, _list_flags, collapsed=True),
    ]
    return [table for table in tables if table.rows or table.title in ("Devices", "Quarantine")]


def _list_counts(device: DeviceStatus) -> _Rows:
    counts = (len(device.quarantine), len(device.excluded), len(device.skipped_files))
    return [(device.data, device.shots, device.labelled, *counts)]


def _list_unsure(device: DeviceStatus) -> _Rows:
    detections = device.detections.items()
    return [(shot, result.reason) for shot, result in detections if result.verdict == "unsure"]


def _list_flags(device: DeviceStatus) -> _Rows:
    return [(format_truncated_list(shots, 3), flag) for flag, shots in device.faults.items()]


def create_study_tables(studies: Mapping[str, StudyStatus]) -> list[TextTable]:
    split_rows = [
        (
            name,
            study.device,
            *(study.shots.get(split_name, 0) for split_name in SPLIT_NAMES),
            _format_champion(study.champion),
        )
        for name, study in studies.items()
    ]
    omitted_rows = [
        (name, shot, reason)
        for name, study in studies.items()
        for shot, reason in study.omitted_shots.items()
    ]
    drift_rows = [(name, study.drift) for name, study in studies.items() if study.drift]
    split_columns = ("study", "device", *SPLIT_NAMES, "champion")
    no_drift_text = "No shots have arrived since the first champion."
    return [
        TextTable.from_rows("Split, in shots", split_columns, split_rows),
        TextTable.from_rows(
            "Omitted by a study", ("study", "shot", "reason"), omitted_rows, collapsed=True
        ),
        TextTable.from_rows("Drift", ("study", "latest arrivals"), drift_rows, no_drift_text),
    ]


def _format_champion(champion: Champion | None) -> str:
    if champion is None:
        return "none"
    return f"{champion.run} (pinned)" if champion.pinned else champion.run
