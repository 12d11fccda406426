"""The main loop of a worker process: execute pickled calls from stdin, and reply on stdout.

A reply shares the pipe with all other output, so that the log of a call precedes its result.
"""

import base64
import gc
import os
import pickle
import sys
from contextlib import suppress
from pathlib import Path

from fusion_core.errors import FusionError
from pipelines.logs.console import attach_log_handler
from pipelines.logs.exceptions import describe_exception, print_unexpected_traceback
from pipelines.logs.forwarding import ForwardingHandler
from pipelines.stages.watchdog import start_watchdog

REPLY_PREFIX = "fusion-reply "


def serve_requests() -> None:
    gc.set_threshold(1_000_000)
    start_watchdog()
    # Stages inherit stdin, and must not consume requests.
    requests = os.fdopen(os.dup(sys.stdin.fileno()), "rb")
    with Path(os.devnull).open("rb") as null_device:
        os.dup2(null_device.fileno(), sys.stdin.fileno())
    with attach_log_handler(ForwardingHandler()), suppress(EOFError):
        while True:
            reply = _execute_request(pickle.load(requests))
            sys.stderr.flush()
            print(f"\n{REPLY_PREFIX}{base64.b64encode(reply).decode()}", flush=True)
    gc.freeze()


def _execute_request(request: bytes) -> bytes:
    try:
        return pickle.dumps(pickle.loads(request)())
    except Exception as error:
        print_unexpected_traceback(error)
        return pickle.dumps(FusionError(describe_exception(error)))


if __name__ == "__main__":
    serve_requests()
