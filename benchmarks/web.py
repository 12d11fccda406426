"""Time `fusion serve` over loopback.

python -m benchmarks.web                        # zoom and shot list, on synthetic shots
python -m benchmarks.web WORKSPACE STUDY FILE   # HTTP prediction against the in-process call
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
from playwright.sync_api import sync_playwright

from fusion_core import load_model
from fusion_core.shots.parquet import write_shot
from fusion_core.shots.shot import Outcome, Shot
from fusion_core.shots.store import INDEX_FILE, Conversion, DataSchema, StoreIndex, get_shot_path
from pipelines.workspace.creation import create_workspace
from pipelines.workspace.paths import Workspace

SAMPLE_COUNT = 10_000_000
SHOT_COUNT = 10_000
SIGNAL_NAMES = ("ip", "n_e", "d_alpha", "wmhd")
TOKEN = "benchmark"
PARAMS = f"""
devices:
  synthetic:
    source: {{kind: files, path: files}}
    signals: {{{", ".join(f"{name}: {{}}" for name in SIGNAL_NAMES)}}}
    disruptions: {{file: labels.csv}}
"""
# Presses a key, and returns the milliseconds until the new range is drawn.
ZOOM_SCRIPT = """key => new Promise(resolve => {
    const start = performance.now();
    new MutationObserver(() => requestAnimationFrame(() => resolve(performance.now() - start)))
        .observe(document.querySelector(".range-text"), {childList: true});
    document.body.dispatchEvent(new KeyboardEvent("keydown", {key, bubbles: true}));
})"""


@contextmanager
def open_client(root: Path) -> Iterator[httpx.Client]:
    command = [sys.executable, "-m", "fusion_cli", "serve", "--port", "0"]
    environment = os.environ | {"FUSION_TOKEN": TOKEN}
    with subprocess.Popen(
        command, cwd=root, env=environment, stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stdout is not None
            url = next(w for w in server.stdout.readline().split() if w.startswith("http://"))
            headers = {"Authorization": f"Bearer {TOKEN}"}
            with httpx.Client(base_url=f"{url}api/v1", headers=headers, timeout=300) as client:
                client.get("workspace").raise_for_status()
                yield client
        finally:
            server.terminate()


def measure_ms(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return 1e3 * (time.perf_counter() - start)


def print_times(title: str, times_ms: list[float]) -> None:
    print(f"{title:52} median {statistics.median(times_ms):7.1f} ms, max {max(times_ms):7.1f} ms")


def create_synthetic_store(root: Path) -> None:
    """Store one long shot, and index it as each of `SHOT_COUNT` shots."""
    create_workspace(root)
    (root / "params.yaml").write_text(PARAMS)
    workspace = Workspace(root)
    store_directory = workspace.get_store_directory("synthetic")
    rng = np.random.default_rng(0)
    signals = {name: rng.standard_normal(SAMPLE_COUNT, np.float32) for name in SIGNAL_NAMES}
    shot = Shot(1, np.arange(SAMPLE_COUNT) * 1e-6, signals)
    write_shot(shot, get_shot_path(store_directory, 1), "synthetic")
    record = Conversion(key="synthetic", digest="0" * 32, end=shot.time[-1], step=1e-6)
    table_schema = workspace.load_params().devices["synthetic"].table_schema
    numbers = range(1, SHOT_COUNT + 1)
    StoreIndex(
        data_schema=DataSchema(table_schema=table_schema, classes=(), simulated=True),
        conversions=dict.fromkeys(numbers, record),
        outcomes={n: Outcome(t_disrupt=None if n % 4 else 9.0, origin="file") for n in numbers},
        metadata={n: {"campaign": f"C{n % 7}", "gas": str(n % 100)} for n in numbers},
    ).save(store_directory / INDEX_FILE)


def benchmark_browsing(client: httpx.Client) -> None:
    def time_request(path: str, **query: str | float) -> float:
        url = f"devices/synthetic/shots{path}"
        return measure_ms(lambda: client.get(url, params=query).raise_for_status())

    print_times(f"list of {SHOT_COUNT:,} shots, first request", [time_request("")])
    print_times(
        "  a page of 100, searched", [time_request("", search=f"gas>{n}") for n in range(9)]
    )
    print_times("  all rows", [time_request("", limit=SHOT_COUNT) for _ in range(9)])
    title = f"{len(SIGNAL_NAMES)} signals of {SAMPLE_COUNT:,} samples, first request"
    print_times(title, [time_request("/1/figure")])
    rng = np.random.default_rng(0)
    times_ms = []
    for span in np.geomspace(1e-5, 9.99, 60):
        start = rng.uniform(0, 10 - span)
        times_ms.append(time_request("/1/figure", start=start, end=start + span))
    print_times("  60 zooms from 10 samples to all, over HTTP", times_ms)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1280, "height": 860})
        url = str(client.base_url).removesuffix("api/v1/")
        page.goto(f"{url}#token={TOKEN}")
        page.goto(f"{url}#/shots/synthetic/1")
        page.get_by_text("extrema of each pixel").wait_for()
        times_ms = [page.evaluate(ZOOM_SCRIPT, key) for key in "+" * 15 + "-" * 15]
        print_times("  30 zooms in Chromium, from key press to frame", times_ms)


def benchmark_prediction(root: Path, study: str, path: Path) -> None:
    model = load_model(Workspace(root).get_champion_directory(study))
    files = {"file": (path.name, path.read_bytes())}
    with open_client(root) as client:

        def post_file(accept: str) -> None:
            url = f"studies/{study}/predict"
            client.post(url, files=files, headers={"Accept": accept}).raise_for_status()

        calls: dict[str, Callable[[], object]] = {
            "in process, predict_file": partial(model.predict_file, path),
            "HTTP, CSV": partial(post_file, "text/csv"),
            "HTTP, JSON": partial(post_file, "application/json"),
        }
        # The calls alternate, so that a slow moment affects all. The first round warms up.
        rounds = [{name: measure_ms(call) for name, call in calls.items()} for _ in range(16)][1:]
        print(f"{len(model.predict_file(path)):,} rows")
        for name in calls:
            print_times(name, [times_ms[name] for times_ms in rounds])
        with ThreadPoolExecutor(10) as executor:
            times_ms = list(executor.map(measure_ms, [calls["HTTP, JSON"]] * 50))
        print_times("10 clients, 50 requests, no error", times_ms)


def main() -> None:
    if len(sys.argv) > 1:
        root, study, path = sys.argv[1:]
        benchmark_prediction(Path(root).resolve(), study, Path(path))
        return
    with TemporaryDirectory() as directory:
        create_synthetic_store(Path(directory, "lab"))
        with open_client(Path(directory, "lab")) as client:
            benchmark_browsing(client)


if __name__ == "__main__":
    main()
