"""`fusion-stage STAGE [NAME [TASK]]`, the command that dvc.yaml runs."""

import gc
import os
from argparse import ArgumentParser
from pathlib import Path

from fusion_core.progress import log
from pipelines.logs.console import attach_log_handler, show_progress
from pipelines.logs.exceptions import describe_exception, print_unexpected_traceback
from pipelines.logs.forwarding import OWNER_VARIABLE, ForwardingHandler
from pipelines.stages.dispatch import execute_stage
from pipelines.stages.watchdog import start_watchdog
from pipelines.workspace.paths import Workspace


def main() -> int:
    # Imports create many long-lived objects, which each collection would scan again.
    gc.set_threshold(100_000)
    parser = ArgumentParser("fusion-stage", description="Run one stage. DVC calls this.")
    parser.add_argument("stage", help="code, discover, ingest, or a stage of a study")
    parser.add_argument("names", nargs="*", help="the device, or the study and its task")
    arguments = parser.parse_args()
    start_watchdog()
    is_in_session = OWNER_VARIABLE in os.environ
    with attach_log_handler(ForwardingHandler()) if is_in_session else show_progress():
        try:
            execute_stage(Workspace(Path.cwd()), arguments.stage, *arguments.names)
        except Exception as error:
            print_unexpected_traceback(error)
            subject = [] if is_in_session else arguments.names[:1]
            log.error(": ".join([*subject, describe_exception(error)]))
            return getattr(error, "exit_code", 1)
    return 0
