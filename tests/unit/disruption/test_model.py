from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from fusion_core import load_model
from fusion_core.disruption.classifiers.auto import convert_network
from fusion_core.disruption.classifiers.registry import CLASSIFIERS
from fusion_core.disruption.network_kernels import HIDDEN_SIZE, normalize_block
from fusion_core.disruption.nn.network import SequenceNetwork
from fusion_core.disruption.predictor import Predictor
from fusion_core.disruption.training import TrainingData
from fusion_core.errors import DataError, UsageError
from fusion_core.models.conformance import check_model
from fusion_core.models.onnx_session import create_onnx_session
from fusion_core.sources.simulators.golem import simulate_shot
from tests.support.factories import push_shot


def select_samples(shot, indices):
    signals = {name: values[indices] for name, values in shot.signals.items()}
    return replace(shot, time=shot.time[indices], signals=signals)


def simulate_with_gaps(number):
    shot = simulate_shot(number, 0)
    for name, values in shot.signals.items():
        values[200 : 700 if name == "z" else 300] = np.nan
    return shot


@given(
    number=st.integers(200, 260),
    cut_index=st.integers(300, 700),
    later_stride=st.sampled_from([1, 2, 10**6]),
)
def test_later_samples_do_not_change_earlier_rows(model, number, cut_index, later_stride):
    shot = simulate_shot(number, 0)
    altered = select_samples(
        shot, np.r_[:cut_index, cut_index : len(shot.time) - 50 : later_stride]
    )
    expected, actual = (
        model.predict_resampled(model.resample_shot(s)).filter(
            pl.col("time") < shot.time[cut_index - 1]
        )
        for s in (shot, altered)
    )
    assert_frame_equal(actual, expected, check_exact=True)


def test_default_model_conforms(model):
    check_model(model, simulate_shot(200, 0))


def test_current_sign_is_ignored(model):
    shot = simulate_shot(200, 0)
    mirrored = replace(shot, signals=shot.signals | {"ip": -shot.signals["ip"]})
    assert_frame_equal(model.predict(mirrored), model.predict(shot))


def test_alarm_names_largest_contribution_with_its_direction(blended_model):
    model = blended_model
    alarm_count = 0
    for number in range(200, 230):
        shot = model.resample_shot(simulate_shot(number, 0))
        table = model.predict_resampled(shot, explain=True)
        if not table["alarm"].max():
            continue
        index = table["alarm"].arg_max()
        row = table.row(index, named=True)
        channel = max(model.channels, key=lambda name: row[f"from_{name}"])
        name, direction, contribution = row["causes"].split("; ")[0].split()
        assert (name, contribution) == (channel, f"{row[f'from_{channel}']:+.3f}")
        if channel in model.signals:
            values = shot.values[: index + 1, model.signals.index(channel)][
                shot.values[: index + 1, -1] > 0
            ]
            is_rising = values[-10:].mean(dtype=float) > values[-300:].mean(dtype=float)
            assert direction == ("rising" if is_rising else "falling")
            alarm_count += 1
    assert alarm_count >= 3


def test_time_interval_is_ordered_and_probability_rises_with_score(model):
    table = pl.concat(model.predict(simulate_shot(number, 0)) for number in range(200, 210))
    scored = table.drop_nulls("score").sort("score")
    assert scored["probability"].is_sorted()
    timed = scored.drop_nulls("time_to_disruption_s")
    assert 0 < len(timed) < len(scored)
    assert (
        timed["time_to_disruption_s"]
        .is_between(timed["time_to_disruption_low_s"], timed["time_to_disruption_high_s"])
        .all()
    )
    assert timed["time_to_disruption_s"][-1] < timed["time_to_disruption_s"][0]


@pytest.mark.parametrize("name", CLASSIFIERS.builtins)
def test_builtin_model_survives_saving_and_explains_and_exports(
    train_variant, blended_model, tmp_path, name
):
    trained = blended_model if name == "auto" else train_variant(model=name, max_rows=500)
    shot = simulate_with_gaps(201)
    trained.save(tmp_path)
    table = load_model(tmp_path).predict(shot, explain=True)
    assert_frame_equal(table, trained.predict(shot, explain=True), check_exact=True)
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".safetensors"}

    rows = trained.resample_shot(shot).values
    features = trained.predictor.design.extract_rows(rows, np.arange(len(rows)))
    classifier = trained.predictor.classifier
    expected_base = classifier.compute_contributions(features)[0]
    np.testing.assert_allclose(table["base"].drop_nulls(), expected_base, atol=1e-5)

    if name == "knn":
        with pytest.raises(UsageError, match="no ONNX form"):
            trained.export_onnx()
        return
    session = create_onnx_session(trained.export_onnx().graph)
    is_missing = np.random.default_rng(0).random(features.shape) < 0.2
    incomplete = np.where(is_missing, np.float32("nan"), features)
    for batch in (features[-40:-39], features, incomplete[-40:-39], incomplete):
        (scores,) = session.run(None, {"features": batch})
        np.testing.assert_allclose(scores[:, 0], classifier.predict_scores(batch), atol=1e-4)


