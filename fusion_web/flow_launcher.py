"""Run one flow at a time in a child process, and keep its output."""

import os
import subprocess
import threading
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from fusion_web.errors import ConflictError
from pipelines.workspace.paths import Workspace

_MAX_OUTPUT_BYTES = 16_000


class FlowRun(BaseModel):
    """The latest flow that this server started. `output` is the end of what it printed."""

    flow: str
    studies: tuple[str, ...]
    started: datetime
    status: Literal["running", "succeeded", "failed"] = "running"
    output: str = ""


class FlowLauncher:
    """`command` is the argument list that starts the `fusion` command."""

    def __init__(self, command: Sequence[str], workspace: Workspace) -> None:
        self._command = command
        self._workspace = workspace
        self._lock = threading.Lock()
        self._latest: tuple[FlowRun, subprocess.Popen[bytes]] | None = None

    def start_flow(self, flow: str, studies: Sequence[str]) -> FlowRun:
        with self._lock:
            if (latest := self.get_latest_run()) and latest.status == "running":
                raise ConflictError(f"Flow {latest.flow} is still running. Wait until it ends.")
            with self._get_log_path().open("wb") as log_file:
                process = subprocess.Popen(
                    [*self._command, "run", f"--flow={flow}", "--", *studies],
                    cwd=self._workspace.root,
                    env={key: value for key, value in os.environ.items() if key != "FUSION_TOKEN"},
                    stdin=subprocess.DEVNULL,
                    stdout=log_file,
                    stderr=subprocess.STDOUT,
                )
            flow_run = FlowRun(flow=flow, studies=tuple(studies), started=datetime.now(UTC))
            self._latest = (flow_run, process)
            return flow_run

    def get_latest_run(self) -> FlowRun | None:
        if self._latest is None:
            return None
        flow_run, process = self._latest
        status = {None: "running", 0: "succeeded"}.get(process.poll(), "failed")
        output = self._get_log_path().read_bytes()[-_MAX_OUTPUT_BYTES:].decode(errors="replace")
        return flow_run.model_copy(update={"status": status, "output": output})

    def stop_flow(self) -> None:
        """Terminate a running flow. The next run completes its work."""
        if self._latest:
            _, process = self._latest
            process.terminate()
            process.wait()

    def _get_log_path(self) -> Path:
        return self._workspace.get_scratch_directory() / "served-flow.log"
