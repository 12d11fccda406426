"""Parse the command line and dispatch. Command modules import heavy libraries only when run."""

import atexit
import gc
import os
import sys
from argparse import SUPPRESS, Action, ArgumentParser
from collections.abc import Collection, Sequence

from fusion_cli.commands import (
    audit,
    compare,
    completion,
    diff,
    elms,
    export,
    ingest,
    init,
    inspect,
    predict,
    pull,
    report,
    reproduce,
    review,
    rollback,
    run,
    runs,
    schedule,
    serve,
    status,
    tune,
)
from fusion_cli.commands import gc as gc_command

# In the order of `fusion --help`.
COMMANDS = (
    init,
    inspect,
    ingest,
    run,
    schedule,
    status,
    runs,
    audit,
    report,
    serve,
    predict,
    elms,
    review,
    export,
    compare,
    tune,
    diff,
    rollback,
    reproduce,
    pull,
    gc_command,
    completion,
)
_INTERRUPTED_EXIT_CODE = 130


class _VersionAction(Action):
    """Like argparse's `version` action, but reads the package metadata only when it is used."""

    def __call__(self, parser: ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print(f"fusion {version('fusion-platform')}")
        parser.exit()


def create_parser(tokens: Collection[str] | None = None) -> ArgumentParser:
    """Given the command line's `tokens`, only the commands among them get their arguments."""
    parser = ArgumentParser(
        "fusion",
        description="Leak-free, reproducible machine learning on tokamak discharges.",
        epilog="Exit codes: 0 success, 1 a study or source failed, 2 usage error.",
    )
    parser.add_argument(
        "--version", action=_VersionAction, nargs=0, default=SUPPRESS, help="print the version"
    )
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in COMMANDS:
        name = command.__name__.rpartition(".")[2]
        is_needed = tokens is None or name in tokens
        subparser = subparsers.add_parser(
            name, help=command.SUMMARY, description=command.SUMMARY, add_help=is_needed
        )
        if is_needed:
            subparser.set_defaults(handler=command.run_command)
            command.add_arguments(subparser)
    return parser


def _skip_final_collection() -> None:
    """It takes up to a second. Triton's bindings would report their frozen objects as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def main(command_line: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code."""
    # Imports create many long-lived objects, which each collection would scan again.
    gc.set_threshold(1_000_000)
    atexit.register(_skip_final_collection)
    if "_ARGCOMPLETE" in os.environ:
        import argcomplete

        argcomplete.autocomplete(create_parser())
    tokens = sys.argv[1:] if command_line is None else command_line
    arguments = vars(create_parser(tokens).parse_args(tokens))
    from fusion_core.errors import FusionError, format_error
    from pipelines.logs.console import show_progress

    try:
        with show_progress():
            return arguments.pop("handler")(**arguments)
    except BrokenPipeError:
        # The reader, such as `head`, closed the pipe. Flushing stdout at exit would raise again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (FusionError, OSError) as error:
        print(format_error(error), file=sys.stderr)
        return getattr(error, "exit_code", 1)
    except KeyboardInterrupt:
        return _INTERRUPTED_EXIT_CODE
