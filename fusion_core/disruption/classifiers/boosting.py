"""Boosted trees, fitted by LightGBM and stored as a `Forest`."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any

import lightgbm
import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.disruption.classifiers.base import TrainingSet
from fusion_core.disruption.classifiers.components import Component
from fusion_core.disruption.classifiers.fitting import validate_parameter_names
from fusion_core.errors import UsageError
from fusion_core.trees.conversion import convert_lightgbm_booster

# With few disruptions, random thresholds generalize better than optimal ones.
DEFAULT_PARAMETERS: dict[str, Any] = {
    "objective": "binary",
    "n_estimators": 150,
    "colsample_bytree": 0.3,
    "extra_trees": True,
    "max_bin": 63,
}
# Deeper trees are no more accurate, and take twice as long to evaluate. Either key replaces both.
_DEFAULT_TREE_SIZE = {"num_leaves": 14, "max_depth": 6}
_FIXED_PARAMETERS: dict[str, Any] = {
    "deterministic": True,
    "force_col_wise": True,
    "num_threads": 1,
    "verbose": -1,
}
# Each channel is missing in this fraction of the training rows, so that any can be lost.
_CHANNEL_DROPOUT = 0.05
_VERIFIED_ROW_COUNT = 200


def fit_boosted_trees(
    training_set: TrainingSet, seed: int, parameters: Mapping[str, Any]
) -> Component:
    """`parameters` have LightGBM's primary names, or their aliases in `LGBMClassifier`."""
    validate_parameter_names(parameters, _list_parameter_names())
    features = _drop_channels(training_set, seed)
    options = DEFAULT_PARAMETERS | {"random_state": seed} | dict(parameters) | _FIXED_PARAMETERS
    if options.keys().isdisjoint(_DEFAULT_TREE_SIZE):
        options |= _DEFAULT_TREE_SIZE
    try:
        booster = lightgbm.train(options, lightgbm.Dataset(features, training_set.labels))
    except (lightgbm.basic.LightGBMError, TypeError, ValueError) as error:
        raise UsageError(f"LightGBM refuses model_params={dict(parameters)}: {error}") from error
    forest = convert_lightgbm_booster(booster)
    sample = features[:: len(features) // _VERIFIED_ROW_COUNT + 1]
    probabilities = booster.predict(sample, num_threads=1)
    component = Component(forest, is_logistic=True)
    if not np.allclose(component.predict(sample), probabilities, atol=1e-6):
        raise UsageError(
            f"model_params={dict(parameters)} do not give a logistic sum of trees with numerical "
            "splits and constant leaves. Use a plugin classifier for such a model."
        )
    return component


def mask_reference_channels(rows: FloatArray, training_set: TrainingSet) -> FloatArray:
    """Return a copy of `rows` as (rows, lags, channels, statistics), without `ip_prog`.

    The programmed current identifies the scenario rather than the plasma's state. Its
    information on precursors is in `ip_error`.
    """
    channels = training_set.channels
    width = len(training_set.feature_names) // len(channels)
    features = rows.reshape(len(rows), -1, len(channels), width).copy()
    if "ip_prog" in channels and "ip_error" in channels:
        features[:, :, channels.index("ip_prog")] = np.nan
    return features


def _drop_channels(training_set: TrainingSet, seed: int) -> FloatArray:
    current_rows = training_set.features[:, : len(training_set.feature_names)]
    features = mask_reference_channels(current_rows, training_set)[:, 0]
    is_dropped = np.random.default_rng(seed).random(features.shape[:2]) < _CHANNEL_DROPOUT
    is_dropped[:, np.array(training_set.channels) == "ip"] = False
    features[is_dropped] = np.nan
    return features.reshape(len(features), -1)


@cache
def _list_parameter_names() -> list[str]:
    """LightGBM ignores unknown names. A model's text lists the valid ones."""
    options = {"verbose": -1, "num_threads": 1}
    rows = np.arange(100.0)[:, None]
    booster = lightgbm.train(options, lightgbm.Dataset(rows, rows[:, 0]), 1)
    primary_names = re.findall(r"^\[(\w+):", booster.model_to_string(), re.MULTILINE)
    aliases = lightgbm.LGBMClassifier().get_params().keys() - {"class_weight", "importance_type"}
    return sorted({*primary_names, *aliases})
