"""`fusion export`"""

from argparse import ArgumentParser
from pathlib import Path

from fusion_cli.arguments import add_study_argument

SUMMARY = "write a champion to a self-contained directory for deployment"


def add_arguments(parser: ArgumentParser) -> None:
    add_study_argument(parser)
    parser.add_argument("output_directory", type=Path, metavar="DIR")


def run_command(study: str, output_directory: Path) -> int:
    from fusion_core.serving.export import export_model
    from pipelines.logs.console import report_activity
    from pipelines.workspace.paths import Workspace

    workspace = Workspace.find_enclosing()
    workspace.load_params().select_studies([study])
    champion = workspace.load_champion(study)
    model_directory = workspace.get_champion_directory(study) / champion.run
    with report_activity(f"exporting {study}"):
        export_model(study, champion, model_directory, output_directory)
    print(
        f"The champion of run {champion.run} is in {output_directory}. "
        "Its README.md is the model card."
    )
    return 0
