"""`fusion rollback`"""

from argparse import ArgumentParser

from fusion_cli.arguments import add_run_argument, add_study_argument

SUMMARY = "pin an earlier model as a study's champion"


def add_arguments(parser: ArgumentParser) -> None:
    add_study_argument(parser)
    add_run_argument(parser, "default: the previous champion's run")
    parser.add_argument("--release", action="store_true", help="allow promotions again")


def run_command(study: str, run_name: str | None, release: bool) -> int:
    from fusion_core.errors import UsageError
    from pipelines.runs.records import load_run_records
    from pipelines.runs.rollback import release_champion, roll_back_champion
    from pipelines.workspace.paths import Workspace

    workspace = Workspace.find_enclosing()
    workspace.load_params().select_studies([study])
    if release and run_name:
        raise UsageError("--release takes no RUN argument.")
    if release:
        release_champion(workspace, study)
        print(f"{study} is released. The next run may replace its champion.")
        return 0
    champion = roll_back_champion(workspace, study, load_run_records(workspace), run_name)
    release_command = f"fusion rollback {study} --release"
    print(f"{study} serves the model of run {champion.run}, until `{release_command}`.")
    return 0
