from dataclasses import replace
from typing import ClassVar

import numpy as np
import polars as pl
import pytest
from lightgbm import LGBMClassifier
from polars.testing import assert_frame_equal
from pydantic import ValidationError
from sklearn import ensemble
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from fusion_core import load_model
from fusion_core.disruption.alarms import AlarmRule
from fusion_core.disruption.classifiers.base import TrainingSet
from fusion_core.disruption.classifiers.components import standardize_rows
from fusion_core.disruption.classifiers.registry import CLASSIFIERS, create_classifier
from fusion_core.disruption.config import DisruptionStudyConfig
from fusion_core.disruption.conformance import check_classifier
from fusion_core.errors import UsageError
from fusion_core.features.base import FEATURES
from fusion_core.sources.simulators.golem import simulate_shot
from fusion_core.trees.conversion import convert_lightgbm_booster
from tests.support.factories import push_shot

ROWS = np.random.default_rng(0).normal(size=(400, 5)).astype(np.float32)
LABELS = ROWS[:, 0] * ROWS[:, 1] + ROWS[:, 2] > 0.3
TRAINING_SET = TrainingSet(ROWS[:300], LABELS[:300], np.arange(300), tuple("abcde"), tuple("abcde"))


class CentroidClassifier:
    description: ClassVar = "projection on the difference of the class means"

    def __init__(self, gain=1.0):
        self.gain = gain

    def fit(self, training_set, *, seed):
        rows = np.nan_to_num(training_set.features).astype(float)
        scales = rows.var(0) + 1e-12
        self.center = rows.mean(0)
        self.slopes = self.gain * (rows[training_set.labels].mean(0) - self.center) / scales
        return self

    def predict_scores(self, features):
        projection = (np.nan_to_num(features) - self.center) @ self.slopes
        return 0.5 + np.arctan(projection / len(self.slopes)) / np.pi

    def to_tensors(self):
        return {"center": self.center, "slopes": self.slopes}

    @classmethod
    def from_tensors(cls, tensors):
        classifier = cls()
        vars(classifier).update(tensors)
        return classifier


class PeakPosition:
    required_signals = ("z",)

    def __init__(self, dt_s):
        pass

    def get_feature_names(self):
        return ("z_peak",)

    def create_state(self):
        return np.zeros((1, 1))

    def transform_block(self, values, state):
        peaks = np.fmax(state, np.fmax.accumulate(abs(values)))
        state[:] = peaks[-1]
        return peaks


@pytest.mark.parametrize("name", CLASSIFIERS.builtins)
def test_builtin_classifier_conforms(name):
    check_classifier(CLASSIFIERS.get_entry(name))


def test_conformance_check_detects_dependence_between_rows():
    class BatchNormalized(CentroidClassifier):
        def predict_scores(self, features):
            scores = super().predict_scores(features)
            return scores / scores.max()

    check_classifier(CentroidClassifier, gain=2.0)
    with pytest.raises(AssertionError, match="a row depends on others"):
        check_classifier(BatchNormalized)


@pytest.mark.parametrize(
    ("name", "estimator"),
    [
        ("cart", DecisionTreeClassifier(min_samples_leaf=2, random_state=0)),
        ("naive_bayes", GaussianNB()),
        ("random_forest", ensemble.RandomForestClassifier(random_state=0)),
        (
            "gradient_boosting",
            ensemble.GradientBoostingClassifier(subsample=0.5, max_features="sqrt", random_state=0),
        ),
        (
            "adaboost",
            ensemble.AdaBoostClassifier(
                DecisionTreeClassifier(max_depth=1, max_features="sqrt"), random_state=0
            ),
        ),
    ],
)
def test_converted_model_matches_scikit_learn(name, estimator):
    classifier = create_classifier(name, {}).fit(TRAINING_SET, seed=0)
    rows = standardize_rows(ROWS, classifier.scorer.components[0].standardization)
    expected = estimator.fit(rows[:300], LABELS[:300]).predict_proba(rows[300:])[:, 1]
    np.testing.assert_allclose(classifier.predict_scores(ROWS[300:]), expected, atol=1e-5)


def test_converted_booster_matches_lightgbm_with_missing_values():
    rows = np.where(np.random.default_rng(1).random(ROWS.shape) < 0.2, np.float32("nan"), ROWS)
    training_rows = np.c_[rows[:300, :2], ROWS[:300, 2:]]
    booster = LGBMClassifier(verbose=-1, n_jobs=1).fit(training_rows, LABELS[:300]).booster_
    expected = booster.predict(rows, raw_score=True)
    np.testing.assert_allclose(convert_lightgbm_booster(booster).predict(rows)[:, 0], expected)


def test_model_params_reach_lightgbm():
    parameters = {"num_leaves": 3, "n_estimators": 7}
    parameters["monotone_constraints"] = [0] * len(TRAINING_SET.feature_names)
    classifier = create_classifier("lightgbm", parameters).fit(TRAINING_SET, seed=0)
    forest = classifier.scorer.components[0].core
    assert (len(forest.roots), (forest.feature < 0).sum()) == (7, 21)


@pytest.mark.parametrize(
    ("name", "parameters", "expected_message"),
    [
        ("lightgbm", {"num_leafs": 7}, "Did you mean num_leaves"),
        ("lightgbm", {"linear_tree": True}, "constant leaves"),
        ("lightgbm", {"num_leaves": 1}, "LightGBM refuses"),
        ("auto", {"network_steps": -1}, "network_steps=-1"),
        ("stacking", {"n_tree": 2}, "Did you mean n_trees"),
        ("cart", {"max_depth": "deep"}, "max_depth"),
    ],
)
def test_invalid_model_params_are_named(name, parameters, expected_message):
    with pytest.raises(UsageError, match=expected_message):
        create_classifier(name, parameters).fit(TRAINING_SET, seed=0)


@pytest.fixture
def _plugins(monkeypatch):
    monkeypatch.setitem(CLASSIFIERS.builtins, "centroid", CentroidClassifier)
    monkeypatch.setitem(FEATURES.builtins, "peak", PeakPosition)


@pytest.mark.usefixtures("_plugins")
def test_unknown_plugin_parameter_fails_validation():
    with pytest.raises(ValidationError, match=r"model_params of centroid.*gian"):
        DisruptionStudyConfig(device="d", model="centroid", model_params={"gian": 1})


@pytest.mark.usefixtures("_plugins")
@pytest.mark.parametrize("name", ["centroid", "reptree"])
def test_plugins_are_saved_and_streamed(train_variant, tmp_path, name):
    train_variant(model=name, features=("peak",)).save(tmp_path)
    model = load_model(tmp_path)
    shots = [simulate_shot(number, 0) for number in range(200, 203)]
    peak = model.predict(shots[0])["score"].max()
    rule = AlarmRule(high=0.9 * peak, low=0.9 * peak, hold=0)
    model = replace(model, metadata=model.metadata.model_copy(update={"alarm": rule}))
    expected = pl.concat(map(model.predict, shots))
    rows = [row for shot in shots for row in push_shot(model.stream(), shot)]
    actual = pl.DataFrame(rows, expected.schema, orient="row").fill_nan(None)
    assert_frame_equal(actual, expected, abs_tol=1e-6, rel_tol=0)
    assert expected["alarm"].max() == 1
    assert expected["causes"].is_not_null().any() == (name == "reptree")
    assert "from_z_peak" in model.predict(shots[0], explain=True).columns
    with pytest.raises(UsageError, match="runs only in Python"):
        model.create_stream_program()
