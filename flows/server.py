"""An embedded Prefect server on loopback. It runs in a thread, so it cannot outlive its command."""

import socket
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import copy_context
from pathlib import Path
from typing import Any
from uuid import UUID

import httpx
import prefect
from prefect import settings
from prefect.exceptions import ObjectNotFound

from fusion_core.errors import FusionError
from pipelines.logs.console import report_activity
from pipelines.workspace.locking import acquire_file_lock

_SHUTDOWN_TIMEOUT_S = 10
_RECORDING_TIMEOUT_S = 3
_POLL_INTERVAL_S = 0.02

# The id of the last task run that this process started.
last_task_run_ids: deque[UUID] = deque(maxlen=1)


@contextmanager
def open_prefect_api(port: int | None = None) -> Iterator[str]:
    """Yield the URL of the configured server, or else start the embedded one.

    With a `port`, the embedded server also runs the UI and the scheduler.
    """
    if configured_url := settings.get_current_settings().api.url:
        yield configured_url
        return
    try:
        listener = socket.create_server(("127.0.0.1", port or 0))
    except OSError as error:
        raise FusionError(
            f"port {port} is already in use. Set schedule.port, or PREFECT_API_URL."
        ) from error
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/api"
    overrides: dict[Any, Any] = {settings.PREFECT_API_URL: url, settings.PREFECT_UI_API_URL: url}
    if port is None:
        overrides |= _get_fast_start_settings()
    with listener, settings.temporary_settings(overrides), _run_server(listener, port is None):
        yield url


def _get_fast_start_settings() -> dict[Any, Any]:
    """Skip block registration, which only the UI needs, and migrations that are already applied."""
    home = settings.get_current_settings().home
    is_migrated = _get_migration_marker_path(home).exists() and (home / "prefect.db").exists()
    return {
        settings.PREFECT_API_BLOCKS_REGISTER_ON_START: False,
        settings.PREFECT_MEMOIZE_BLOCK_AUTO_REGISTRATION: False,
        settings.PREFECT_API_DATABASE_MIGRATE_ON_START: not (is_migrated and _uses_home_database()),
    }


def _uses_home_database() -> bool:
    current_settings = settings.get_current_settings()
    url = current_settings.server.database.connection_url
    return url is not None and url.get_secret_value().endswith(
        f"{current_settings.home}/prefect.db"
    )


@contextmanager
def _run_server(listener: socket.socket, is_ephemeral: bool) -> Iterator[None]:
    with report_activity("starting Prefect"):
        import uvicorn
        from prefect.events.worker import EventsWorker
        from prefect.logging.handlers import APILogWorker
        from prefect.server.api.server import create_app

        app = create_app(ephemeral=is_ephemeral)
        server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, log_level="critical", timeout_graceful_shutdown=1)
        )
        thread = threading.Thread(
            target=copy_context().run, args=[server.run, [listener]], daemon=True
        )
        with _guard_database_initialization(settings.get_current_settings().home):
            thread.start()
            while not server.started:
                if not thread.is_alive():
                    raise FusionError("Prefect's server did not start. Check for free disk space.")
                time.sleep(_POLL_INTERVAL_S)
    try:
        yield
    finally:
        APILogWorker.drain_all(_SHUTDOWN_TIMEOUT_S)
        EventsWorker.drain_all(_SHUTDOWN_TIMEOUT_S)
        if last_task_run_ids:
            _wait_until_recorded(last_task_run_ids.pop())
        server.should_exit = True
        thread.join(_SHUTDOWN_TIMEOUT_S)


def _wait_until_recorded(task_run_id: UUID) -> None:
    """The server stores task runs from a queue of events, which it discards when it stops."""
    deadline = time.monotonic() + _RECORDING_TIMEOUT_S
    with suppress(httpx.HTTPError), prefect.get_client(sync_client=True) as client:
        while time.monotonic() < deadline:
            with suppress(ObjectNotFound):
                state = client.read_task_run(task_run_id).state
                if state and state.is_final():
                    return
            time.sleep(_POLL_INTERVAL_S)


@contextmanager
def _guard_database_initialization(home: Path) -> Iterator[None]:
    """Serialize server starts, and discard a database whose creation was interrupted."""
    home.mkdir(parents=True, exist_ok=True)
    creation_marker_path = home / "being-created"
    with acquire_file_lock(home / "start.lock"):
        if creation_marker_path.exists():
            for path in home.glob("prefect.db*"):
                path.unlink()
        if not (home / "prefect.db").exists():
            _get_migration_marker_path(home).unlink(missing_ok=True)
            creation_marker_path.touch()
        yield
        creation_marker_path.unlink(missing_ok=True)
        if _uses_home_database():
            _get_migration_marker_path(home).touch()


def _get_migration_marker_path(home: Path) -> Path:
    return home / f"migrated-{prefect.__version__}"
