"""Store the shots of a device's manifest."""

from fusion_core.ingestion.conversion import ingest_shots
from fusion_core.parallel import ParallelMap, map_threaded
from fusion_core.shots.manifest import ShotManifest
from fusion_core.shots.store import INDEX_FILE
from fusion_core.storage.atomic import write_atomically
from fusion_core.storage.hashing import hash_file
from pipelines.workspace.paths import Workspace


def run_stage(
    workspace: Workspace, device_name: str, parallel_map: ParallelMap = map_threaded
) -> None:
    manifest = ShotManifest.load(workspace.get_manifest_path(device_name))
    store_directory = workspace.get_store_directory(device_name)
    ingest_shots(
        device_name,
        workspace.load_params().devices[device_name],
        manifest.resolve_locations(workspace.root),
        store_directory,
        workspace.get_mirror_directory(device_name),
        parallel_map,
    )
    with write_atomically(workspace.get_revision_path(device_name)) as temporary_path:
        temporary_path.write_text(hash_file(store_directory / INDEX_FILE))
