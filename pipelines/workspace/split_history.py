"""Compare a study's split files with those of the last recorded run."""

from fusion_core.datasets.splits import SplitAssignment, StoredSplitConfig, find_reassigned_shots
from fusion_core.errors import DataError, format_truncated_list
from pipelines.workspace.paths import Workspace
from pipelines.workspace.run_tags import read_last_recorded_file


def validate_split_stability(workspace: Workspace, study: str) -> None:
    """Refuse split files that have lost or reassigned a shot since the last recorded run."""
    path = workspace.get_split_path(study)
    recorded = load_recorded_assignment(workspace, study)
    if not recorded or not path.exists():
        return
    if reassigned_shots := find_reassigned_shots(recorded, SplitAssignment.load(path)):
        raise DataError(
            f"{path.relative_to(workspace.root)} or its .json file has changed the split or fold "
            f"of shot {format_truncated_list(reassigned_shots)}. Move both away, and those of the "
            "last recorded run are restored."
        )


def load_recorded_assignment(workspace: Workspace, study: str) -> SplitAssignment | None:
    """Return the last run's assignment, unless a new edition has been made since."""
    path = workspace.get_split_path(study)
    config_path = path.with_suffix(".json")
    text = read_last_recorded_file(workspace, path)
    config_text = read_last_recorded_file(workspace, config_path)
    if text is None or config_text is None or not config_path.exists():
        return None
    recorded = StoredSplitConfig.parse_json(config_text, "the last run's split rule")
    current = StoredSplitConfig.load(config_path)
    if recorded.splitting.split.edition != current.splitting.split.edition:
        return None
    splits = SplitAssignment.parse_csv(text, "the last run's split file").split_by_shot
    return SplitAssignment(splits, recorded.fold_by_shot)
