"""One-line descriptions of the exceptions that end a stage."""

import signal
import traceback
from pathlib import Path

from fusion_core.errors import FusionError, format_error

_SHELL_SIGNAL_OFFSET = 128


def describe_exception(error: Exception) -> str:
    """Return the message of an expected error, or the type and origin of an unexpected one."""
    if isinstance(error, FusionError | OSError):
        return format_error(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    summary = ": ".join(filter(None, [type(error).__name__, " ".join(str(error).split())]))
    return f"{summary} ({Path(frame.filename).name}, line {frame.lineno})"


def print_unexpected_traceback(error: Exception) -> None:
    """Write the traceback to stderr, which a session copies to .fusion/dvc.log."""
    if not isinstance(error, FusionError | OSError):
        traceback.print_exception(error)


def describe_exit_code(exit_code: int) -> str:
    """Describe how a process ended. A shell reports signal n as 128 + n, and Python as -n."""
    signal_number = -exit_code if exit_code < 0 else exit_code - _SHELL_SIGNAL_OFFSET
    if signal_number == signal.SIGKILL:
        return "was killed by SIGKILL, most often because the machine ran out of memory."
    if signal_number in signal.Signals:
        return f"was terminated by {signal.Signals(signal_number).name}. See .fusion/dvc.log."
    return f"exited with code {exit_code}. See .fusion/dvc.log."
