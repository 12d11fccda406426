"""`fusion diff`"""

from argparse import ArgumentParser

from fusion_cli.arguments import add_json_argument, add_study_argument

SUMMARY = "compare two runs' models on the same development shots"


def add_arguments(parser: ArgumentParser) -> None:
    add_study_argument(parser)
    parser.add_argument("first_run", metavar="FIRST_RUN", help="a run's name or number")
    parser.add_argument("second_run", metavar="SECOND_RUN", help="the run to compare with it")
    add_json_argument(parser)


def run_command(study: str, first_run: str, second_run: str, as_json: bool) -> int:
    from fusion_cli.output import print_json, print_table
    from pipelines.runs.comparison import compare_runs
    from pipelines.workspace.paths import Workspace

    workspace = Workspace.find_enclosing()
    workspace.load_params().select_studies([study])
    comparison = compare_runs(workspace, study, first_run, second_run)
    if as_json:
        print_json(comparison.model_dump(mode="json"))
        return 0
    rows = [
        (
            name,
            str(metric.first),
            str(metric.second),
            "" if metric.difference is None else f"{metric.difference:+.3f}",
            "" if metric.low is None else f"{metric.low:+.3f} to {metric.high:+.3f}",
        )
        for name, metric in comparison.metrics.items()
    ]
    coverages = (f"{comparison.first_coverage:.3f}", f"{comparison.second_coverage:.3f}")
    print_table(
        ("metric", f"run {first_run}", f"run {second_run}", "difference", "95% interval"),
        [*rows, ("coverage", *coverages, "", "")],
        f"Out of fold on {comparison.shot_count} {comparison.data} development shots",
    )
    return 0
