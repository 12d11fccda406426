"""`fusion serve`"""

import os
import sys
from argparse import ArgumentParser

SUMMARY = "serve the web app and the HTTP API: browse shots, correct labels, predict"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--host", default="127.0.0.1", help="default: 127.0.0.1, this machine only")
    parser.add_argument("--port", type=int, default=8050, help="default: 8050; 0 picks a free port")


def run_command(host: str, port: int) -> int:
    from fusion_web.server import serve_workspace
    from pipelines.workspace.paths import Workspace

    # -P keeps the workspace, which is the flow's working directory, off the import path.
    fusion_command = [sys.executable, "-P", "-m", "fusion_cli"]
    serve_workspace(
        Workspace.find_enclosing(), host, port, os.environ.get("FUSION_TOKEN"), fusion_command
    )
    return 0
