from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from fusion_core.errors import DataError
from fusion_core.models.conformance import check_model
from fusion_core.models.input_check import STATUS_NAMES
from fusion_core.models.input_pipeline import (
    InputPipeline,
    advance_input,
    begin_sample,
    get_row_status,
    get_row_time,
)
from fusion_core.models.input_profile import InputProfile
from tests.support.factories import push_shot
from tests.support.linear_task import (
    PLASMA_START_INDEX,
    SIGNALS,
    LinearConfig,
    LinearModel,
    create_memory_dataset,
    simulate_shot,
    train_linear_model,
)

VALID_STATUSES = ["ok", "no_plasma"]
shot_numbers = st.integers(100, 140)
start_indices = st.just(0) | st.integers(40, 150)


@pytest.fixture(scope="module")
def model():
    return train_linear_model(create_memory_dataset([simulate_shot(n) for n in range(1, 41)]))


def corrupt_signal(shot, name, factor, start_index=0):
    values = shot.signals[name].copy()
    values[start_index:] *= factor
    return replace(shot, signals=shot.signals | {name: values})


def select_samples(shot, indices):
    signals = {name: values[indices] for name, values in shot.signals.items()}
    return replace(shot, time=shot.time[indices], signals=signals)


def stream_shot(model, shot):
    rows = [prediction._asdict() for prediction in push_shot(model.stream(), shot)]
    return pl.DataFrame(rows).fill_nan(None)


def assert_flagged_from(table, time_s):
    """No row from `time_s` on has a probability together with a status that calls it valid."""
    rows = table.filter(pl.col("time") >= time_s - 1e-9)
    assert len(rows)
    assert rows.filter(pl.col("status").is_in(VALID_STATUSES)).is_empty()
    assert rows.filter(pl.col("status") != "degraded")["probability"].drop_nulls().is_empty()


@given(number=shot_numbers)
def test_valid_shot_has_only_valid_statuses(model, number):
    prediction = model.predict_shot(simulate_shot(number))
    expected = ["no_plasma"] * PLASMA_START_INDEX + ["ok"] * (200 - PLASMA_START_INDEX)
    assert prediction.table["status"].to_list() == expected
    assert prediction.table["probability"].null_count() == 0
    assert prediction.warnings == ()


@given(
    number=shot_numbers,
    name=st.sampled_from(SIGNALS[:3]),
    factor=st.sampled_from([1e-6, 1e-3, 1e3, 1e6, 0.0, np.nan, np.inf]),
    start_index=start_indices,
)
def test_corrupted_signal_never_gives_a_probability_with_a_valid_status(
    model, number, name, factor, start_index
):
    shot = corrupt_signal(simulate_shot(number), name, factor, start_index)
    # A value that is missing is first replaced by the last one, for max_gap_ms.
    gap_steps = 0 if np.isfinite(factor) or not start_index else 50
    first_index = max(start_index + gap_steps, PLASMA_START_INDEX + 5)
    if first_index < len(shot.time):
        assert_flagged_from(stream_shot(model, shot), shot.time[first_index])


@pytest.mark.parametrize(
    ("name", "factor", "message"),
    [
        ("ip", 1e-3, "signal ip is too small"),
        ("ip", 1e3, "signal ip is too large"),
        ("ip", np.nan, "signal ip is missing"),
        ("t_e", 1e-3, "signal t_e is too small"),
        ("li", 1e3, "signal li is too large"),
    ],
)
@pytest.mark.parametrize("indices", [slice(None), slice(60, 120)])
def test_batch_evaluation_and_stream_refuse_alike(model, name, factor, message, indices):
    shot = select_samples(corrupt_signal(simulate_shot(100), name, factor), indices)
    with pytest.raises(DataError, match=message):
        model.predict(shot)
    with pytest.raises(DataError, match=message):
        model.check_shot(model.resample_shot(shot))
    stream = model.stream()
    push_shot(stream, shot)
    with pytest.raises(DataError, match=message):
        stream.finish_shot()


@pytest.mark.parametrize(("start_index", "expected_s"), [(0, 0.003), (60, 0.06)])
def test_current_in_kiloamperes_is_flagged_before_any_plasma_row(model, start_index, expected_s):
    shot = select_samples(corrupt_signal(simulate_shot(100), "ip", 1e-3), slice(start_index, None))
    assert_flagged_from(stream_shot(model, shot), expected_s)


@pytest.mark.parametrize("factor", [1e-3, 5, 1e3, 1e6])
def test_time_in_another_unit_is_refused(model, factor):
    shot = simulate_shot(100, 3000)
    shot = replace(shot, time=shot.time * factor)
    with pytest.raises(DataError, match="unit"):
        model.predict(shot)
    try:
        table = stream_shot(model, shot)
    except DataError:
        return
    assert_flagged_from(table, 1e-3)


