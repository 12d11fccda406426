"""Write a stream program as a C predictor, with a replay tool and test vectors."""

import math
import re
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.codegen.program import translate_program
from fusion_core.config.device import TableSchema
from fusion_core.errors import FusionError
from fusion_core.models.stream_program import StreamProgram
from fusion_core.physics.units import get_si_conversion
from fusion_core.serving.rendering import render_template

_FILE_NAMES = ("predictor.h", "predictor.c", "replay.c", "checker.c", "Makefile")


@dataclass(frozen=True)
class CPredictor:
    """What the model card says about a written predictor. Sizes are in bytes."""

    prefix: str
    program: StreamProgram
    state_size: int
    constant_size: int


def write_c_predictor(
    name: str,
    program: StreamProgram,
    table_schema: TableSchema,
    test_samples: FloatArray,
    output_directory: Path,
) -> CPredictor:
    """Write the sources. Each row of `test_samples` is a time in seconds, then the signals."""
    prefix = re.sub(r"[^a-z0-9]", "_", name.lower())
    column_names = [column.name for column in program.columns]
    rows_shape = (program.max_row_count, len(column_names))
    signals = table_schema.signals
    translation = translate_program(program.step, program.state, len(signals), rows_shape, prefix)
    signal_columns = [
        {
            "name": table_schema.columns[signal_name],
            "scale": float(get_si_conversion(signal.unit)[0]),
            "fill_value": math.nan if signal.missing is None else signal.missing,
            "is_optional": signal.optional,
        }
        for signal_name, signal in signals.items()
    ]
    variables = {
        "prefix": prefix,
        "PREFIX": prefix.upper(),
        "program": program,
        "translation": translation,
        "signal_constants": _create_constant_names(signals),
        "column_constants": _create_constant_names(column_names),
        "status_constants": _create_constant_names(program.status_names),
        "signal_columns": signal_columns,
        "time_column": table_schema.time.column,
        "time_scale": float(get_si_conversion(table_schema.time.unit)[0]),
        "shot_column": table_schema.shot or "shot",
        "output_header": ",".join(["shot", *column_names]),
        "sample_count": len(test_samples),
    }
    for file_name in _FILE_NAMES:
        (output_directory / file_name).write_text(render_template(file_name, **variables))
    (output_directory / "test_vectors.txt").write_text(
        "".join(_format_test_vectors(program, test_samples))
    )
    return CPredictor(prefix, program, translation.state_size, translation.constant_size)


def measure_c_predictor(source_directory: Path) -> list[str]:
    """Run `make check count` on a copy, and return its output lines: none without a compiler."""
    if not (shutil.which("make") and shutil.which("cc")):
        return []
    with TemporaryDirectory() as build_directory:
        for file_name in (*_FILE_NAMES, "test_vectors.txt"):
            shutil.copy(source_directory / file_name, build_directory)
        command = ["make", "--silent", "--no-print-directory", "check", "count"]
        result = subprocess.run(command, cwd=build_directory, capture_output=True, text=True)
    if result.returncode:
        raise FusionError(f"the generated C predictor failed `make check`: {result.stderr[-500:]}")
    return result.stdout.splitlines()


def _create_constant_names(names: Iterable[str]) -> list[str]:
    """Return distinct upper-case identifiers; `a-b` and `a_b` would otherwise collide."""
    constants: list[str] = []
    for name in names:
        constant = re.sub(r"[^A-Z0-9]", "_", name.upper())
        while constant in constants:
            constant += "_"
        constants.append(constant)
    return constants


def _format_test_vectors(program: StreamProgram, samples: FloatArray) -> Iterator[str]:
    state = deepcopy(program.state)
    rows = np.zeros((program.max_row_count, len(program.columns)))
    for sample in samples:
        result = program.step(state, sample[0], sample[1:].copy(), rows)
        row_count = max(result, 0)
        outputs = (f"{value:.9g}" for value in rows[:row_count].flat)
        yield " ".join(map(str, [*sample.tolist(), max(-result, 0), row_count, *outputs])) + "\n"
