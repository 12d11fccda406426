"""The paths of a workspace's files. `dvc_graph` declares the same paths to DVC."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from fusion_core.errors import FusionError, UsageError

if TYPE_CHECKING:
    from fusion_core.config.base import Config
    from fusion_core.datasets.dataset import Dataset
    from fusion_core.metrics.estimates import HeadlineMetrics
    from fusion_core.params import Params
    from fusion_core.serving.champion import Champion
    from fusion_core.shots.store import StoreIndex


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def find_enclosing(cls, start: str | Path = ".") -> Workspace:
        """Return the workspace that contains the directory `start`."""
        directory = Path(start).resolve()
        for root in (directory, *directory.parents):
            if (root / "dvc.yaml").is_file():
                return cls(root)
        raise UsageError(
            f"{directory} is not in a workspace. Change to one, or create one with "
            "`fusion init DIR`."
        )

    @property
    def params_path(self) -> Path:
        return self.root / "params.yaml"

    def load_params(self) -> Params:
        """Validate params.yaml, which also loads its plugin files."""
        from fusion_core.params import Params

        return Params.from_yaml(self.params_path)

    @property
    def fingerprints_directory(self) -> Path:
        return self.root / "data" / "fingerprints"

    def load_stage_config[T: Config](self, config_type: type[T], stage: str, name: str) -> T:
        """Return the settings that the `code` stage extracted from params.yaml for `stage`."""
        return config_type.model_validate_json(self.get_stage_config_path(stage, name).read_bytes())

    def get_stage_config_path(self, stage: str, name: str) -> Path:
        return self.fingerprints_directory / stage / f"{name}.json"

    def get_stage_fingerprint_path(self, stage: str, study: str) -> Path:
        """Return the file with the hashes of the code and plugins that one stage executes."""
        return self.fingerprints_directory / stage / f"{study}.txt"

    def get_fingerprint_path(self, area: str) -> Path:
        """Return the code fingerprint file of `area`, which is "shots" or a task name."""
        return self.fingerprints_directory / "code" / f"{area}.txt"

    @property
    def plugin_list_path(self) -> Path:
        return self.fingerprints_directory / "code" / "plugins.json"

    def get_manifest_path(self, device: str) -> Path:
        return self.root / "data" / "listings" / f"{device}.json"

    def get_label_edit_directory(self, device: str) -> Path:
        return self.root / "data" / "edits" / device

    @property
    def stores_directory(self) -> Path:
        return self.root / "data" / "shots"

    def get_store_directory(self, device: str) -> Path:
        return self.stores_directory / device

    def load_store_indexes(self, devices: Iterable[str]) -> dict[str, StoreIndex]:
        from fusion_core.shots.store import INDEX_FILE, StoreIndex

        return {
            device: StoreIndex.load(self.get_store_directory(device) / INDEX_FILE)
            for device in devices
        }

    def get_mirror_directory(self, device: str) -> Path:
        return self.root / "data" / "mirror" / device

    def get_revision_path(self, device: str) -> Path:
        return self.root / "data" / "revisions" / f"{device}.txt"

    def get_selection_path(self, study: str) -> Path:
        return self.root / "data" / "selections" / f"{study}.json"

    def get_split_path(self, study: str) -> Path:
        return self.root / "data" / "splits" / f"{study}.csv"

    def get_dataset_directory(self, study: str) -> Path:
        return self.root / "data" / "datasets" / study

    def open_dataset(self, study: str) -> Dataset:
        from fusion_core.datasets.dataset import Dataset
        from fusion_core.datasets.selection import SelectionReader

        shot_reader = SelectionReader(self.get_selection_path(study), self.stores_directory)
        return Dataset.from_directory(
            self.get_dataset_directory(study), self.get_split_path(study), shot_reader
        )

    def get_preparation_directory(self, stage: str, study: str) -> Path:
        """Return the output directory of one of `Task.preparation_stages`."""
        return self.root / "data" / stage / study

    def get_model_directory(self, study: str) -> Path:
        return self.root / "models" / study

    def get_report_directory(self, study: str) -> Path:
        return self.root / "reports" / study

    def load_headline_metrics(self, study: str) -> HeadlineMetrics:
        from fusion_core.metrics.estimates import HeadlineMetrics

        return HeadlineMetrics.load(self.get_report_directory(study) / "metrics.json")

    def get_champion_directory(self, study: str) -> Path:
        return self.root / "champions" / study

    def find_champion(self, study: str) -> Champion | None:
        from fusion_core.serving.champion import Champion

        return Champion.load_current(self.get_champion_directory(study))

    def load_champion(self, study: str) -> Champion:
        """Like `find_champion`, but raise `FusionError` if `study` has no champion."""
        if champion := self.find_champion(study):
            return champion
        raise FusionError(
            f"{study} has no champion yet. `fusion run {study}` trains one. In a clone, "
            "`fusion pull` fetches it."
        )

    def get_report_path(self, run: str) -> Path:
        return self.root / "reports" / f"{run}.html"

    def get_scratch_directory(self, *parts: str) -> Path:
        """Create and return a directory under .fusion, for state that is safe to delete."""
        directory = self.root.joinpath(".fusion", *parts)
        directory.mkdir(parents=True, exist_ok=True)
        return directory

    def get_relative_path(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()
