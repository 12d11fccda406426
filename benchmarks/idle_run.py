"""Time an idle `fusion run` against an idle `dvc repro`, alternately.

`python -m benchmarks.idle_run [WORKSPACE]`. The default is the checkout, after `make run`.
Each repeat records one run in it.
"""

import statistics
import sys
from pathlib import Path

from benchmarks.commands import measure_command

_COMMANDS = ("fusion run", "dvc repro", "fusion --help")
_REPEAT_COUNT = 5


def main(workspace_root: Path) -> None:
    measure_command("fusion run", workspace_root)
    durations_s: dict[str, list[float]] = {command: [] for command in _COMMANDS}
    for _ in range(_REPEAT_COUNT):
        for command in _COMMANDS:
            durations_s[command].append(measure_command(command, workspace_root)[0])
    medians_s = {command: statistics.median(values) for command, values in durations_s.items()}
    for command, values in durations_s.items():
        print(f"{medians_s[command]:6.2f} s ({min(values):.2f} to {max(values):.2f})  {command}")
    print(f"fusion run / dvc repro: {medians_s['fusion run'] / medians_s['dvc repro']:.2f}")


if __name__ == "__main__":
    main(Path(sys.argv[1] if sys.argv[1:] else "."))
