"""Add a device's new shots, labels and label edits to its manifest."""

import os

from fusion_core.ingestion.discovery import discover_shots
from fusion_core.ingestion.edit_folding import fold_label_edits
from fusion_core.progress import log
from fusion_core.shots.manifest import ShotManifest
from pipelines.logs.forwarding import OWNER_VARIABLE
from pipelines.workspace.paths import Workspace
from pipelines.workspace.run_tags import restore_missing_file


def run_stage(workspace: Workspace, device_name: str) -> None:
    path = workspace.get_manifest_path(device_name)
    restore_missing_file(workspace, path)
    previous = ShotManifest.load(path) if path.exists() else None
    # The device's fingerprint file has no credentials.
    device = workspace.load_params().devices[device_name]
    manifest = discover_shots(device, previous, workspace.get_mirror_directory(device_name))
    manifest = fold_label_edits(manifest, workspace.get_label_edit_directory(device_name))
    manifest.save(path)
    if OWNER_VARIABLE not in os.environ:
        for message in manifest.errors:
            log.warning(f"{device_name}: {message}")
