"""REPTree and the stack of REPTrees as scikit-learn classifiers."""

from collections.abc import Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state, column_or_1d
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from fusion_core.arrays import Array, FloatArray, IntArray
from fusion_core.trees.ensemble import Forest
from fusion_core.trees.reptree import SortedRows, Tree, TreeConfig, fit_stack, fit_tree

_INPUT_OPTIONS = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan", "order": "C"}
_FOLD_COUNT_RANGE = Interval(Integral, 2, 1000, closed="both")
_SHARED_CONSTRAINTS = {
    "criterion": [StrOptions({"gain", "gain_ratio"})],
    "min_leaf": [Interval(Real, 0, None, closed="neither")],
    "max_depth": [Interval(Integral, 1, None, closed="left"), None],
    "smoothing": [Interval(Real, 0, None, closed="left")],
    "n_jobs": [Integral, None],
    "random_state": ["random_state"],
}


class _TreeClassifier(ClassifierMixin, BaseEstimator):
    """Input validation and prediction from the fitted `forest_`."""

    forest_: Forest

    def predict(self, X: ArrayLike) -> Array:
        """Return each row's most probable class."""
        class_indices = self.predict_proba(X).argmax(1)
        return self.classes_[class_indices]

    def predict_proba(self, X: ArrayLike) -> FloatArray:
        """Return the class probabilities, in the order of `classes_`."""
        rows = self._validate_rows(X)
        outputs = self.forest_.predict(rows, self._get_thread_count()).clip(0, 1)
        if outputs.shape[1] < len(self.classes_):
            return np.hstack([1 - outputs, outputs])
        outputs[outputs.sum(1) == 0] = 1
        return outputs / outputs.sum(1, keepdims=True)

    def explain(self, X: ArrayLike) -> tuple[float, FloatArray]:
        """Return a base value and contributions (rows, features) for the last class.

        They sum to that class's score before clipping.
        """
        rows = self._validate_rows(X)
        return self.forest_.explain(rows)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _get_thread_count(self) -> int:
        return effective_n_jobs(self.n_jobs or 1)

    def _validate_rows(self, X: ArrayLike) -> FloatArray:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, **_INPUT_OPTIONS)

    def _sort_rows(
        self, X: Any, y: Any, weights: Any, groups: Any, executor: Executor
    ) -> SortedRows:
        X, y = validate_data(self, X, y, **_INPUT_OPTIONS)
        check_classification_targets(y)
        check_consistent_length(X, groups)
        weights = _check_sample_weight(weights, X, dtype=np.float64, ensure_non_negative=True)
        groups = None if groups is None else column_or_1d(groups, input_name="groups")
        self.classes_ = np.unique(y)
        labels = np.searchsorted(self.classes_, y)
        if not (has_weight := weights > 0).all():
            X = X[has_weight]
            labels = labels[has_weight]
            weights = weights[has_weight]
            groups = None if groups is None else groups[has_weight]
        return SortedRows.from_rows(X, labels, weights.copy(), groups, len(self.classes_), executor)

    def _create_tree_config(
        self, features: IntArray, fold_count: int | None, rng: np.random.RandomState
    ) -> TreeConfig:
        return TreeConfig(
            features=features,
            fold_count=fold_count,
            min_leaf=self.min_leaf,
            max_depth=self.max_depth,
            use_gain_ratio=self.criterion == "gain_ratio",
            smoothing=self.smoothing,
            seed=rng.randint(2**31),
        )

    def _format_tree(self, tree: Tree, feature_names: Sequence[str] | None) -> str:
        if feature_names is None:
            default_names = [f"x{i}" for i in range(self.n_features_in_)]
            feature_names = getattr(self, "feature_names_in_", default_names)
        forest = tree.forest
        lines = []
        node_stack = [(0, 0, "")]
        while node_stack:
            node, depth, text = node_stack.pop()
            if forest.feature[node] < 0:
                label = self.classes_[tree.counts[node].argmax()]
                counts = ", ".join(f"{count:.6g}" for count in tree.counts[node])
                text = f"{text}: {label} ({counts})".lstrip(": ")
            else:
                name = feature_names[forest.feature[node]]
                threshold = forest.threshold[node]
                node_stack.append((forest.left[node] + 1, depth + 1, f"{name} > {threshold:.6g}"))
                node_stack.append((forest.left[node], depth + 1, f"{name} <= {threshold:.6g}"))
            lines.append("|   " * (depth - 1) + text)
        return "\n".join(filter(None, lines))


