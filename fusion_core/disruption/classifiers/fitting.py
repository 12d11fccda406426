"""The function that fits each built-in classifier."""

from collections.abc import Mapping
from typing import Any

from fusion_core.disruption.classifiers.base import TrainingSet
from fusion_core.disruption.classifiers.components import Component, Scorer
from fusion_core.errors import UsageError, format_suggestion
from fusion_core.trees.ensemble import Forest
from fusion_core.trees.extra_trees import fit_extra_trees


def fit_scorer(
    name: str, training_set: TrainingSet, seed: int, parameters: Mapping[str, Any]
) -> Scorer:
    """Fit the classifier `name`, importing only the libraries that it uses."""
    if name == "two_horizons":
        return _fit_two_horizons(training_set, seed, parameters)
    if name == "lightgbm":
        from fusion_core.disruption.classifiers.boosting import fit_boosted_trees

        return Scorer((fit_boosted_trees(training_set, seed, parameters),))
    if name == "auto":
        from fusion_core.disruption.classifiers.auto import fit_auto

        return fit_auto(training_set, seed, parameters)
    from fusion_core.disruption.classifiers.baselines import fit_baseline

    return fit_baseline(name, training_set, seed, parameters)


def _fit_two_horizons(
    training_set: TrainingSet, seed: int, parameters: Mapping[str, Any]
) -> Scorer:
    validate_parameter_names(parameters, ["n_trees"])
    tree_count = get_count_parameter(parameters, "n_trees", default=64, minimum=1)
    forests = [
        fit_extra_trees(rows.features, rows.labels, tree_count, seed + index)
        for index, rows in enumerate([training_set, training_set.early or training_set])
    ]
    return Scorer((Component(Forest.from_forests(forests).scale_outputs(1 / 2)),))


def validate_parameter_names(parameters: Mapping[str, Any], valid_names: list[str]) -> None:
    for name in parameters:
        if name not in valid_names:
            suggestion = format_suggestion(name, valid_names)
            raise UsageError(f"model_params.{name} is not a parameter of this model. {suggestion}")


def get_count_parameter(
    parameters: Mapping[str, Any], name: str, default: int, minimum: int
) -> int:
    value = parameters.get(name, default)
    if not isinstance(value, int) or value < minimum:
        raise UsageError(f"model_params.{name}={value!r} must be an integer of at least {minimum}.")
    return value
