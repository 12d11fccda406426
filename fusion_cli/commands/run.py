"""`fusion run`"""

from argparse import ArgumentParser
from typing import TYPE_CHECKING

from fusion_cli.arguments import add_studies_argument

if TYPE_CHECKING:
    from pipelines.runs.records import RunRecord
    from pipelines.workspace.paths import Workspace

SUMMARY = "run the nightly flow once: ingest, train, evaluate, record, promote"
_FLOW_NAMES = ("nightly", "split", "rebuild-knowledge-base", "train", "evaluate")


def add_arguments(parser: ArgumentParser) -> None:
    add_studies_argument(parser)
    parser.add_argument(
        "--flow", choices=_FLOW_NAMES, default="nightly", help="run the flow of a single step"
    )


def run_command(studies: list[str], flow: str) -> int:
    from fusion_cli.flow_runner import run_flow
    from fusion_cli.output import print_metrics
    from pipelines.runs.records import load_run_records
    from pipelines.workspace.paths import Workspace
    from pipelines.workspace.run_tags import list_run_names

    workspace = Workspace.find_enclosing()
    study_names = workspace.load_params().select_studies(studies)
    previous_run_count = len(list_run_names(workspace))
    exit_code = run_flow(workspace, flow, studies)
    if flow == "evaluate" and exit_code == 0:
        print_metrics({name: workspace.load_headline_metrics(name) for name in study_names})
    if flow == "nightly" and (new_runs := load_run_records(workspace)[previous_run_count:]):
        _print_run(workspace, new_runs[-1])
    return exit_code


def _print_run(workspace: Workspace, run: RunRecord) -> None:
    from fusion_cli.output import print_metrics

    print_metrics({name: study.metrics for name, study in run.studies.items() if study.metrics})
    for name, study in run.studies.items():
        reason = f": {study.decision.reason}" if study.decision else ""
        print(f"{name} {study.status}{reason}.")
    print(f"Run {run.name} took {run.seconds:.0f} s.")
    if (report_path := workspace.get_report_path(run.name)).exists():
        print(f"Report: {report_path}")
