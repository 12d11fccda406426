"""Cached reads of a workspace that a run may change at any time. No read takes its lock."""

from collections.abc import Collection, Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fusion_core.config.device import DeviceConfig
from fusion_core.datasets.selection import DEVICE_OFFSET
from fusion_core.datasets.splits import TEST, SplitAssignment
from fusion_core.errors import format_suggestion
from fusion_core.models.base import Model
from fusion_core.params import Params
from fusion_core.reporting.downsampling import TimeSeries
from fusion_core.serving.champion import Champion
from fusion_core.serving.loading import load_model
from fusion_core.shots.label_edits import LabelEditStore
from fusion_core.shots.label_history import LabelHistory
from fusion_core.shots.manifest import ShotManifest
from fusion_core.shots.parquet import read_shot
from fusion_core.shots.shot import Shot
from fusion_core.shots.store import INDEX_FILE, Conversion, StoreIndex, get_shot_path
from fusion_core.tasks.base import Task
from fusion_web.cache import VersionedCache, get_file_version
from fusion_web.errors import NotFoundError
from pipelines.workspace.paths import Workspace

_MAX_CACHED_SHOT_COUNT = 3


@dataclass(frozen=True)
class ServedModel:
    study: str
    champion: Champion
    model: Model
    task: Task[Any, Any]


@dataclass(frozen=True)
class StoredShot:
    """A shot's file in the store, with only the labels that its own columns held."""

    shot: Shot

    @cached_property
    def series_by_name(self) -> dict[str, TimeSeries]:
        return {
            name: TimeSeries.from_samples(self.shot.time, values)
            for name, values in self.shot.signals.items()
        }


class WorkspaceReader:
    """Names from requests are checked against `params.yaml` before they become part of a path."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._params = VersionedCache[Params]()
        self._indexes = VersionedCache[StoreIndex | None]()
        self._splits = VersionedCache[dict[int, str]]()
        self._edit_stores = VersionedCache[LabelEditStore]()
        self._histories = VersionedCache[dict[int, LabelHistory]]()
        self._models = VersionedCache[Model]()
        self._shots = VersionedCache[StoredShot](_MAX_CACHED_SHOT_COUNT)

    def get_params_version(self) -> Hashable:
        return get_file_version(self.workspace.root / "params.yaml")

    def load_params(self) -> Params:
        return self._params.get_value(None, self.get_params_version(), self.workspace.load_params)

    def get_device_config(self, device: str) -> DeviceConfig:
        devices = self.load_params().devices
        _validate_name("device", device, devices)
        return devices[device]

    def get_study_config(self, study: str, device: str | None = None) -> Any:
        """With `device`, raise `NotFoundError` unless the study uses that device."""
        studies = self.load_params().studies
        _validate_name("study", study, studies)
        if device is not None and device not in studies[study].device_names:
            raise NotFoundError(f"Study {study} does not use device {device}.")
        return studies[study]

    def list_device_studies(self, device: str) -> list[str]:
        studies = self.load_params().studies
        return [name for name, config in studies.items() if device in config.device_names]

    def get_shot_key(self, study: str, device: str, shot: int) -> int:
        """Return the number under which `study` knows a shot of one of its devices."""
        device_names = self.get_study_config(study, device).device_names
        return int(device_names.index(device)) * DEVICE_OFFSET + shot

    def resolve_shot_key(self, study: str, key: int) -> tuple[str, int]:
        """Return the device and shot number for a result of `get_shot_key`."""
        device_index, shot = divmod(key, DEVICE_OFFSET)
        return self.get_study_config(study).device_names[device_index], shot

    def get_index_version(self, device: str) -> Hashable:
        self.get_device_config(device)
        return get_file_version(self.workspace.get_store_directory(device) / INDEX_FILE)

    def find_index(self, device: str) -> StoreIndex | None:
        version = self.get_index_version(device)
        path = self.workspace.get_store_directory(device) / INDEX_FILE
        return self._indexes.get_value(
            device, version, lambda: StoreIndex.load(path) if version else None
        )

    def get_shot_record(self, device: str, shot: int) -> tuple[StoreIndex, Conversion]:
        index = self.find_index(device)
        if index is None or (record := index.conversions.get(shot)) is None:
            raise NotFoundError(f"Device {device} has no stored shot {shot}.")
        if record.error_message:
            raise NotFoundError(f"Shot {shot} of {device} is not stored: {record.error_message}.")
        return index, record

    def load_shot(self, device: str, shot: int) -> StoredShot:
        self.get_shot_record(device, shot)
        path = get_shot_path(self.workspace.get_store_directory(device), shot)
        return self._shots.get_value(
            path, get_file_version(path), lambda: StoredShot(read_shot(path))
        )

    def load_splits(self, study: str) -> dict[int, str]:
        """Return the split of each shot key of `study`."""
        self.get_study_config(study)
        path = self.workspace.get_split_path(study)
        version = get_file_version(path)
        return self._splits.get_value(
            study, version, lambda: SplitAssignment.load(path).split_by_shot if version else {}
        )

    def list_test_shots(self, device: str) -> set[int]:
        """Return the shots that any study tests on, or will as soon as they are labeled."""
        index = self.find_index(device)
        stored_shots = index.conversions.keys() if index else ()
        test_shots: set[int] = set()
        for study in self.list_device_studies(device):
            config = self.get_study_config(study)
            if config.test_on == device:
                return set(stored_shots)
            keys = [key for key, split in self.load_splits(study).items() if split == TEST]
            key_offset = self.get_shot_key(study, device, 0)
            test_shots.update(key - key_offset for key in (*keys, *config.split.test_shots))
        return test_shots

    def open_edit_store(self, device: str) -> LabelEditStore:
        """Open the edits, adding those that a new clone has only in its manifest."""
        self.get_device_config(device)
        manifest_path = self.workspace.get_manifest_path(device)
        version = get_file_version(manifest_path)

        def restore_store() -> LabelEditStore:
            store = LabelEditStore(self.workspace.get_label_edit_directory(device))
            if version:
                store.restore_histories(ShotManifest.load(manifest_path).label_edits)
            return store

        return self._edit_stores.get_value(device, version, restore_store)

    def get_edits_version(self, device: str) -> Hashable:
        return get_file_version(self.open_edit_store(device).directory)

    def load_histories(self, device: str) -> dict[int, LabelHistory]:
        store = self.open_edit_store(device)
        return self._histories.get_value(
            device, self.get_edits_version(device), store.load_histories
        )

    def load_champion_model(self, study: str) -> ServedModel:
        """Read the champion pointer on every call, so that a promotion takes effect at once."""
        self.get_study_config(study)
        if (champion := self.workspace.find_champion(study)) is None:
            raise NotFoundError(f"Study {study} has no champion yet. `fusion run` trains one.")
        model_directory = self.workspace.get_champion_directory(study) / champion.run
        model = self._models.get_value(study, champion.model, lambda: load_model(model_directory))
        return ServedModel(study, champion, model, self.load_params().get_study_task(study))


def _validate_name(kind: str, name: str, valid_names: Collection[str]) -> None:
    if name not in valid_names:
        raise NotFoundError(f"Unknown {kind} {name!r}. {format_suggestion(name, valid_names)}")
