"""`fusion inspect`"""

import re
from argparse import ArgumentParser
from pathlib import Path

SUMMARY = "show what files hold, as a params.yaml to paste or save"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a file, a directory, a pattern or a URL")
    parser.add_argument("--name", default="lab", help="of the device; default: lab")
    parser.add_argument(
        "--time-unit",
        choices=("s", "ms", "us", "ns"),
        help="of the time column; needed only if the files state none and two are plausible",
    )


def run_command(path: str, name: str, time_unit: str | None) -> int:
    from tempfile import TemporaryDirectory

    from fusion_core.config.source import ConnectionConfig
    from fusion_core.errors import UsageError
    from fusion_core.inspection.params_template import propose_params
    from fusion_core.inspection.sampling import sample_dataset
    from fusion_core.sources.file_client import FileClient, is_remote

    if not re.fullmatch(r"[A-Za-z][\w-]{0,50}", name, re.ASCII):
        raise UsageError("--name starts with a letter, and has letters, digits, - and _.")
    location = path if is_remote(path) else str(Path(path).expanduser().absolute())
    if not is_remote(path) and (params := _render_golem_params(Path(location), name)):
        print(params, end="")
        return 0
    with TemporaryDirectory() as mirror_directory:
        client = FileClient(ConnectionConfig(), Path(mirror_directory))
        print(propose_params(sample_dataset(location, client), name, client, time_unit), end="")
    return 0


def _render_golem_params(directory: Path, device_name: str) -> str | None:
    """A copy of GOLEM's archive states no units, but the preset has them."""
    from pipelines.workspace.presets import render_preset

    root = directory.parent if directory.name == "shots" else directory
    if not (root / "shots/0/shot_no").is_file():
        return None
    names = (path.name for path in (*root.glob("shots/*"), *root.glob("utils/data/*")))
    shots = ",".join(map(str, sorted({int(name) for name in names if name.isdecimal()} - {0})))
    params = render_preset("golem", str(root), shots)
    return re.sub(r"(?m)(^  |device: )golem\b", rf"\g<1>{device_name}", params)
