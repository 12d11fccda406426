"""`fusion init`"""

from argparse import ArgumentParser
from pathlib import Path

import pipelines
from fusion_cli.arguments import set_completer

SUMMARY = "create a workspace"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("directory", type=Path, metavar="DIR")
    presets = _list_presets()
    preset_help = f"{', '.join(presets)}; default: two simulated devices"
    set_completer(parser.add_argument("--preset", help=preset_help), lambda: presets)
    parser.add_argument("--data", metavar="PATH_OR_URL", help="location of the preset's shots")
    parser.add_argument("--shots", nargs="+", help="for an archive, as in 7 10-12 20-latest")


def run_command(
    directory: Path, preset: str | None, data: str | None, shots: list[str] | None
) -> int:
    import shlex

    from pipelines.workspace.creation import create_workspace

    create_workspace(directory, preset, data, ",".join(shots) if shots else None)
    content = f"the {preset} shots" if preset else "two simulated devices"
    next_command = f"cd {shlex.quote(str(directory))} && fusion run"
    print(f"Created a workspace for {content}. Next: {next_command}")
    return 0


def _list_presets() -> list[str]:
    """List the files directly: importing the presets package would import pydantic."""
    preset_directory = Path(pipelines.__file__).parent / "workspace" / "presets"
    return sorted(path.stem for path in preset_directory.iterdir() if path.suffix == ".yaml")
