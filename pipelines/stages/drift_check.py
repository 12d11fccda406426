"""Run a study's champion on new shots. The workflow calls this, and DVC does not."""

from fusion_core.datasets.selection import ShotSelection
from fusion_core.lifecycle.drift import measure_drift
from fusion_core.serving.loading import load_model
from fusion_core.shots.parquet import read_shot
from fusion_core.shots.shot import Shot
from fusion_core.shots.store import get_shot_path
from pipelines.workspace.paths import Workspace


def run_stage(workspace: Workspace, study: str, champion_run: str, *arrivals: str) -> None:
    """Each of `arrivals` is `device/shot`."""
    params = workspace.load_params()
    config = params.studies[study]
    model = load_model(workspace.get_champion_directory(study) / champion_run)
    keys = [(device, int(number)) for device, number in (text.split("/") for text in arrivals)]
    stores = workspace.load_store_indexes(config.device_names)
    selection = ShotSelection.from_stores(stores, config, params.get_study_task(study).label_kind)
    labeled_shots = {(s.device, s.number): s for s in selection.shots.values() if not s.adopted}

    def read_labeled_shot(index: int) -> Shot | None:
        selected = labeled_shots.get(keys[index])
        return selected.read_shot(workspace.stores_directory) if selected else None

    paths = (get_shot_path(workspace.get_store_directory(device), shot) for device, shot in keys)
    report = measure_drift(model, champion_run, map(read_shot, paths), read_labeled_shot)
    print(report.model_dump_json())
