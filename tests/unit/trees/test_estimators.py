import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn.datasets import make_classification
from sklearn.utils.estimator_checks import parametrize_with_checks

from fusion_core.disruption import REPTreeClassifier, StackedREPTrees
from fusion_core.trees.extra_trees import fit_extra_trees
from fusion_core.trees.kernels.impurity import compute_impurity


def create_noisy_data(row_count=1500, class_count=2, missing=0.0, seed=0):
    x, y = make_classification(
        row_count, 8, n_informative=5, n_classes=class_count, flip_y=0.1, random_state=seed
    )
    x[np.random.default_rng(seed).random(x.shape) < missing] = np.nan
    return x, y


def compute_gain_bits(left, right):
    left = np.array(left, float)
    right = np.array(right, float)
    gain = compute_impurity(left + right) - compute_impurity(left) - compute_impurity(right)
    return gain / (left + right).sum() / np.log(2)


@parametrize_with_checks(
    [REPTreeClassifier(), REPTreeClassifier(criterion="gain_ratio"), StackedREPTrees()]
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


TABLE_3 = [
    ((11198, 4136), (419, 1103), 0.0523),
    ((11202, 4137), (415, 1102), 0.0525),
    ((11208, 4141), (409, 1098), 0.0527),
    ((11216, 4147), (401, 1093), 0.0529),
    ((11219, 4154), (398, 1085), 0.0525),
    ((11225, 4163), (392, 1076), 0.0523),
]


def test_gains_match_table_3():
    gains = [compute_gain_bits(left, right) for left, right, _ in TABLE_3]
    assert gains == pytest.approx([printed for *_, printed in TABLE_3], abs=1e-4)
    assert gains[3] == pytest.approx(0.05298, abs=1e-5)


def test_tree_selects_best_candidate_of_table_3():
    counts = np.diff([(0, 0), *(left for left, *_ in TABLE_3), (11617, 5240)], axis=0)
    x = np.repeat(np.arange(7.0), 2)[:, None]
    y = np.tile([0, 1], 7)
    tree = REPTreeClassifier(prune=False, max_depth=1).fit(x, y, sample_weight=counts.ravel())
    assert tree.export_text() == "x0 <= 3.5: 0 (11216, 4147)\nx0 > 3.5: 1 (401, 1093)"
    assert tree.predict_proba([[6]])[0, 1] == pytest.approx((1093 + 1) / (401 + 1093 + 2))


@given(
    seed=st.integers(0, 10**6),
    row_count=st.integers(4, 700),
    class_count=st.integers(2, 4),
    weighted=st.booleans(),
)
def test_root_split_matches_exhaustive_search(seed, row_count, class_count, weighted):
    rng = np.random.default_rng(seed)
    x = rng.integers(30, size=(row_count, 3)).astype(float)
    y = rng.integers(class_count, size=row_count)
    weights = rng.uniform(1, 3, row_count) if weighted else np.ones(row_count)

    def compute_split_impurity(left):
        children = [np.bincount(y[child], weights[child]) for child in (left, ~left) if child.any()]
        return sum(child.sum() * entropy(child) for child in children)

    forest = REPTreeClassifier(prune=False, max_depth=1, min_leaf=1).fit(x, y, weights).forest_
    is_left = x[:, forest.feature[0]] <= (forest.threshold[0] if forest.feature[0] >= 0 else np.inf)
    best = min(
        compute_split_impurity(column <= value) for column in x.T for value in np.unique(column)
    )
    assert compute_split_impurity(is_left) == pytest.approx(best, abs=1e-6)


def test_gain_ratio_prefers_pure_small_branch():
    y = np.repeat([0, 1], 20)
    even = np.repeat([0, 1, 0, 1], [16, 4, 4, 16])
    pure = np.repeat([0, 1], [31, 9])
    x = np.c_[even, pure, np.arange(40) % 2].astype(float)
    trees = [REPTreeClassifier(criterion=c, prune=False).fit(x, y) for c in ("gain", "gain_ratio")]
    assert [tree.forest_.feature[0] for tree in trees] == [0, 1]


def test_missing_value_takes_both_branches_in_proportion():
    y = np.repeat([0, 1], [30, 10])
    x = y[:, None].astype(float)
    tree = REPTreeClassifier(prune=False, smoothing=0).fit(x, y)
    assert tree.predict_proba([[np.nan]])[0].tolist() == [0.75, 0.25]


def test_pruning_by_shot_gives_smaller_tree_than_pruning_by_row():
    rng = np.random.default_rng(0)
    shots = np.repeat(np.arange(90), 30)
    x = rng.random((90, 3))[shots] + 1e-4 * rng.random((2700, 3))
    y = rng.integers(2, size=90)[shots]
    by_row, by_shot = (REPTreeClassifier().fit(x, y, groups=g).forest_ for g in (None, shots))
    assert len(by_shot.feature) < len(by_row.feature) / 2


def test_result_is_independent_of_thread_count():
    x, y = create_noisy_data(missing=0.05)
    sequential, parallel = (StackedREPTrees(n_jobs=n).fit(x, y).predict_proba(x) for n in (1, 5))
    np.testing.assert_array_equal(sequential, parallel)


@given(
    seed=st.integers(0, 1000),
    missing=st.sampled_from([0.0, 0.2]),
    class_count=st.sampled_from([2, 3]),
)
def test_base_value_and_contributions_sum_to_unclipped_score(seed, missing, class_count):
    x, y = create_noisy_data(200, class_count, missing, seed)
    stack = StackedREPTrees().fit(x, y)
    expected = sum(
        w * t.forest.predict(x)[:, -1] for w, t in zip(stack.coef_[-1], stack.trees_, strict=True)
    )
    base, contributions = stack.explain(x)
    np.testing.assert_allclose(
        base + contributions.sum(1), expected + stack.intercept_[-1], atol=1e-9
    )


@pytest.mark.parametrize("missing", [0.0, 0.1])
def test_extra_trees_generalize_and_are_reproducible(missing):
    x, y = create_noisy_data(6000, missing=missing)
    first, second = (
        fit_extra_trees(x[:5000], y[:5000] == 1, 20, 3).predict(x[5000:])[:, 0] for _ in range(2)
    )
    np.testing.assert_array_equal(first, second)
    assert ((first > 0.5) == y[5000:]).mean() > REPTreeClassifier().fit(x[:5000], y[:5000]).score(
        x[5000:], y[5000:]
    )


@pytest.mark.parametrize("estimator_type", [REPTreeClassifier, StackedREPTrees])
def test_pickle_with_format_1_module_paths_loads(estimator_type):
    x, y = create_noisy_data(200)
    estimator = estimator_type().fit(x, y)
    data = pickle.dumps(estimator, protocol=0)
    for new, old in {
        "estimators": "estimators",
        "ensemble": "forest",
        "reptree": "fitting",
    }.items():
        assert f"fusion_core.trees.{new}".encode() in data
        data = data.replace(f".trees.{new}".encode(), f".disruption.trees.{old}".encode())
    np.testing.assert_array_equal(pickle.loads(data).predict_proba(x), estimator.predict_proba(x))