@pytest.mark.parametrize("time_s", [1000.0, 0.05, np.nan, np.inf])
def test_invalid_time_is_rejected_and_the_stream_continues(model, time_s):
    shot = simulate_shot(100)
    samples = shot.stack_signals(SIGNALS)
    stream = model.stream()
    predictions = stream.push(shot.time[:100], samples[:100])
    with pytest.raises(DataError, match="sample times"):
        stream.push(time_s, samples[100])
    predictions += stream.push(shot.time[100:], samples[100:])
    assert predictions == model.stream().push(shot.time, samples)


def test_shot_without_a_signal_that_is_not_required_is_scored_as_degraded(model):
    prediction = model.predict_shot(corrupt_signal(simulate_shot(100), "t_e", np.nan))
    assert set(prediction.table["status"]) == {"no_plasma", "degraded"}
    assert prediction.table["probability"].null_count() == 0
    assert prediction.warnings == ("180 of 200 rows are degraded: signal t_e is missing",)


def test_stuck_signal_is_degraded(model):
    shot = simulate_shot(100)
    shot = replace(shot, signals=shot.signals | {"li": np.ones(200)})
    assert_flagged_from(model.predict(shot), 0.05)


def test_gap_in_all_signals_is_empty_and_refuses_nothing(model):
    table = model.predict(select_samples(simulate_shot(100), np.r_[:60, 150:200]))
    assert table["status"][110:150].unique().to_list() == ["no_data"]
    assert table["probability"].null_count() == 40


@given(number=shot_numbers, length=st.integers(2, 199), factor=st.sampled_from([1, np.nan, 1e3]))
def test_status_depends_on_no_later_sample(model, number, length, factor):
    shot = corrupt_signal(simulate_shot(number), "t_e", factor, 120)
    table = model.predict(shot)
    assert_frame_equal(model.predict(select_samples(shot, slice(length))), table.head(length))
    assert_frame_equal(stream_shot(model, shot), table)


def test_single_sample_kernels_equal_the_batch_path(model):
    config = LinearConfig(derived_signals={"ratio": "t_e / mean(li, 5)"}, hold_ms={"z": 7})
    model = replace(model, metadata=model.metadata.model_copy(update={"study": config}))
    shot = select_samples(corrupt_signal(simulate_shot(100), "li", 1e3, 170), np.r_[:50, 120:200])
    state = model.create_input_checker().create_input_state(InputPipeline(config, SIGNALS))
    results = []
    for time_s, sample in zip(shot.time, shot.stack_signals(SIGNALS).copy(), strict=True):
        assert begin_sample(state, time_s)
        while advance_input(state, sample):
            results.append((get_row_time(state), get_row_status(state), state.row.copy()))
    times_s, statuses, rows = zip(*results, strict=True)
    expected = model.predict_shot(shot)
    assert list(times_s) == expected.table["time"].to_list()
    assert [STATUS_NAMES[status] for status in statuses] == expected.table["status"].to_list()
    assert len(set(statuses)) >= 4
    np.testing.assert_array_equal(rows, expected.resampled.values)
    assert np.isfinite(expected.resampled.values[30, len(SIGNALS)])


def test_table_gives_the_result_of_a_file(model, tmp_path):
    shots = [simulate_shot(100), simulate_shot(101)]
    table = pl.concat(pl.DataFrame({"shot": s.number, "time": s.time} | s.signals) for s in shots)
    table.write_parquet(tmp_path / "shots.parquet")
    expected = model.predict_file(tmp_path / "shots.parquet")
    assert expected["shot"].unique().sort().to_list() == [100, 101]
    assert_frame_equal(model.predict(table), expected)
    assert_frame_equal(model.predict(table.to_pandas()), expected)


def test_stored_profile_keeps_its_limits(model, tmp_path):
    model.save(tmp_path)
    profile = InputProfile.load(tmp_path)
    assert profile.signal_limits.tolist() == model.input_profile.signal_limits.tolist()
    assert profile.record_limits.tolist() == model.input_profile.record_limits.tolist()


def test_conformance_check_passes_a_causal_model_and_fails_one_that_looks_ahead(model):
    class NonCausalModel(LinearModel):
        def predict_resampled(self, shot, causal=False, explain=False):
            return super().predict_resampled(shot).with_columns(probability=len(shot.values) / 1e3)

    check_model(model, simulate_shot(100))
    with pytest.raises(AssertionError, match="probability"):
        check_model(NonCausalModel(model.metadata, model.input_profile), simulate_shot(100))


def test_other_unit_is_flagged_at_once_although_some_training_shots_start_low():
    shots = [simulate_shot(number) for number in range(1, 41)]
    for shot in shots[:5]:
        shot.signals["t_e"][:80] *= 1e-3
    model = train_linear_model(create_memory_dataset(shots))
    table = stream_shot(model, corrupt_signal(simulate_shot(100), "t_e", 1e-3))
    assert_flagged_from(table, shots[0].time[PLASMA_START_INDEX])
    assert model.predict_shot(shots[0]).warnings == ()
