"""Assign a study's newly labeled shots to splits and folds."""

from collections.abc import Mapping

from fusion_core.config.study import LabelKind, SelectionConfig, SplitConfig
from fusion_core.datasets.selection import ShotSelection
from fusion_core.datasets.splits import TRAIN, SplitAssignment, update_split_assignment
from fusion_core.progress import log
from fusion_core.shots.store import StoreIndex
from fusion_core.task_registry import get_task
from pipelines.workspace.paths import Workspace
from pipelines.workspace.run_tags import restore_missing_file
from pipelines.workspace.split_history import validate_split_stability


def run_stage(workspace: Workspace, study: str, task_name: str) -> None:
    config = workspace.load_stage_config(SelectionConfig, "split", study)
    path = workspace.get_split_path(study)
    SplitAssignment.complete_interrupted_save(path)
    restore_missing_file(workspace, path)
    restore_missing_file(workspace, path.with_suffix(".json"))
    validate_split_stability(workspace, study)
    label_kind = get_task(task_name).label_kind
    stores = workspace.load_store_indexes(config.device_names)
    selection = ShotSelection.from_stores(stores, config, label_kind)
    if len(stores) > 1:
        selection = _exclude_copies(workspace, study, selection)
    assignment = update_split_assignment(
        path,
        SplitConfig.from_subclass(config),
        selection.compute_strata(label_kind),
        selection.list_device_shots(config.test_on),
        selection.adopted,
        non_test_shots=_find_assisted_shots(selection, stores, label_kind),
        equivalent_shots=_find_equivalent_shots(selection, stores),
    )
    # A shot that is held out is of no use while it has only a model's labels.
    unusable_shots = set(selection.adopted).difference(assignment.list_shots(TRAIN))
    selection.exclude_shots(unusable_shots).save(workspace.get_selection_path(study))


def _exclude_copies(workspace: Workspace, study: str, selection: ShotSelection) -> ShotSelection:
    """Ingestion sees one device at a time, so it cannot find a copy in another device."""
    path = workspace.get_split_path(study)
    assigned_shots = SplitAssignment.load(path).split_by_shot if path.exists() else {}
    copies = selection.find_copies(workspace.stores_directory, assigned_shots)
    for copy, original in copies.items():
        names = [
            f"{s.device} shot {s.number}"
            for s in map(selection.shots.__getitem__, (copy, original))
        ]
        log.warning(f"{study} omits {names[0]}, which is a copy of {names[1]}.")
    return selection.exclude_shots(copies)


def _find_assisted_shots(
    selection: ShotSelection, stores: Mapping[str, StoreIndex], label_kind: LabelKind
) -> set[int]:
    """Return the shots whose labels were corrected from a model's suggestion."""
    assisted = {device: set(index.assisted.get(label_kind, ())) for device, index in stores.items()}
    return {shot for shot, s in selection.shots.items() if s.number in assisted[s.device]}


def _find_equivalent_shots(
    selection: ShotSelection, stores: Mapping[str, StoreIndex]
) -> dict[int, list[int]]:
    """Return the study's numbers of the shots that were ever found to be copies of each shot."""
    return {
        shot: [shot - selected.number + copy for copy in copies]
        for shot, selected in selection.shots.items()
        if (copies := stores[selected.device].get_equivalent_shots(selected.number))
    }
