"""`fusion report`"""

from argparse import ArgumentParser
from pathlib import Path

SUMMARY = "write the last run's HTML report again"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--out", dest="output_path", type=Path, metavar="FILE", help="default: reports/RUN.html"
    )


def run_command(output_path: Path | None) -> int:
    from fusion_cli.output import validate_suffix
    from fusion_core.errors import FusionError
    from pipelines.reporting.run_report import write_report
    from pipelines.reporting.status import WorkspaceStatus
    from pipelines.runs.records import load_run_records
    from pipelines.workspace.paths import Workspace

    workspace = Workspace.find_enclosing()
    validate_suffix("--out", output_path, (".html",))
    params = workspace.load_params()
    runs = load_run_records(workspace)
    if not runs:
        raise FusionError("no run is recorded yet. `fusion run` records one.")
    report_path = output_path or workspace.get_report_path(runs[-1].name)
    status = WorkspaceStatus.from_workspace(workspace, params, runs)
    write_report(workspace, runs, status, report_path)
    print(report_path)
    return 0
