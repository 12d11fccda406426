"""`fusion status`"""

from argparse import ArgumentParser

from fusion_cli.arguments import add_json_argument

SUMMARY = "show shots, quarantine, skipped files, splits, champions and drift"


def add_arguments(parser: ArgumentParser) -> None:
    add_json_argument(parser)


def run_command(as_json: bool) -> int:
    from fusion_cli.output import print_json, print_metrics, print_text_tables
    from pipelines.reporting.status import (
        WorkspaceStatus,
        create_device_tables,
        create_study_tables,
    )
    from pipelines.runs.records import load_run_records
    from pipelines.workspace.paths import Workspace

    workspace = Workspace.find_enclosing()
    params = workspace.load_params()
    status = WorkspaceStatus.from_workspace(workspace, params, load_run_records(workspace))
    if as_json:
        print_json(status.model_dump(mode="json"))
        return 0
    print_text_tables([*create_device_tables(status.devices), *create_study_tables(status.studies)])
    print_metrics(
        {name: study.champion.metrics for name, study in status.studies.items() if study.champion}
    )
    for message in status.attention:
        print(f"Attention: {message}")
    return 0