@pytest.fixture(scope="module")
def predictor(model, dataset):
    """The default model with all its components, before blend selection removes any."""
    shots = dataset.list_shots("train")
    return TrainingData.from_dataset("study", dataset, model.metadata.study, shots).fit_shots(shots)


@pytest.fixture(scope="module")
def blended_model(model, predictor):
    return replace(model, predictor=predictor)


@pytest.mark.parametrize("weights", [(0.4, 0.3, 0.2, 0.1), (0, 1, 0, 0), (0, 0, 0, 1)])
def test_staggered_score_equals_classifier_on_constant_rows(model, predictor, weights):
    rows = np.tile(model.resample_shot(simulate_shot(201, 0)).values[-40], (700, 1))
    design = predictor.design
    classifier = predictor.classifier
    classifier = classifier.from_scorer(classifier.scorer.replace_weights(weights))
    expected = classifier.predict_scores(design.extract_rows(rows, np.array([699])))
    assert design.period == 10
    assert Predictor(design, classifier).compute_outputs(rows)[-1, 0] == pytest.approx(
        expected[0], rel=1e-5
    )


def test_live_network_equals_trained_network_on_lagged_rows(model, predictor):
    rows = model.resample_shot(simulate_shot(201, 0)).values[:, :-1]
    design = predictor.design
    network = replace(predictor.classifier.scorer.components[-1], weight=1.0)
    positions = np.arange(0, len(rows), design.period)
    expected = network.predict(design.extract_rows(rows, positions))
    np.testing.assert_allclose(predictor.compute_outputs(rows)[positions, -1], expected, 1e-5)

    weights = network.core.weights
    module = SequenceNetwork(len(weights.centers), len(weights.lags), HIDDEN_SIZE)
    converted = replace(
        network, core=convert_network(module, weights.centers, weights.scales, design.lags)
    )
    features = design.extract_rows(rows, positions)
    inputs = normalize_block(
        weights.centers, weights.scales, features.reshape(-1, len(weights.centers))
    )
    sequences = torch.from_numpy(inputs).view(len(positions), len(weights.lags), -1)
    expected = module(sequences).sigmoid().detach().numpy()
    np.testing.assert_allclose(converted.predict(features), expected, atol=1e-5)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"smooth_ms": 1.2, "model_params": {"network_steps": 5, "n_estimators": 20}},
        {"model": "stacking", "derived_signals": {"z_rate": "rate(z, 0.2)"}},
        {"model": "logistic"},
    ],
    ids=["default", "long_smoothing", "stacking", "logistic"],
)
def test_stream_equals_batch(train_variant, blended_model, changes):
    trained = train_variant(**changes) if changes else blended_model
    alarm_count = 0
    for number in range(200, 208):
        shot = simulate_with_gaps(number)
        expected = trained.predict(shot)
        actual = pl.DataFrame(push_shot(trained.stream(), shot), expected.schema, orient="row")
        assert_frame_equal(actual.fill_nan(None), expected, abs_tol=1e-6, rel_tol=0)
        alarm_count += expected["alarm"][-1]
    assert alarm_count


def test_stream_rejects_invalid_sample_and_continues(model):
    stream = model.stream()
    sample = [1.0] * len(model.signals)
    stream.push(0.001, sample)
    for time, values in ((0.001, sample), (np.nan, sample), (1e9, sample), (1.0, [1.0]), (1.0, {})):
        with pytest.raises(DataError):
            stream.push(time, values)
    assert [prediction.time for prediction in stream.push(0.0011, sample)] == [0.00105, 0.0011]


def test_current_in_kiloamperes_is_refused(model):
    shot = simulate_shot(200, 0)
    with pytest.raises(DataError, match=r"ip .* unit"):
        model.predict(replace(shot, signals=shot.signals | {"ip": shot.signals["ip"] / 1e3}))


def test_shot_without_one_signal_is_scored(model):
    shot = simulate_shot(201, 0)
    shot.signals["z"][:] = np.nan
    table = model.predict(shot).filter(status="degraded")
    assert len(table) > 50
    assert table["probability"].null_count() == 0
