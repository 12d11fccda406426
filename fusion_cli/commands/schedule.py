"""`fusion schedule`"""

from argparse import ArgumentParser

SUMMARY = "serve the flows on their cron schedules, with the Prefect UI"


def add_arguments(parser: ArgumentParser) -> None:
    """The command has no arguments."""


def run_command() -> int:
    from fusion_cli.flow_runner import handle_prefect_errors
    from pipelines.workspace.paths import Workspace

    workspace = Workspace.find_enclosing()
    schedule = workspace.load_params().schedule
    with handle_prefect_errors():
        from flows.deployments import serve_deployments

        serve_deployments(workspace, schedule)
    return 0
