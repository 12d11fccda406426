"""A child process that executes function calls, so that libraries are imported once per session.

It also isolates the session from a crash, and captures the output of DVC and of its stages.
"""

import base64
import logging
import os
import pickle
import subprocess
import sys
import sysconfig
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any

import psutil

from fusion_core.errors import FusionError
from fusion_core.progress import log
from pipelines.execution import worker_process
from pipelines.logs.exceptions import describe_exit_code
from pipelines.logs.forwarding import OWNER_VARIABLE, parse_forwarded_record
from pipelines.stages.watchdog import terminate_descendants
from pipelines.workspace.paths import Workspace
from pipelines.workspace.redaction import Redactor


@dataclass
class Worker:
    """The process starts at the first call, and again after a crash."""

    workspace: Workspace
    lock_descriptor: int
    log_file: IO[str]
    redactor: Redactor
    _process: subprocess.Popen[bytes] | None = None
    _pending_requests: deque[bytes] = field(default_factory=deque)

    def call_function[**P, R](
        self, function: Callable[P, R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Return the result of the call in the worker. Any failure raises `FusionError`."""
        request = _encode_request(function, args, kwargs)
        try:
            if request not in self._pending_requests:
                self._send_request(request)
            result = self._read_reply()
            while self._pending_requests.popleft() != request:
                result = self._read_reply()
        except BaseException:
            self._kill_process()
            raise
        if isinstance(result, FusionError):
            raise FusionError(self.redactor.redact_text(str(result)))
        return result

    def prefetch_call[**P](
        self, function: Callable[P, object], *args: P.args, **kwargs: P.kwargs
    ) -> None:
        """Start a call now, for an identical `call_function` to collect.

        The result is discarded if a call that was sent later is collected first.
        """
        self._send_request(_encode_request(function, args, kwargs))

    def close(self) -> None:
        if self._pending_requests:
            self._kill_process()
        elif self._process:
            self._process.communicate()
            self._process = None

    def _send_request(self, request: bytes) -> None:
        self._process = self._process or self._start_process()
        assert self._process.stdin is not None
        self._pending_requests.append(request)
        # If the worker has died, reading the reply reports its exit code.
        with suppress(BrokenPipeError):
            pickle.dump(request, self._process.stdin)
            self._process.stdin.flush()

    def _read_reply(self) -> Any:
        assert self._process is not None
        stage_error = ""
        for raw_line in self._process.stdout or ():
            line = raw_line.decode(errors="replace")
            if line.startswith(worker_process.REPLY_PREFIX):
                result = pickle.loads(base64.b64decode(line.split()[1]))
                # A stage's own message names the cause, and DVC's only the failed command.
                has_stage_error = stage_error and isinstance(result, FusionError)
                return FusionError(stage_error) if has_stage_error else result
            record = parse_forwarded_record(line)
            if record is None:
                self.log_file.write(self.redactor.redact_text(line.lstrip("\n")))
            elif record.levelno >= logging.ERROR:
                stage_error = stage_error or record.getMessage()
            else:
                record.msg = self.redactor.redact_text(record.getMessage())
                log.handle(record)
        raise FusionError(f"the worker process {describe_exit_code(self._process.wait())}")

    def _start_process(self) -> subprocess.Popen[bytes]:
        search_path = [sysconfig.get_path("scripts"), os.environ.get("PATH", os.defpath)]
        variables = {
            "PATH": os.pathsep.join(search_path),
            # DVC runs stages with $SHELL, and the user's may not be a POSIX shell.
            "SHELL": "/bin/sh",
            "DVC_NO_ANALYTICS": "1",
            OWNER_VARIABLE: str(os.getpid()),
        }
        return subprocess.Popen(
            [sys.executable, "-P", "-m", worker_process.__name__],
            cwd=self.workspace.root,
            env=os.environ | variables,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            # If the session is killed, the workspace stays locked until the worker has exited.
            pass_fds=[self.lock_descriptor],
        )

    def _kill_process(self) -> None:
        if self._process and self._process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                terminate_descendants(psutil.Process(self._process.pid))
            self._process.kill()
        self._pending_requests.clear()
        self.close()


def _encode_request(function: Callable[..., object], args: Any, kwargs: Any) -> bytes:
    """Equal calls give equal bytes, unless they differ in which arguments share an object."""
    return pickle.dumps(partial(function, *args, **kwargs))
