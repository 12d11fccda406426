"""Time every command, flow and Python call on simulated shots.

`python -m benchmarks.commands [SCALE]`: scale 1 is the two papers' sizes and splits, and 10 is ten
times that. Each call draws a new seed.
"""

import json
import os
import shlex
import subprocess
import sys
import sysconfig
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from pipelines.runs.records import load_run_records
from pipelines.workspace.paths import Workspace

_PREDICTION_CODE = (
    "import fusion_core; fusion_core.load_model('champions/{study}')"
    ".predict_file('data/shots/{device}/1.parquet')"
)
_READING_COMMANDS = (
    "dvc repro",
    "fusion status",
    "fusion runs",
    "fusion audit",
    "fusion report",
    "fusion inspect data/shots/east",
    "fusion review alarm",
    "fusion predict alarm data/shots/golem/1.parquet",
    "fusion predict states data/shots/east/1.parquet",
    "python -c 'import polars, numba, onnxruntime'",
    "fusion export alarm exported-alarm",
    "fusion export states exported-states",
    "fusion compare alarm --models stacking --repeats 1",
    "fusion reproduce 1 alarm",
)
_MEMORY_POLL_INTERVAL_S = 0.2


@dataclass(frozen=True)
class Benchmark:
    root: Path
    scale: float
    seed: int

    def write_params(self, added_shot_count: int = 0) -> None:
        def create_device(model: str, shot_count: int) -> dict[str, object]:
            shots = round(shot_count * self.scale) + added_shot_count
            return {
                "source": {"kind": "simulated", "seed": self.seed, "model": model, "shots": shots}
            }

        alarm_study = {
            "device": "golem",
            "dt_ms": 0.01,
            "min_current_a": 1000,
            "horizon_ms": 0.6,
            "min_warning_ms": 0.3,
            "split": {"validation": 0.1, "test": 55 / 187},
        }
        params = {
            "devices": {"golem": create_device("golem", 187), "east": create_device("east", 640)},
            "disruption": {"alarm": alarm_study},
            "elm": {"states": {"device": "east", "split": {"validation": 0.1, "test": 0.2}}},
        }
        (self.root / "params.yaml").write_text(json.dumps(params))

    def report_command(self, command: str, label: str = "") -> None:
        duration_s, peak_gb = measure_command(command, self.root)
        print(f"{duration_s:8.2f} s {peak_gb:5.2f} GB  {label or command}", flush=True)

    def measure_size_mb(self) -> float:
        return sum(path.lstat().st_size for path in self.root.rglob("*")) / 1e6


def measure_command(command: str, directory: Path) -> tuple[float, float]:
    """Return the wall time in seconds and the peak memory in GB."""
    program, *arguments = shlex.split(command)
    memory_samples_gb = [0.0]
    start_time = time.perf_counter()
    with psutil.Popen(
        [Path(sysconfig.get_path("scripts")) / program, *arguments],
        cwd=directory,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        threading.Thread(
            target=_sample_memory, args=[process, memory_samples_gb], daemon=True
        ).start()
        log = process.communicate()[1]
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{log}")
    return time.perf_counter() - start_time, max(memory_samples_gb)


def _sample_memory(process: psutil.Process, samples_gb: list[float]) -> None:
    """Sum private memory over the process and its descendants. Mapped files do not count."""
    while process.is_running():
        with suppress(psutil.Error):
            usages = [member.memory_info() for member in (process, *process.children(True))]
            samples_gb.append(sum(usage.rss - usage.shared for usage in usages) / 1e9)
        time.sleep(_MEMORY_POLL_INTERVAL_S)


def _print_note(text: str) -> None:
    print(f"{'':21}{text}")


def _report_first_run(benchmark: Benchmark) -> None:
    benchmark.report_command("fusion --help")
    benchmark.report_command("fusion init .")
    benchmark.write_params()
    benchmark.report_command("fusion ingest")
    for flow in ("split", "rebuild-knowledge-base", "train", "evaluate"):
        benchmark.report_command(f"fusion run --flow {flow}")
    benchmark.report_command("fusion run", "fusion run (gate, record, promote, report)")
    benchmark.report_command("fusion run", "fusion run (idle)")
    for name, study in load_run_records(Workspace(benchmark.root))[0].studies.items():
        _print_note(f"{name}: {study.shots}, {study.headline}")
    report_size = max(path.stat().st_size for path in benchmark.root.glob("reports/*.html"))
    _print_note(f"report: {report_size / 1e6:.1f} MB")


def _report_incremental_run(benchmark: Benchmark) -> None:
    initial_size_mb = benchmark.measure_size_mb()
    benchmark.write_params(added_shot_count=20)
    benchmark.report_command("fusion ingest", "fusion ingest (20 more shots on each device)")
    _print_note(f"disk usage grew by {benchmark.measure_size_mb() - initial_size_mb:.0f} MB")
    benchmark.report_command("fusion run alarm", "fusion run alarm (drift, retraining, gate)")
    benchmark.report_command("fusion rollback alarm 1")
    benchmark.report_command("fusion gc --keep 1")


def main(scale: float) -> None:
    with TemporaryDirectory() as directory:
        benchmark = Benchmark(Path(directory), scale, int.from_bytes(os.urandom(2)))
        print(f"Scale {scale:g}, simulated shots of seed {benchmark.seed}")
        _report_first_run(benchmark)
        for command in _READING_COMMANDS:
            benchmark.report_command(command)
        for study, device in (("alarm", "golem"), ("states", "east")):
            code = _PREDICTION_CODE.format(study=study, device=device)
            benchmark.report_command(f'python -c "{code}"', f"load_model, predict_file ({study})")
        _report_incremental_run(benchmark)


if __name__ == "__main__":
    main(float(sys.argv[1]) if sys.argv[1:] else 1)
