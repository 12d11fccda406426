import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

from fusion_core.metrics.multiclass import ClassificationCounts


def test_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.integers(-1, 3, size=(2, 3000))
    logits = rng.normal(size=(2, 3000, 3)) + (labels[..., None] == np.arange(3))
    probabilities = softmax(logits, -1)
    counts_by_shot = map(ClassificationCounts.from_predictions, labels, probabilities, strict=True)
    actual = ClassificationCounts.from_shot_counts(counts_by_shot).sum_shots().compute_metrics()
    targets = labels[labels >= 0]
    probabilities = probabilities[labels >= 0]
    predicted = probabilities.argmax(1)
    expected = {
        "macro_precision": metrics.precision_score(targets, predicted, average="macro"),
        "macro_recall": metrics.recall_score(targets, predicted, average="macro"),
        "macro_f1": metrics.f1_score(targets, predicted, average="macro"),
        "macro_auc": metrics.roc_auc_score(targets, probabilities, multi_class="ovr"),
        "accuracy": metrics.accuracy_score(targets, predicted),
        "kappa": metrics.cohen_kappa_score(targets, predicted),
    }
    assert {name: actual[name][0] for name in expected} == pytest.approx(expected, abs=1e-3)


def test_calibration_error_is_the_gap_between_confidence_and_accuracy():
    probabilities = np.tile([0.95, 0.05], (4, 1))
    counts = ClassificationCounts.from_predictions(np.array([0, 0, 0, 1]), probabilities)
    assert counts.compute_metrics()["calibration_error"] == pytest.approx(0.2)
