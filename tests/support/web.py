"""The web app of a test workspace: in this process, or as a `fusion serve` process on loopback."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import uvicorn

from fusion_web.app import create_app
from fusion_web.server import create_socket
from pipelines.workspace.paths import Workspace
from tests.support.browser import wait_until_rendered
from tests.support.processes import run_in_background
from tests.support.workspace import create_environment

TOKEN = "test-token"
AUTHORIZATION = {"Authorization": f"Bearer {TOKEN}"}
MARKUP = "<img src=x onerror=alert(1)><b>&amp;"


@contextmanager
def create_client(root, fusion_command=(sys.executable, "-m", "fusion_cli")):
    """Yield a signed-in client of a server thread, with the API's prefix as its base URL."""
    app = create_app(Workspace(root), TOKEN, fusion_command)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
    with create_socket("127.0.0.1", 0) as server_socket, ThreadPoolExecutor(1) as executor:
        base_url = f"http://127.0.0.1:{server_socket.getsockname()[1]}/api/v1/"
        executor.submit(server.run, [server_socket])
        try:
            with httpx.Client(base_url=base_url, headers=AUTHORIZATION, timeout=300) as client:
                yield client
        finally:
            server.should_exit = True


def get_json(client, path, **query):
    response = client.get(path, params=query)
    assert response.status_code == 200, response.text
    return response.json()


@contextmanager
def run_server(root, port=0, token=TOKEN, **variables):
    """Yield the process and the URL that it prints."""
    environment = create_environment(FUSION_TOKEN=token, USER="tester", **variables)
    options = {"cwd": root, "env": environment, "stdout": subprocess.PIPE, "text": True}
    with run_in_background("fusion", "serve", "--port", port, **options) as process:
        yield process, re.search(r"http://\S+", process.stdout.readline())[0]


def sign_in(page, url):
    page.goto(f"{url}#token={TOKEN}")
    page.get_by_role("heading", name="Overview").wait_for()


def open_route(page, route):
    """Navigate within the app, and wait until the new page is complete."""
    page.evaluate(
        """route => new Promise(resolve => {
            addEventListener("hashchange", resolve, {once: true});
            location.hash = route;
        }).then(() => null)""",
        route,
    )
    wait_until_rendered(page)


def get_plot_point(page, fraction):
    """Return page coordinates on the shot's plots, at `fraction` of the time range in view."""
    overlay = page.locator(".overlay")
    overlay.evaluate("element => scrollBy(0, element.getBoundingClientRect().top - 300)")
    box = overlay.bounding_box()
    return box["x"] + fraction * box["width"], box["y"] + 120


def drag_across_plot(page, start_fraction, end_fraction):
    page.mouse.move(*get_plot_point(page, start_fraction))
    page.mouse.down()
    page.mouse.move(*get_plot_point(page, end_fraction), steps=3)
    page.mouse.up()
