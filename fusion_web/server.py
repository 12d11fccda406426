"""Serve the application with uvicorn."""

import errno
import re
import secrets
import socket
from collections.abc import Sequence

import uvicorn

from fusion_core.errors import UsageError
from fusion_web.app import create_app
from pipelines.workspace.paths import Workspace

_SHUTDOWN_TIMEOUT_S = 5


def serve_workspace(
    workspace: Workspace, host: str, port: int, token: str | None, fusion_command: Sequence[str]
) -> None:
    """Print the app's URL and serve until interrupted. An empty `token` is generated."""
    if token and not re.fullmatch(r"[!-~]+", token):
        raise UsageError("FUSION_TOKEN must consist of printable ASCII characters, without spaces.")
    workspace.load_params()
    with create_socket(host, port) as server_socket:
        url_host = f"[{host}]" if ":" in host else host
        url = f"http://{url_host}:{server_socket.getsockname()[1]}/"
        if token:
            message = f"{url} (sign in with the value of FUSION_TOKEN)"
        else:
            token = secrets.token_urlsafe(24)
            message = f"{url}#token={token}"
        config = uvicorn.Config(
            create_app(workspace, token, fusion_command),
            log_level="warning",
            ws="none",
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_S,
        )
        print(f"Serving {workspace.root.name} at {message}", flush=True)
        uvicorn.Server(config).run([server_socket])


def create_socket(host: str, port: int) -> socket.socket:
    if not 0 <= port <= 65535:
        raise UsageError(f"--port {port} is not between 0 and 65535.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        server_socket = socket.create_server((host, port), family=family)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UsageError(f"port {port} is already in use. Choose another --port.") from error
        raise UsageError(f"cannot listen on --host {host} --port {port}: {error}.") from error
    # Accepted connections inherit this. Without it, small responses wait 40 ms for an ACK.
    server_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return server_socket
