"""Background processes, each terminated by the test that started it."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx
import psutil

from tests.support.workspace import SCRIPTS, create_environment

POLL_INTERVAL_S = 0.1


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(predicate, *, description="the condition", timeout_s=240):
    """Return the first true result of `predicate()`."""
    deadline = time.monotonic() + timeout_s
    while not (result := predicate()):
        if time.monotonic() >= deadline:
            raise TimeoutError(f"Timed out after timeout_s={timeout_s} waiting for {description}")
        time.sleep(POLL_INTERVAL_S)
    return result


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_remaining_processes(processes, timeout_s=60):
    """Kill and return the `processes` that do not exit within `timeout_s`."""
    with suppress(TimeoutError):
        wait_until(lambda: not any(map(is_alive, processes)), timeout_s=timeout_s)
    remaining_processes = list(filter(is_alive, processes))
    for process in remaining_processes:
        process.kill()
    return remaining_processes


@contextmanager
def run_in_background(program, *arguments, **options):
    command = [SCRIPTS / program, *map(str, arguments)]
    with psutil.Popen(command, **{"env": create_environment()} | options) as process:
        try:
            yield process
        finally:
            with suppress(psutil.NoSuchProcess):
                process_tree = [process, *process.children(recursive=True)]
                process.terminate()
                kill_remaining_processes(process_tree, 30)


@contextmanager
def run_prefect_server(home, *options, **variables):
    port = find_free_port()
    url = f"http://127.0.0.1:{port}/api"
    env = create_environment(
        PREFECT_HOME=str(home),
        PREFECT_API_URL=url,
        DO_NOT_TRACK="1",
        PREFECT_SERVER_ANALYTICS_ENABLED="false",
        **variables,
    )
    arguments = ("server", "start", "--port", port, "--no-ui", *options)
    with run_in_background("prefect", *arguments, env=env, stdout=subprocess.DEVNULL) as server:
        wait_until(lambda: server.poll() is not None or is_listening(port), description="Prefect")
        assert server.poll() is None, "the Prefect server did not start"
        yield url


def post_json(url, path, body=None):
    return httpx.post(url + path, json=body or {}, timeout=120).raise_for_status().json()
