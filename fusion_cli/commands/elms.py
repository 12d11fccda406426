"""`fusion elms`"""

from argparse import ArgumentParser
from pathlib import Path

SUMMARY = "list every ELM's time, size and frequency from D-alpha, without labels or training"


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("device_name", metavar="DEVICE", help="a device in params.yaml")
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="a file, a directory, a pattern or a URL"
    )
    parser.add_argument("--shots", nargs="+", help="shots and ranges to take from the source")
    parser.add_argument(
        "--signal", dest="signal_name", metavar="NAME", help="the D-alpha signal; default: d_alpha"
    )
    parser.add_argument(
        "--out",
        dest="output_path",
        type=Path,
        metavar="FILE",
        help="the ELMs, as .csv or .parquet; default: stdout",
    )


def run_command(
    device_name: str,
    paths: list[str],
    shots: list[str] | None,
    signal_name: str | None,
    output_path: Path | None,
) -> int:
    from fusion_cli.elm_listing import list_elms

    return list_elms(device_name, paths, ",".join(shots or ()), signal_name, output_path)
