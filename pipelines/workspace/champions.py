"""Changes to a study's champion pointer, serialized by a lock."""

from contextlib import AbstractContextManager
from pathlib import Path

from fusion_core.progress import log
from fusion_core.serving.champion import Champion, hash_model_directory, retire_champion
from pipelines.workspace.locking import acquire_file_lock
from pipelines.workspace.paths import Workspace


def lock_champions(workspace: Workspace) -> AbstractContextManager[object]:
    """Return the lock of the pointers. A rollback takes only this, so it waits for no run."""
    return acquire_file_lock(workspace.get_scratch_directory() / "champions.lock")


def promote_model(workspace: Workspace, study: str, champion: Champion) -> None:
    """Apply a recorded promotion of the workspace's model. Repeated calls have no effect."""
    if not _is_promotion_pending(workspace, study, champion):
        return
    model_directory = workspace.get_model_directory(study)
    with lock_champions(workspace):
        if _is_promotion_pending(workspace, study, champion) and has_model(
            model_directory, champion.model
        ):
            champion.install_model(model_directory, workspace.get_champion_directory(study))


def has_model(model_directory: Path, model_hash: str) -> bool:
    return model_directory.is_dir() and hash_model_directory(model_directory) == model_hash


def retire_if_resplit(workspace: Workspace, study: str) -> None:
    """Retire the champion after a new split, which may put its training shots in the test split."""
    champion = workspace.find_champion(study)
    if champion and read_split_edition(workspace, study) > champion.edition:
        retire_champion(workspace.get_champion_directory(study))
        log.warning(f"{study}: the champion of run {champion.run} is retired by the new split")


def read_split_edition(workspace: Workspace, study: str) -> int:
    """Return `split.edition` of the stored split, or 0 if there is none."""
    from fusion_core.datasets.splits import StoredSplitConfig

    path = workspace.get_split_path(study).with_suffix(".json")
    return StoredSplitConfig.load(path).splitting.split.edition if path.exists() else 0


def _is_promotion_pending(workspace: Workspace, study: str, champion: Champion) -> bool:
    current = workspace.find_champion(study)
    # A rollback since the gate takes precedence, also after its release.
    if current and (
        current.run == champion.run or current.pinned or current.since > champion.since
    ):
        return False
    return read_split_edition(workspace, study) == champion.edition
