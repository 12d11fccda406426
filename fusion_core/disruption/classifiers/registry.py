"""The classifiers that a study can name. Loading this module imports none of their libraries."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Self

from fusion_core.arrays import Array, FloatArray
from fusion_core.disruption.classifiers.base import Classifier, TrainingSet, WindowShape
from fusion_core.errors import UsageError
from fusion_core.plugins import Registry

if TYPE_CHECKING:
    from fusion_core.disruption.classifiers.components import Scorer


class BuiltinClassifier:
    """A classifier whose fitted state is a `Scorer`. `name` selects the function that fits it."""

    name: ClassVar[str]
    description: ClassVar[str]
    window_shape: ClassVar[WindowShape]
    scorer: Scorer

    def __init__(self, **parameters: Any) -> None:
        self.parameters = parameters

    def fit(self, training_set: TrainingSet, *, seed: int) -> Self:
        from fusion_core.disruption.classifiers.fitting import fit_scorer

        self.scorer = fit_scorer(self.name, training_set, seed, self.parameters)
        return self

    def predict_scores(self, features: FloatArray) -> FloatArray:
        return self.scorer.predict(features)

    def compute_contributions(self, features: FloatArray) -> tuple[float, FloatArray]:
        return self.scorer.explain(features)

    def to_tensors(self) -> dict[str, Array]:
        return self.scorer.to_tensors()

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> Self:
        from fusion_core.disruption.classifiers.components import Scorer

        return cls.from_scorer(Scorer.from_tensors(tensors))

    @classmethod
    def from_scorer(cls, scorer: Scorer) -> Self:
        classifier = cls()
        classifier.scorer = scorer
        return classifier


AUTO = "auto"
_DESCRIPTIONS = {
    "cart": "Gini tree, unpruned (near equivalent)",
    "c45": "gain-ratio REPTree (near equivalent)",
    "reptree": "one REPTree",
    "logistic": "logistic regression",
    "lda": "linear discriminant analysis",
    "bayes_net": "binned naive Bayes (near equivalent)",
    "naive_bayes": "Gaussian naive Bayes",
    "knn": "5 nearest of 4,000 rows (near equivalent)",
    "adaboost": "50 stumps on sampled features (near equivalent)",
    "gradient_boosting": "100 stochastic boosted trees",
    "voting": "mean of reptree, logistic, naive_bayes (near equivalent)",
    "bagging": "10 bagged REPTrees",
    "random_forest": "100 trees",
    "stacking": "the paper's stack of four REPTrees",
    "lightgbm": "150 boosted trees with random thresholds",
    "wide_stack": "a stack of 48 REPTrees on sampled features",
    "two_horizons": "extra trees for two horizons",
    AUTO: "boosted trees for two horizons, and a sequence network",
}


def _define_builtin(name: str) -> type[Classifier]:
    attributes = {
        "name": name,
        "description": _DESCRIPTIONS[name],
        "window_shape": "rectangular" if name in (AUTO, "lightgbm") else "exponential",
    }
    return type(name, (BuiltinClassifier,), attributes)


CLASSIFIERS = Registry("classifiers", {name: _define_builtin(name) for name in _DESCRIPTIONS})


def create_classifier(name: str, parameters: Mapping[str, Any]) -> Classifier:
    classifier_type = CLASSIFIERS.get_entry(name)
    try:
        return classifier_type(**parameters)
    except (TypeError, ValueError) as error:
        raise UsageError(f"model_params of {name}: {error}") from error


def get_window_shape(name: str) -> WindowShape:
    return getattr(CLASSIFIERS.get_entry(name), "window_shape", "rectangular")
