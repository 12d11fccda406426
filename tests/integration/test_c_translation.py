"""The C translation of a kernel equals numba's, on a kernel that uses the whole subset."""

import math
from typing import NamedTuple

import numpy as np
import pytest
from numba import njit

from fusion_core.codegen.program import translate_program
from fusion_core.codegen.values import TranslationError
from fusion_core.config.device import TableSchema
from fusion_core.features.derived_signals import create_derived_signal_state, update_derived_signals
from fusion_core.models.stream_program import OutputColumn, StreamProgram
from fusion_core.serving.c_export import write_c_predictor
from tests.support.c_builds import build_targets, run_make, run_replay

HOSTILE_COLUMN = 'a "b" */ %n\\??/é'
SCHEMA = TableSchema(
    time={"column": "t", "unit": "ms"},
    signals={"ip": {"unit": "kA"}, "a-b": {"column": HOSTILE_COLUMN}, "a_b": {"optional": True}},
)
HEADER = 't,ip,"{}"'.format(HOSTILE_COLUMN.replace('"', '""'))
COLUMNS = (
    OutputColumn("time"),
    OutputColumn("sign", ("negative", "positive")),
    *(OutputColumn(f"result{index}") for index in range(10)),
)


class State(NamedTuple):
    clocks: np.ndarray
    weights: np.ndarray
    history: np.ndarray
    row: np.ndarray
    unused: np.ndarray
    derived: tuple
    gain: float


@njit
def compute_dot_product(first, second):
    total = np.float32(0)
    for index in range(len(first) - 1, -1, -1):
        if math.isnan(second[index]):
            continue
        total += first[index] * second[index]
    return total


@njit
def run_step(state, time_s, values, rows):
    clock = state.clocks[0]
    if not time_s > clock.time:
        return -1
    clock.time = time_s
    clock["count"] += 1
    state.row[:3] = values
    update_derived_signals(state.derived, state.row)
    state.history[clock.count % state.history.shape[0], 1:] = values[1]
    integer = int(values[1] * 10) if math.isfinite(values[1]) else 0
    row = rows[0]
    row[0] = np.round(time_s, 6)
    row[1] = values[0] > 0
    row[2] = values[0] * state.gain
    single = float(state.weights[0, 0])
    rounding_error = single * single - np.float64(single) * single
    row[3] = integer // 3 + (integer % -4) * 100 + (abs(integer) << 33 >> 32 & 6) / 4
    row[4] = compute_dot_product(state.weights[clock.count % 2], state.row[: 1 + clock.count % 4])
    row[5] = min(values[1], values[2]) + max(values[2], 0, integer)
    row[6] = max(values[1], values[2])
    row[7] = state.row[-1] + 1e12 * rounding_error
    row[8] = state.history[0, 2] ** 2 + 1.1**integer + round(integer / 2) + (-3 < integer <= 5)
    row[9] = 0.0
    while row[9] < integer and integer not in (7, 8):
        row[9] += 2.5
    row[10] = state.unused[0] if len(state.unused) else np.tanh(state.row[1])
    row[11] = math.floor(integer / 7) + (integer / 7) % 2
    return 1


@njit
def run_allocating_step(state, time_s, values, rows):
    rows[0, 0] = np.zeros(3)[0]
    return 1


@pytest.fixture(scope="module")
def predictor_directory(tmp_path_factory):
    generator = np.random.default_rng(0)
    state = State(
        np.array([(-np.inf, 0)], [("time", "f8"), ("count", "i8")]),
        generator.normal(size=(2, 1)).astype(np.float32),
        np.full((3, 3), np.nan),
        np.zeros(4, np.float32),
        np.zeros(0),
        create_derived_signal_state({"d": "rate(mean(a, 5), 2) / std(b, 9)"}, "abc", 1e-3),
        2.0,
    )
    samples = np.c_[np.arange(400) * 1e-3, generator.normal(size=(400, 3))]
    samples[generator.random(samples.shape) < 0.1] = np.nan
    program = StreamProgram(run_step, state, COLUMNS, 1, ("ok", "invalid_clock"))
    directory = tmp_path_factory.mktemp("predictor")
    write_c_predictor("my-study", program, SCHEMA, samples, directory)
    build_targets(directory, "replay", "checker")
    return directory


def test_translation_matches_numba(predictor_directory):
    build_targets(predictor_directory, "check", "count")


def test_check_fails_on_wrong_output(predictor_directory, tmp_path):
    directory = predictor_directory.copy(tmp_path / "copy")
    source_path = directory / "predictor.c"
    source_path.write_text(source_path.read_text().replace("tanhf(", "sinf("))
    build_targets(directory, "clean")
    assert "expected" in run_make(directory, "check").stderr


@pytest.mark.parametrize(
    "text",
    [
        f"{HEADER}\n1,1.5,\n2,-2,3\n",
        f"\ufeffTitle\r\n\r\n{HEADER.replace('t,ip,', 'T; IP ;')}\r\n1;1,5;NaN\r\n;;\r\n2;-2;3",
    ],
)
def test_replay_reads_device_columns_and_units(predictor_directory, text):
    lines = run_replay(predictor_directory, text).stdout.splitlines()
    assert [line.split(",")[:4] for line in lines] == [
        ["shot", "time", "sign", "result0"],
        ["", "0.001", "positive", "3000"],
        ["", "0.002", "negative", "-4000"],
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "t is not a column"),
        ("t,ip\n", f"{HOSTILE_COLUMN} is not a column"),
        (f"{HEADER}\n1,x,1\n", "line 2: ip is not a number"),
        (f"{HEADER}\n1,1\n", "truncated"),
        (f"{HEADER}\n1,1,1\n1,1,1\n", "invalid_clock"),
    ],
)
def test_replay_names_cause_of_bad_input(predictor_directory, text, message):
    result = run_replay(predictor_directory, text)
    assert result.returncode == 1
    assert message in result.stderr


def test_unsupported_kernel_is_refused_with_location():
    with pytest.raises(TranslationError, match=r"run_allocating_step, line \d+: function zeros"):
        translate_program(run_allocating_step, (), 1, (1, 1), "study")
