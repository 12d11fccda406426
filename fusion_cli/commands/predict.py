"""`fusion predict`"""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from fusion_cli.arguments import add_study_argument

SUMMARY = "predict on new shots with a study's champion or an exported model"


def add_arguments(parser: ArgumentParser) -> None:
    add_study_argument(parser)
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="a file, a directory, a pattern, or - for a pipe"
    )
    parser.add_argument("--shots", nargs="+", help="shots and ranges to take from the source")
    parser.add_argument("--device", help="the device of these shots; default: the study's own")
    parser.add_argument("--explain", action="store_true", help="add the explanation of each row")
    parser.add_argument("--causal", action="store_true", help="label ELM states without look-ahead")
    for option, content in (
        ("--out", "the rows, as .csv or .parquet; default: stdout"),
        ("--intervals", "the state intervals (ELM studies)"),
        ("--elms", "the single ELMs (ELM studies)"),
    ):
        parser.add_argument(option, type=Path, metavar="FILE", help=content)
    parser.add_argument(
        "--plot",
        type=Path,
        nargs="?",
        const=Path("prediction.html"),
        metavar="FILE",
        help="plot the shots; default: prediction.html",
    )


def run_command(**arguments: Any) -> int:
    from fusion_cli.batch_prediction import predict_inputs

    return predict_inputs(**arguments)
