from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.special import softmax

from fusion_core.elm.ensemble import trees
from fusion_core.elm.ensemble.decoder_fitting import ShotLogits, fit_decoder
from fusion_core.elm.ensemble.decoding import compute_path_scores, decode_probabilities
from fusion_core.elm.ensemble.features import (
    CHANNEL_DTYPE,
    FeatureSpec,
    Tier,
    compute_raw_features,
    list_feature_names,
)
from fusion_core.elm.ensemble.members import stack_arrays
from fusion_core.elm.ensemble.network import (
    EncoderWeights,
    MergerWeights,
    predict_causal_logits,
    predict_offline_logits,
)
from fusion_core.elm.ensemble.nn.network import StateNetwork
from fusion_core.elm.metrics import StateCounts

WINDOW_LENGTHS = np.array([1, 3, 7, 16, 31])
quick = settings(max_examples=15, deadline=None, derandomize=True)


def compute_named_features(values, tier, reverse=False):
    names = list_feature_names(tier)
    channels = np.array([(tier, -1, 0, len(names), 0, 1, 1.0)], CHANNEL_DTYPE)
    spec = FeatureSpec(channels, WINDOW_LENGTHS, np.zeros((4, len(names)), np.float32))
    return dict(zip(names, compute_raw_features(spec, values[:, None], reverse).T, strict=True))


@quick
@given(st.integers(0, 1000), st.sampled_from([Tier.FLUCTUATION, Tier.BURST]), st.floats(-1, 1))
def test_sliding_extrema_match_brute_force(seed, tier, slope):
    noise = np.random.default_rng(seed).integers(0, 3, 200)
    values = (300 + slope * np.arange(200) + noise * (seed % 2)).astype(np.float32)
    features = compute_named_features(values, tier)
    transformed = np.arcsinh(values.astype(float))
    for scale in (1, 2, 3, 4) if tier == Tier.BURST else (1, 2, 3):
        windows = [transformed[max(0, i + 1 - WINDOW_LENGTHS[scale]) : i + 1] for i in range(200)]
        expected_low = transformed - [window.min() for window in windows]
        expected_high = [window.max() for window in windows] - transformed
        np.testing.assert_allclose(features[f"from_low_{scale}"], expected_low, atol=1e-6)
        np.testing.assert_allclose(features[f"from_high_{scale}"], expected_high, atol=1e-6)


@pytest.mark.parametrize("reverse", [False, True])
def test_reversed_signal_changes_only_polarity_feature(reverse):
    values = np.r_[np.random.default_rng(0).uniform(1, 5, 100), np.full(20, -0.5)]
    expected = compute_named_features(values, Tier.BURST, reverse)
    assert np.isnan(expected["from_start"]).all() == reverse
    for name, actual in compute_named_features(-values, Tier.BURST, reverse).items():
        np.testing.assert_array_equal(actual, expected[name] * (-1 if name == "polarity" else 1))


@quick
@given(st.integers(0, 1000), st.integers(1, 6), st.integers(2, 4))
def test_forest_matches_lightgbm(seed, depth, class_count):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(400, 10)).astype(np.float32)
    labels = (features[:, :class_count] + rng.normal(size=(400, class_count))).argmax(1)
    booster = trees.fit_booster(features, labels, class_count, 5, depth, seed)
    forest = trees.Forest(*stack_arrays([trees.convert_booster(booster, 5 * class_count, depth)]))
    actual = trees.predict_tree_logits(forest, features, class_count)
    np.testing.assert_allclose(actual, booster.predict(features, raw_score=True), atol=1e-5)


@pytest.mark.parametrize("stride", [1, 3])
def test_network_kernels_match_torch(stride):
    torch.manual_seed(0)
    networks = [StateNetwork(feature_count=11, width=8, class_count=3) for _ in range(2)]
    features = 2 * torch.randn(2, 20, stride, 11)
    with torch.no_grad():
        logits = torch.stack([network(features) for network in networks]).mean(0)
    expected_causal, expected_offline, _ = logits.flatten(2).mT.numpy()
    past, future, merger = map(
        stack_arrays, zip(*(network.export_weights() for network in networks), strict=True)
    )
    encoders = EncoderWeights(*past), EncoderWeights(*future)
    rows = features.flatten(1, 2).numpy()
    actual_causal = predict_causal_logits(encoders[0], stride, rows[0])
    actual_offline = predict_offline_logits(
        encoders, MergerWeights(*merger), stride, (rows[0], rows[1, ::-1].copy())
    )
    np.testing.assert_allclose(actual_causal, expected_causal, atol=2e-4)
    np.testing.assert_allclose(actual_offline, expected_offline, atol=2e-4)


@quick
@given(st.integers(0, 1000))
def test_offline_states_are_best_sequence(seed):
    rng = np.random.default_rng(seed)
    scores = rng.normal(size=(6, 3))
    costs = rng.uniform(0, 2, (3, 3)) * (1 - np.eye(3))
    expected = max(
        product(range(3), repeat=6),
        key=lambda path: scores[range(6), path].sum() - costs[path[:-1], path[1:]].sum(),
    )
    assert tuple(compute_path_scores(costs, scores, causal=False).argmax(1)) == expected


@pytest.mark.parametrize("causal", [False, True])
def test_decoder_removes_flicker_and_overconfidence(causal):
    rng = np.random.default_rng(0)
    shots = []
    for _ in range(20):
        labels = np.repeat(rng.integers(3, size=10), 50)
        logits = 4 * (np.eye(3)[labels, None] + 0.7 * rng.normal(size=(500, 4, 3)))
        shots.append(ShotLogits(logits.astype(np.float32), labels))
    decoder = fit_decoder(shots[:10], ["trees"], 1 - np.eye(3), causal)
    logits, labels = map(np.concatenate, zip(*shots[10:], strict=True))
    raw, decoded = (
        StateCounts.from_predictions(labels, probabilities, 1).compute_total_metrics()
        for probabilities in (
            softmax(logits[:, 0], 1),
            decode_probabilities(decoder, logits, causal),
        )
    )
    assert raw["transition_ratio"] > 10
    # Causal smoothing delays each transition, so less of it is optimal.
    assert decoded["transition_ratio"] < (2 if causal else 1.2)
    assert decoded["calibration_error"] < 0.03 < raw["calibration_error"]
    assert decoded["kappa"] > raw["kappa"]
