"""The classifiers of the paper's Table 4, fitted by their libraries and converted to arrays."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn import ensemble
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import CategoricalNB, GaussianNB
from sklearn.neighbors import NearestNeighbors
from sklearn.tree import DecisionTreeClassifier

from fusion_core.arrays import BoolArray, FloatArray
from fusion_core.disruption.classifiers.base import TrainingSet
from fusion_core.disruption.classifiers.components import (
    Component,
    Neighbours,
    Quadratic,
    Scorer,
    standardize_rows,
)
from fusion_core.disruption.classifiers.fitting import validate_parameter_names
from fusion_core.errors import UsageError
from fusion_core.trees.conversion import convert_sklearn_tree
from fusion_core.trees.ensemble import Forest
from fusion_core.trees.estimators import REPTreeClassifier, StackedREPTrees

# Every scored row is compared with every stored row.
_MAX_NEIGHBOR_ROW_COUNT = 4000
_BAYES_BIN_COUNT = 10
_VOTERS = ("reptree", "logistic", "naive_bayes")
# Other values of these would give a model that the conversion to arrays does not represent.
_FIXED_PARAMETER_NAMES = {
    "bagging": ("estimator", "max_features", "bootstrap_features"),
    "adaboost": ("estimator",),
    "gradient_boosting": ("init", "loss", "n_iter_no_change"),
    "bayes_net": ("min_categories",),
    "knn": ("metric", "metric_params", "p", "radius"),
}


class _Baseline(NamedTuple):
    create_estimator: Callable[[], Any]
    fit: Callable[[Any, TrainingSet], Component]


def fit_baseline(
    name: str, training_set: TrainingSet, seed: int, parameters: Mapping[str, Any]
) -> Scorer:
    """`parameters` are those of the scikit-learn estimator."""
    if name == "voting":
        validate_parameter_names(parameters, [])
        voters = [fit_baseline(voter, training_set, seed, {}).components[0] for voter in _VOTERS]
        return Scorer(tuple(voters)).replace_weights([1 / len(voters)] * len(voters))
    estimator = _BASELINES[name].create_estimator()
    names = [
        n for n in estimator.get_params(False) if n not in _FIXED_PARAMETER_NAMES.get(name, ())
    ]
    validate_parameter_names(parameters, names)
    if "random_state" in names:
        estimator.set_params(random_state=seed)
    estimator.set_params(**parameters)
    try:
        return Scorer((_BASELINES[name].fit(estimator, training_set),))
    except (ValueError, NotImplementedError) as error:
        if not parameters:
            raise
        raise UsageError(f"model_params of {name}: {error}") from error


def _use_standardized_rows(
    fit: Callable[[Any, FloatArray, BoolArray], Component],
) -> Callable[[Any, TrainingSet], Component]:
    """Decorate `fit` to center and scale the features, and to impute missing ones."""

    def fit_standardized(estimator: Any, training_set: TrainingSet) -> Component:
        finite = np.ma.masked_invalid(training_set.features.astype(float))
        scales = finite.std(0).filled(0)
        standardization = np.array([finite.mean(0).filled(0), np.where(scales > 0, scales, np.inf)])
        rows = standardize_rows(training_set.features, standardization)
        return replace(fit(estimator, rows, training_set.labels), standardization=standardization)

    return fit_standardized


def _fit_reptrees(estimator: Any, training_set: TrainingSet) -> Component:
    estimator.fit(training_set.features, training_set.labels, groups=training_set.shots)
    return Component(estimator.forest_.select_output(-1))


def _fit_bagging(estimator: Any, training_set: TrainingSet) -> Component:
    trees = estimator.fit(training_set.features, training_set.labels).estimators_
    forest = Forest.from_forests([tree.forest_.select_output(1) for tree in trees])
    return Component(forest, 1 / len(trees))


@_use_standardized_rows
def _fit_cart(estimator: Any, rows: FloatArray, labels: BoolArray) -> Component:
    return Component(convert_sklearn_tree(estimator.fit(rows, labels)))


@_use_standardized_rows
def _fit_linear(estimator: Any, rows: FloatArray, labels: BoolArray) -> Component:
    slopes = estimator.fit(rows.astype(float), labels).coef_[0]
    return Component(Quadratic(estimator.intercept_, slopes, 0 * slopes), is_logistic=True)


@_use_standardized_rows
def _fit_naive_bayes(estimator: Any, rows: FloatArray, labels: BoolArray) -> Component:
    means = estimator.fit(rows.astype(float), labels).theta_
    variances = estimator.var_
    constants = (
        np.log(estimator.class_prior_) - (np.log(variances) + means**2 / variances).sum(1) / 2
    )
    terms = (constants, means / variances, -0.5 / variances)
    return Component(Quadratic(*(np.diff(t, axis=0).ravel() for t in terms)), is_logistic=True)


@_use_standardized_rows
def _fit_bayes_net(estimator: Any, rows: FloatArray, labels: BoolArray) -> Component:
    """Naive Bayes on binned features: the network in which the class is the only parent."""
    levels = np.arange(1, _BAYES_BIN_COUNT) / _BAYES_BIN_COUNT
    edges = [np.unique(np.quantile(column, levels)) for column in rows.T]
    bins = np.transpose(
        [np.searchsorted(e, column) for e, column in zip(edges, rows.T, strict=True)]
    )
    estimator.set_params(min_categories=[len(e) + 1 for e in edges]).fit(bins, labels)
    trees = [
        _create_step_tree(i, edges[i], log_p[1] - log_p[0], estimator.category_count_[i].sum(0))
        for i, log_p in enumerate(estimator.feature_log_prob_)
    ]
    forest = Forest.from_forests(trees).scale_outputs(1, np.diff(estimator.class_log_prior_))
    return Component(forest, is_logistic=True)


@_use_standardized_rows
def _fit_knn(estimator: Any, rows: FloatArray, labels: BoolArray) -> Component:
    stride = -(-len(rows) // _MAX_NEIGHBOR_ROW_COUNT)
    indices = np.r_[np.flatnonzero(labels)[::stride], np.flatnonzero(~labels)[::stride]]
    neighbor_count = np.array(estimator.fit(rows[indices]).n_neighbors)
    return Component(Neighbours(rows[indices], labels[indices].astype(float), neighbor_count))


@_use_standardized_rows
def _fit_adaboost(estimator: Any, rows: FloatArray, labels: BoolArray) -> Component:
    weights = estimator.fit(rows, labels).estimator_weights_
    trees = [
        convert_sklearn_tree(tree, weight * (2 * tree.tree_.value[:, 0].argmax(1) - 1))
        for tree, weight in zip(estimator.estimators_, 2 * weights / weights.sum(), strict=False)
    ]
    return Component(Forest.from_forests(trees), is_logistic=True)


@_use_standardized_rows
def _fit_gradient_boosting(estimator: Any, rows: FloatArray, labels: BoolArray) -> Component:
    trees = estimator.fit(rows, labels).estimators_[:, 0]
    forest = Forest.from_forests([convert_sklearn_tree(t, t.tree_.value[:, 0, 0]) for t in trees])
    prior_logit = np.log(labels.sum() / (~labels).sum())
    return Component(forest.scale_outputs(estimator.learning_rate, prior_logit), is_logistic=True)


@_use_standardized_rows
def _fit_random_forest(estimator: Any, rows: FloatArray, labels: BoolArray) -> Component:
    trees = estimator.fit(rows, labels).estimators_
    return Component(Forest.from_forests(list(map(convert_sklearn_tree, trees))), 1 / len(trees))


def _create_step_tree(
    feature: int, edges: FloatArray, values: FloatArray, counts: FloatArray
) -> Forest:
    """Return a step function as a tree. Each edge's left child is the step below it."""
    node_count = 2 * len(edges) + 1
    features = np.full(node_count, -1)
    features[:-1:2] = feature
    thresholds = np.zeros(node_count)
    thresholds[:-1:2] = edges
    left_fractions = np.zeros(node_count)
    left_fractions[:-1:2] = (counts / np.maximum(np.cumsum(counts[::-1])[::-1], 1))[:-1]
    leaves = np.zeros((node_count, 1))
    leaves[1::2, 0] = values[:-1]
    leaves[-1] = values[-1]
    return Forest.from_tree(features, thresholds, np.arange(node_count) + 1, left_fractions, leaves)


