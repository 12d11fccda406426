"""`fusion gc`"""

from argparse import ArgumentParser

SUMMARY = "free the disk space of old runs, keeping champions, recent runs and unpushed runs"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--keep",
        dest="recent_run_count",
        type=int,
        default=10,
        metavar="N",
        help="recent runs to keep; default: 10",
    )


def run_command(recent_run_count: int) -> int:
    from fusion_core.errors import UsageError, format_truncated_list
    from pipelines.runs.garbage_collection import collect_garbage
    from pipelines.workspace.paths import Workspace

    if recent_run_count < 1:
        raise UsageError(f"--keep must be at least 1, not {recent_run_count}.")
    result = collect_garbage(Workspace.find_enclosing(), recent_run_count)
    complete_runs = format_truncated_list(reversed(result.complete_runs)) or "none"
    print(f"Freed {result.freed_bytes / 1e6:,.1f} MB. Runs kept whole: {complete_runs}.")
    if result.unpushed_runs:
        print(f"Kept until pushed: {format_truncated_list(reversed(result.unpushed_runs))}.")
    if result.incomplete_runs:
        incomplete_runs = format_truncated_list(reversed(result.incomplete_runs))
        print(f"Files were already missing from the DVC cache for: {incomplete_runs}.")
    if result.shared_cache_directory:
        print(
            f"The DVC cache {result.shared_cache_directory} is outside this workspace and may hold "
            "other projects' files, so nothing was removed from it. `dvc gc --projects` cleans it."
        )
    return 0
