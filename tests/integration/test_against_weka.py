import numpy as np
import pytest
from sklearn import datasets

from benchmarks import weka
from fusion_core.disruption import REPTreeClassifier, StackedREPTrees

pytestmark = pytest.mark.skipif(not weka.JAR.exists(), reason="Debian's weka is not installed")

DATA = {
    "cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "wine": lambda: datasets.load_wine(return_X_y=True),
    "digits": lambda: datasets.load_digits(return_X_y=True),
    "noisy": lambda: datasets.make_classification(
        3000, 9, n_informative=6, flip_y=0.1, random_state=0
    ),
}


def create_split(name, missing, seed=0):
    x, y = DATA[name]()
    rng = np.random.default_rng(seed)
    x[rng.random(x.shape) < missing] = np.nan
    train, test = np.split(rng.permutation(len(y)), [len(y) * 2 // 3])
    return weka.DataSplit(x[train], y[train], x[test], y[test])


@pytest.mark.parametrize(
    ("name", "missing"),
    [("cancer", 0), ("wine", 0), ("digits", 0), ("noisy", 0), ("noisy", 0.1), ("cancer", 0.1)],
)
def test_unpruned_trees_match_weka(name, missing):
    split = create_split(name, missing)
    rng = np.random.default_rng(0)

    def predict_probabilities(columns, offset=0):
        tree = REPTreeClassifier(prune=False, smoothing=0).fit(split.rows[:, columns], split.labels)
        return tree.predict_proba(split.test_rows[:, columns] + offset)

    feature_count = split.rows.shape[1]
    actual = predict_probabilities(np.arange(feature_count))
    # A row decided by a tie between features changes with the order of the columns.
    is_unambiguous = np.all(
        [
            np.isclose(actual, predict_probabilities(rng.permutation(feature_count))).all(1)
            for _ in range(20)
        ],
        axis=0,
    )
    # So is one that lies exactly on a threshold, which Weka sends right.
    is_unambiguous &= np.isclose(
        actual, predict_probabilities(np.arange(feature_count), offset=1e-9)
    ).all(1)
    is_equal = (
        np.abs(actual - weka.predict_probabilities([weka.REPTREE, "-P"], split)).max(1) < 1e-3
    )
    assert is_equal[is_unambiguous].all()
    assert is_equal.mean() > 0.98


@pytest.mark.slow
@pytest.mark.ci
@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("stacked", [False, True])
def test_pruned_trees_and_stack_are_as_accurate_as_weka(stacked, missing):
    differences = []
    for seed in range(1, 6):
        split = create_split("noisy", missing, seed)
        model = (StackedREPTrees if stacked else REPTreeClassifier)(random_state=seed)
        arguments = (
            weka.create_stacking_arguments(seed) if stacked else [weka.REPTREE, "-S", str(seed)]
        )
        actual = model.fit(split.rows, split.labels).score(split.test_rows, split.test_labels)
        differences.append(actual - weka.measure_fit(arguments, split)[1])
    assert np.mean(differences) > -0.01
