"""Copy a workspace's label edits into a device's manifest, so that each run records them."""

from pathlib import Path

from fusion_core.errors import DataError
from fusion_core.shots.label_edits import LabelEditStore
from fusion_core.shots.manifest import ShotManifest


def fold_label_edits(manifest: ShotManifest, edit_directory: Path) -> ShotManifest:
    """Return `manifest` with the edits in `edit_directory`, and restore any that it lacks."""
    store = LabelEditStore(edit_directory)
    histories = dict(manifest.label_edits)
    for shot in {*histories, *store.list_shots()}:
        try:
            if shot in histories and store.load_history(shot) != histories[shot]:
                store.restore_histories({shot: histories[shot]})
            histories[shot] = store.load_history(shot)
        except DataError as error:
            manifest = manifest.add_error(f"the label edits of shot {shot}: {error}")
    return manifest.model_copy(update={"label_edits": dict(sorted(histories.items()))})
