"""`fusion pull`"""

from argparse import ArgumentParser
from pathlib import Path

SUMMARY = "in a clone, fetch the last run's settings and champions"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--with-shots", action="store_true", help="also fetch the shot stores")


def run_command(with_shots: bool) -> int:
    from fusion_cli.output import print_table
    from pipelines.runs.sync import pull_runs
    from pipelines.workspace.paths import Workspace

    # A new clone may contain the run tags and no file.
    workspace = Workspace(Path.cwd()) if Path(".git").exists() else Workspace.find_enclosing()
    champions = pull_runs(workspace, with_shots)
    rows = [(study, champion.run) for study, champion in champions.items()]
    print_table(("study", "champion"), rows)
    return 0
