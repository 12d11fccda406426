"""`fusion reproduce`"""

from argparse import ArgumentParser

from fusion_cli.arguments import add_run_argument, add_studies_argument

SUMMARY = "execute a recorded run again, and compare the artifacts"


def add_arguments(parser: ArgumentParser) -> None:
    add_run_argument(parser, "a run's name or number", required=True)
    add_studies_argument(parser)


def run_command(run_name: str, studies: list[str]) -> int:
    from fusion_cli.output import print_table
    from pipelines.runs.records import find_run, load_run_records
    from pipelines.runs.reproduction import reproduce_run
    from pipelines.workspace.paths import Workspace

    workspace = Workspace.find_enclosing()
    run = find_run(load_run_records(workspace), run_name)
    artifacts = reproduce_run(workspace, run, studies)
    rows = [
        (artifact.study, artifact.path, "same" if artifact.is_identical else "DIFFERS")
        for artifact in artifacts
    ]
    print_table(("study", "artifact", "bytes"), rows)
    difference_count = sum(not artifact.is_identical for artifact in artifacts)
    summary = f"{difference_count} differ" if difference_count else "all are the same"
    print(f"Of the {len(artifacts)} artifacts of run {run.name}, {summary}.")
    return int(difference_count > 0)
