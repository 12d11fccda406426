"""The checks that every `Classifier` must pass."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from safetensors import numpy as safetensors

from fusion_core.disruption.classifiers.base import Classifier, SupportsContributions, TrainingSet

_ROW_COUNT = 600
_CHANNELS = ("a", "b", "c")


def check_classifier(classifier_type: type[Classifier], **model_params: Any) -> None:
    """Raise `AssertionError` unless the classifier learns, is reproducible and can be stored."""
    assert isinstance(getattr(classifier_type, "description", None), str), "it has no description"
    training_set = _create_training_set(seed=0)
    classifier = classifier_type(**model_params)
    assert classifier.fit(training_set, seed=1) is classifier, "fit must return self"
    assert_array_equal(training_set.features, _create_training_set(0).features, "fit altered rows")

    test_set = _create_training_set(seed=1)
    rows = test_set.features
    scores = classifier.predict_scores(rows)
    assert scores.shape == (len(rows),), f"scores have shape {scores.shape}, not ({len(rows)},)"
    assert np.isfinite(scores).all(), "a score is not finite; features may contain NaN"
    clipped = scores.clip(0, 1)
    difference = clipped[test_set.labels].mean() - clipped[~test_set.labels].mean()
    assert difference > 0.1, "scores in [0, 1] must be higher for positive rows"
    blocks = [classifier.predict_scores(block) for block in np.split(rows, [1, 50])]
    assert_allclose(np.concatenate(blocks), scores, atol=1e-6, err_msg="a row depends on others")

    refitted = classifier_type(**model_params).fit(training_set, seed=1)
    assert_array_equal(refitted.predict_scores(rows), scores, "the same seed gives other scores")
    tensors = {name: np.asarray(t, order="C") for name, t in classifier.to_tensors().items()}
    restored = classifier_type.from_tensors(safetensors.load(safetensors.save(tensors)))
    assert_array_equal(restored.predict_scores(rows), scores, "from_tensors gives other scores")

    if isinstance(classifier, SupportsContributions):
        base, contributions = classifier.compute_contributions(rows)
        assert contributions.shape == rows.shape, "contributions must be shaped like the features"
        total = base + contributions.sum(1)
        assert_allclose(total, scores, atol=1e-5, err_msg="contributions do not sum to the score")


def _create_training_set(seed: int) -> TrainingSet:
    rng = np.random.default_rng(seed)
    labels = rng.random(_ROW_COUNT) < 0.3
    features = rng.normal(size=(_ROW_COUNT, len(_CHANNELS))) + 2 * labels[:, None]
    features[rng.random(features.shape) < 0.03] = np.nan
    shots = np.arange(_ROW_COUNT) // 20
    training_set = TrainingSet(features.astype(np.float32), labels, shots, _CHANNELS, _CHANNELS)
    return replace(training_set, early=training_set)
