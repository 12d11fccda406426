"""Prefect's settings, which it reads from the environment when it is first imported."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

import psutil

from fusion_core.errors import FusionError, UsageError
from fusion_core.storage.hashing import hash_text
from pipelines.workspace.paths import Workspace

_LOCAL_STATE_DIRECTORY = Path("/var/tmp")
_NETWORK_FILE_SYSTEMS = (
    "nfs",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "cifs",
    "smb",
    "afs",
    "panfs",
    "wekafs",
    "fuse.",
)


def configure_prefect() -> None:
    os.environ.update(
        DO_NOT_TRACK="1",
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY="false",
    )
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")
    os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")
    _exempt_loopback_from_proxy()
    if "PREFECT_HOME" not in os.environ:
        with suppress(UsageError):
            os.environ["PREFECT_HOME"] = str(create_prefect_home(Workspace.find_enclosing()))
            # A server that the user's own profile names is still used.
            profiles_path = Path.home() / ".prefect" / "profiles.toml"
            os.environ.setdefault("PREFECT_PROFILES_PATH", str(profiles_path))


def create_prefect_home(workspace: Workspace) -> Path:
    """Return the directory of the embedded server's database, which is never on a shared disk.

    SQLite's write-ahead log needs shared memory, which network file systems do not provide.
    """
    workspace_home = workspace.get_scratch_directory("prefect")
    if "SLURM_JOB_ID" not in os.environ and not _is_on_network_file_system(workspace_home):
        return workspace_home
    local_home = _LOCAL_STATE_DIRECTORY / f"fusion-prefect-{hash_text(os.getuid(), workspace.root)}"
    if not local_home.exists():
        local_home.mkdir(mode=0o700, exist_ok=True)
        # Carry over the history and the notification blocks of an existing database.
        for path in workspace_home.glob("prefect.db*"):
            shutil.copy(path, local_home)
    if local_home.lstat().st_uid != os.getuid():
        raise FusionError(
            f"{local_home} belongs to another user. Set PREFECT_HOME to a local path."
        )
    return local_home


def _is_on_network_file_system(path: Path) -> bool:
    mounts = [
        partition
        for partition in psutil.disk_partitions(all=True)
        if path.resolve().is_relative_to(partition.mountpoint)
    ]
    # With equal mount points, as under autofs, the last entry is the visible one.
    mounts.sort(key=lambda partition: len(partition.mountpoint))
    return bool(mounts) and mounts[-1].fstype.startswith(_NETWORK_FILE_SYSTEMS)


def _exempt_loopback_from_proxy() -> None:
    """Requests to the embedded server must not go to the host that `http_proxy` names."""
    exempt_hosts = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
    if exempt_hosts != "*" and "127.0.0.1" not in exempt_hosts.split(","):
        exempt_hosts = ",".join(filter(None, [exempt_hosts, "127.0.0.1"]))
    os.environ.update(no_proxy=exempt_hosts, NO_PROXY=exempt_hosts)