class REPTreeClassifier(_TreeClassifier):
    """A decision tree grown by information gain and pruned on held-out rows.

    A row with a missing value (NaN) goes down both branches, weighted by their training fractions.

    Parameters
    ----------
    criterion : "gain" or "gain_ratio"
        The ratio is compared among splits of at least average gain.
    folds : int
        One of this many stratified folds is held out for pruning.
    prune : bool
        If false, the tree is grown on all rows without pruning.
    min_leaf : float
        Minimum weight in a leaf. A node whose best split violates it becomes a leaf.
    max_depth : int or None
    smoothing : float
        Added to each class's weight in a leaf: 1 is Laplace's rule, 0 gives plain frequencies.
    n_jobs : int or None
        Threads for sorting and predicting; -1 is all cores. The result does not depend on it.
    random_state : int, RandomState or None
    """

    _parameter_constraints: ClassVar = {
        **_SHARED_CONSTRAINTS,
        "folds": [_FOLD_COUNT_RANGE],
        "prune": ["boolean"],
    }

    def __init__(
        self,
        *,
        criterion: str = "gain",
        folds: int = 3,
        prune: bool = True,
        min_leaf: float = 2,
        max_depth: int | None = None,
        smoothing: float = 1.0,
        n_jobs: int | None = -1,
        random_state: Any = 0,
    ) -> None:
        self.criterion = criterion
        self.folds = folds
        self.prune = prune
        self.min_leaf = min_leaf
        self.max_depth = max_depth
        self.smoothing = smoothing
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the tree. Rows of one group, such as a shot, are held out together."""
        self._validate_params()
        with ThreadPoolExecutor(self._get_thread_count()) as executor:
            data = self._sort_rows(X, y, sample_weight, groups, executor)
        fold_count = self.folds if self.prune else None
        rng = check_random_state(self.random_state)
        config = self._create_tree_config(np.arange(self.n_features_in_), fold_count, rng)
        self.tree_ = fit_tree(data, config, np.ones(len(data.rows), bool))
        self.forest_ = self.tree_.forest
        return self

    def export_text(self, feature_names: Sequence[str] | None = None) -> str:
        """Return the tree as text. Each leaf shows its class and the weight of every class."""
        check_is_fitted(self)
        return self._format_tree(self.tree_, feature_names)


class StackedREPTrees(_TreeClassifier):
    """REPTrees combined by least squares on their out-of-fold probabilities (StackingC).

    The defaults are the GOLEM paper's stack. Parameters not listed are `REPTreeClassifier`'s.

    Parameters
    ----------
    n_trees : int
    pruning_folds : sequence of int
        The trees cycle through these fold counts, so their pruning fractions differ.
    folds : int
        Folds for the probabilities that the linear model is fitted on.
    feature_share : float
        The fraction of the features, chosen at random, that each tree uses.
    positive : bool
        Constrain the trees' weights to be non-negative, which regularizes a wide stack.

    Attributes
    ----------
    coef_, intercept_ : arrays (outputs, n_trees) and (outputs,)
        With two classes the one output is the second class; otherwise each class is one.
    """

    _parameter_constraints: ClassVar = {
        **_SHARED_CONSTRAINTS,
        "n_trees": [Interval(Integral, 1, None, closed="left")],
        "pruning_folds": ["array-like"],
        "folds": [_FOLD_COUNT_RANGE],
        "feature_share": [Interval(Real, 0, 1, closed="right")],
        "positive": ["boolean"],
    }

    def __init__(
        self,
        *,
        n_trees: int = 4,
        pruning_folds: Sequence[int] = (3, 4, 5, 6),
        folds: int = 10,
        feature_share: float = 1.0,
        positive: bool = False,
        criterion: str = "gain",
        min_leaf: float = 2,
        max_depth: int | None = None,
        smoothing: float = 1.0,
        n_jobs: int | None = -1,
        random_state: Any = 0,
    ) -> None:
        self.n_trees = n_trees
        self.pruning_folds = pruning_folds
        self.folds = folds
        self.feature_share = feature_share
        self.positive = positive
        self.criterion = criterion
        self.min_leaf = min_leaf
        self.max_depth = max_depth
        self.smoothing = smoothing
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit the stack. Rows of one group, such as a shot, share every fold."""
        self._validate_params()
        if not len(self.pruning_folds) or not all(
            map(_FOLD_COUNT_RANGE.is_satisfied_by, self.pruning_folds)
        ):
            raise ValueError(
                f"Each of pruning_folds={self.pruning_folds!r} must be {_FOLD_COUNT_RANGE}."
            )
        rng = check_random_state(self.random_state)
        with ThreadPoolExecutor(self._get_thread_count()) as executor:
            data = self._sort_rows(X, y, sample_weight, groups, executor)
            feature_count = max(1, round(self.feature_share * self.n_features_in_))
            configs = [
                self._create_tree_config(
                    np.sort(rng.permutation(self.n_features_in_)[:feature_count]), int(count), rng
                )
                for count in np.resize(self.pruning_folds, self.n_trees)
            ]
            self.trees_, self.coef_, self.intercept_ = fit_stack(
                data, configs, self.folds, self.positive, rng.randint(2**31), executor
            )
        forests = [
            t.forest.select_output(1) if data.class_count == 2 else t.forest for t in self.trees_
        ]
        weighted = [
            f.scale_outputs(w) for f, w in zip(forests, self.coef_.T, strict=True) if w.any()
        ]
        self.forest_ = Forest.from_forests(weighted or [forests[0].scale_outputs(0)]).scale_outputs(
            1, self.intercept_
        )
        return self

    def export_text(self, feature_names: Sequence[str] | None = None) -> str:
        """Return the intercept, and every tree under its weight, as text."""
        check_is_fitted(self)
        trees = [
            f"tree {i + 1}, weight {self.coef_[:, i].round(4)}\n"
            + self._format_tree(t, feature_names)
            for i, t in enumerate(self.trees_)
        ]
        return "\n\n".join([f"intercept {self.intercept_.round(4)}", *trees])
