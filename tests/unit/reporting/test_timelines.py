import re
from base64 import b64decode

import numpy as np
import polars as pl
import pytest

from fusion_core.reporting.timelines import (
    Mark,
    Panel,
    Timeline,
    create_curve,
    describe_input_status,
)

TIME = 40 + np.arange(30_000) / 1e3


def decode_curve(chart):
    trace = chart.figure["data"][0]
    return [np.frombuffer(b64decode(trace[axis]["bdata"]), trace[axis]["dtype"]) for axis in "xy"]


def create_chart(values, marks=()):
    curve = create_curve("signal", TIME[: len(values)], values)
    return Timeline("shot", [Panel("signal", [curve])], marks).to_chart()


def test_fast_crash_is_not_drawn_as_a_ramp():
    noise = np.random.default_rng(0).normal(0, 0.01, len(TIME))
    values = np.interp(TIME, [40, 55.011, 55.013, 70], [0.5, 1, 0, 0.2]) + noise
    time, drawn_values = decode_curve(create_chart(values))
    assert len(time) <= 3000
    assert np.abs(np.interp(TIME, time, drawn_values) - values).max() < 0.06


def test_note_states_the_largest_downsampling_error():
    values = np.random.default_rng(0).normal(size=len(TIME))
    chart = create_chart(values, [Mark("alarm", 50)])
    errors = np.abs(np.interp(TIME, *decode_curve(chart)) - values) / np.ptp(values)
    stated_percentage = float(re.search(r"downsampled.* ([\d.]+)%", chart.note)[1])
    assert stated_percentage == pytest.approx(100 * errors.max(), abs=0.2)
    assert errors[np.abs(TIME - 50) < 0.1].max() < 0.01


def test_short_curve_is_complete_and_has_no_note():
    chart = create_chart(np.arange(500.0))
    assert decode_curve(chart)[1].tolist() == list(range(500))
    assert chart.note == ""


def test_fast_samples_late_in_a_long_shot_keep_distinct_times():
    time = 1000 + np.arange(50) * 1e-6
    timeline = Timeline("shot", [Panel("signal", [create_curve("signal", time, np.zeros(50))])])
    assert decode_curve(timeline.to_range_chart(time[0], time[-1], 100))[0].tolist() == list(time)


def test_input_status_is_described():
    predictions = pl.DataFrame({"time": [0.1, 0.2, 0.3], "status": ["ok", "missing", "missing"]})
    assert describe_input_status(predictions) == "Input status: missing in 2 rows, first at 0.2 s."
    assert describe_input_status(predictions.head(1)) == ""
