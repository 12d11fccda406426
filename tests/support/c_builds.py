"""Build and run exported C predictors."""

import io
import subprocess

import polars as pl

STRICT_FLAGS = "-O1 -Werror -fsanitize=address,undefined -fno-sanitize-recover=all"


def run_make(directory, *targets, flags=STRICT_FLAGS):
    command = ["make", "-C", directory, f"CFLAGS={flags}", *targets]
    return subprocess.run(command, capture_output=True, text=True)


def build_targets(directory, *targets, flags=STRICT_FLAGS):
    result = run_make(directory, *targets, flags=flags)
    assert result.returncode == 0, result.stderr[-3000:]


def run_replay(directory, text):
    return subprocess.run(
        [directory / "replay"], input=text, capture_output=True, text=True, env={}
    )


def replay_table(directory, table):
    result = run_replay(directory, table.write_csv())
    assert result.stdout, result.stderr
    return pl.read_csv(io.StringIO(result.stdout), infer_schema_length=None)
