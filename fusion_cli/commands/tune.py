"""`fusion tune`"""

from argparse import ArgumentParser

from fusion_cli.arguments import add_study_argument

SUMMARY = "search a study's settings on its development shots"
_MAX_TRIAL_COUNT = 10_000
_DASK_BATCH_SIZE = 4


def add_arguments(parser: ArgumentParser) -> None:
    add_study_argument(parser)
    parser.add_argument(
        "--trials",
        dest="trial_count",
        type=int,
        default=20,
        metavar="N",
        help="trials in total, including those of earlier calls; default: 20",
    )
    parser.add_argument(
        "--batch",
        dest="batch_size",
        type=int,
        metavar="N",
        help=f"trials submitted to Dask at once; default: {_DASK_BATCH_SIZE}",
    )


def run_command(study: str, trial_count: int, batch_size: int | None) -> int:
    from fusion_cli.flow_runner import open_dask_map
    from fusion_cli.tuning import create_tuning_job, get_journal_path, report_results
    from fusion_core.errors import UsageError
    from fusion_core.lifecycle.tuning import tune_study
    from fusion_core.parallel import map_sequential
    from pipelines.execution.stage_runner import open_stage_runner
    from pipelines.workspace.paths import Workspace

    for option, value in {"--trials": trial_count, "--batch": batch_size}.items():
        if value is not None and not 1 <= value <= _MAX_TRIAL_COUNT:
            raise UsageError(f"{option} {value} must be from 1 to {_MAX_TRIAL_COUNT:,}.")
    workspace = Workspace.find_enclosing()
    with open_stage_runner(workspace) as runner, open_dask_map(runner.params) as dask_map:
        job = create_tuning_job(runner, study)
        journal_path = get_journal_path(workspace, job)
        batch_size = (batch_size or _DASK_BATCH_SIZE) if dask_map else 1
        results = tune_study(job, journal_path, trial_count, batch_size, dask_map or map_sequential)
        report_results(workspace, job, results)
    return 0
