"""`fusion runs`"""

from argparse import ArgumentParser
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fusion_cli.arguments import add_json_argument, add_run_argument

if TYPE_CHECKING:
    from pipelines.runs.records import RunRecord

SUMMARY = "show the recorded runs"
_COLUMNS = ("run", "subject", "status", "shots", "params", "code", "test score or error")


def add_arguments(parser: ArgumentParser) -> None:
    add_run_argument(parser, "show the details of this run")
    add_json_argument(parser)


def run_command(run_name: str | None, as_json: bool) -> int:
    from fusion_cli.output import print_json, print_table
    from pipelines.runs.records import find_run, load_run_records
    from pipelines.workspace.paths import Workspace

    runs = load_run_records(Workspace.find_enclosing())
    if run_name:
        runs = [find_run(runs, run_name)]
    if as_json:
        print_json([run.model_dump(mode="json") for run in runs])
        return 0
    if not runs:
        print("No run is recorded yet. `fusion run` records one.")
        return 0
    print_table(_COLUMNS, (row for run in runs for row in _generate_rows(run)))
    if run_name:
        print(*_generate_detail_lines(runs[0]), sep="\n")
    else:
        print("Shots are train/validation/test. `fusion runs RUN` shows details.")
    return 0


def _generate_rows(run: RunRecord) -> Iterator[tuple[str, ...]]:
    for subject, message in run.failures.items():
        if subject.startswith("device "):
            yield run.name, subject, "failed", "", "", "", message
    for name, study in run.studies.items():
        result = study.headline or run.failures.get(f"study {name}", "a device failed")
        shot_counts = "/".join(map(str, study.shots.values()))
        yield run.name, name, study.status, shot_counts, study.params_id, study.code, result


def _generate_detail_lines(run: RunRecord) -> Iterator[str]:
    import json

    start_time = f"{run.started:%Y-%m-%d %H:%M} UTC"
    yield f"Started {start_time}, took {run.seconds:.0f} s, release {run.release}."
    for name, study in run.studies.items():
        yield f"{name}: {study.outcome}"
        yield f"  params: {json.dumps(study.params)}"
        yield f"  shots: git show run/{run.name}:data/splits/{name}.csv"
        if study.drift:
            yield f"  drift: {study.drift}"
