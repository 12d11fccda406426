"""Where `fusion predict` takes its model and its shots from: a workspace, or an export."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from fusion_core.config.device import DeviceConfig, TableSchema
from fusion_core.errors import DataError, UsageError
from fusion_core.ingestion.lookup import look_up_shots
from fusion_core.models.base import Model
from fusion_core.models.metadata import METADATA_FILE
from fusion_core.progress import log
from fusion_core.readers.shot_loading import ShotReadResult, read_shots_from_file
from fusion_core.readers.signal_directory import list_files
from fusion_core.serving.champion import Champion
from fusion_core.serving.loading import load_model
from fusion_core.shots.manifest import ShotManifest
from fusion_core.sources.file_client import FileClient, is_remote
from fusion_core.sources.files import list_shot_paths
from pipelines.workspace.paths import Workspace


@dataclass(frozen=True)
class ShotInputs:
    """Finds and reads a device's shots. `workspace` is None for the device of an export."""

    schema: TableSchema
    device_name: str
    device: DeviceConfig
    client: FileClient
    workspace: Workspace | None = None

    @classmethod
    def from_device(
        cls, workspace: Workspace, device_name: str, schema: TableSchema | None = None
    ) -> Self:
        """`schema` defaults to the device's own."""
        params = workspace.load_params()
        device = params.devices[params.select_devices([device_name])[0]]
        client = FileClient(device.connection, workspace.get_mirror_directory(device_name))
        return cls(schema or device.table_schema, device_name, device, client, workspace)

    @classmethod
    def from_schema(cls, schema: TableSchema, name: str, mirror_directory: Path) -> Self:
        source = {"kind": "files", "path": ".", "shot": schema.shot}
        device = DeviceConfig.model_validate({"source": source, "signals": schema.signals})
        return cls(schema, name, device, FileClient(device.connection, mirror_directory))

    def expand_paths(self, patterns: Iterable[str]) -> list[str]:
        locations = []
        for pattern in patterns:
            absolute = pattern if is_remote(pattern) else str(Path(pattern).expanduser().absolute())
            matches = [absolute] if Path(absolute).is_file() else self._list_paths(absolute)
            if not matches:
                raise UsageError(f"no shots are found at {pattern}. Check the path.")
            locations += matches
        return list(dict.fromkeys(locations))

    def read_shots(self, location: str) -> Iterator[ShotReadResult]:
        try:
            yield from read_shots_from_file(self.client.get_local_path(location), self.schema)
        except DataError as error:
            yield None, error

    def look_up_shots(self, shot_ranges: str) -> Iterator[ShotReadResult]:
        """Read shots by number from the device's source."""
        if self.workspace is None:
            raise UsageError("--shots needs a study of a workspace, whose device has a source.")
        path = self.workspace.get_manifest_path(self.device_name)
        manifest = ShotManifest.load(path) if path.exists() else None
        with contextlib.chdir(self.workspace.root):
            yield from look_up_shots(
                self.device, shot_ranges, manifest, self.client.mirror_directory
            )

    def _list_paths(self, pattern: str) -> list[str]:
        if self.workspace:
            # The device's own paths are relative to the workspace.
            with contextlib.chdir(self.workspace.root):
                return list_shot_paths(self.device, pattern, self.client)
        if Path(pattern).is_dir():
            stems = {path.stem for path in list_files(Path(pattern))}
            if stems & set(self.schema.columns.values()):
                return [pattern]
        # An export does not know the label tables that may lie among the shots.
        paths = list_shot_paths(self.device, pattern, self.client)
        numbered_paths = [path for path in paths if any(map(str.isdigit, Path(path).stem))]
        for path in sorted(set(paths) - set(numbered_paths)) if numbered_paths else ():
            log.warning(f"{path} is skipped, since its name has no shot number.")
        return numbered_paths or paths


@dataclass(frozen=True)
class PredictionSource:
    """A model, a description of it for titles, and the shots that it reads."""

    model: Model
    model_name: str
    inputs: ShotInputs


def open_prediction_source(
    study: str, device_name: str | None, mirror_directory: Path
) -> PredictionSource:
    """`study` is a study of the current workspace, or else the directory of a model."""
    directory = Path(study).expanduser()
    is_model = (directory / METADATA_FILE).is_file() or Champion.load_current(directory)
    if not is_model or _is_study(study):
        return _open_champion(Workspace.find_enclosing(), study, device_name)
    if device_name:
        raise UsageError(f"--device needs a study of a workspace, and {study} is a directory.")
    model = load_model(directory)
    inputs = ShotInputs.from_schema(
        model.metadata.data_schema.table_schema, study, mirror_directory
    )
    return PredictionSource(model, f"The model in {study}", inputs)


def _open_champion(workspace: Workspace, study: str, device_name: str | None) -> PredictionSource:
    params = workspace.load_params()
    own_device_name = params.studies[params.select_studies([study])[0]].device
    (device_name,) = params.select_devices([device_name or own_device_name])
    run = workspace.load_champion(study).run
    model = load_model(workspace.get_champion_directory(study) / run)
    schema = model.metadata.data_schema.table_schema if device_name == own_device_name else None
    inputs = ShotInputs.from_device(workspace, device_name, schema)
    return PredictionSource(model, f"Champion {run}", inputs)


def _is_study(name: str) -> bool:
    try:
        return name in Workspace.find_enclosing().load_params().studies
    except UsageError:
        return False