_BASELINES = {
    "cart": _Baseline(partial(DecisionTreeClassifier, min_samples_leaf=2), _fit_cart),
    "c45": _Baseline(partial(REPTreeClassifier, criterion="gain_ratio"), _fit_reptrees),
    "reptree": _Baseline(REPTreeClassifier, _fit_reptrees),
    "logistic": _Baseline(partial(LogisticRegression, solver="newton-cholesky"), _fit_linear),
    "lda": _Baseline(partial(LinearDiscriminantAnalysis, "lsqr", shrinkage=1e-4), _fit_linear),
    "bayes_net": _Baseline(CategoricalNB, _fit_bayes_net),
    "naive_bayes": _Baseline(GaussianNB, _fit_naive_bayes),
    "knn": _Baseline(NearestNeighbors, _fit_knn),
    "adaboost": _Baseline(
        partial(
            ensemble.AdaBoostClassifier, DecisionTreeClassifier(max_depth=1, max_features="sqrt")
        ),
        _fit_adaboost,
    ),
    "gradient_boosting": _Baseline(
        partial(ensemble.GradientBoostingClassifier, subsample=0.5, max_features="sqrt"),
        _fit_gradient_boosting,
    ),
    "bagging": _Baseline(partial(ensemble.BaggingClassifier, REPTreeClassifier()), _fit_bagging),
    "random_forest": _Baseline(
        partial(ensemble.RandomForestClassifier, n_jobs=-1), _fit_random_forest
    ),
    "stacking": _Baseline(StackedREPTrees, _fit_reptrees),
    "wide_stack": _Baseline(
        partial(StackedREPTrees, n_trees=48, folds=4, feature_share=0.15, positive=True),
        _fit_reptrees,
    ),
}
