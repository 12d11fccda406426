"""Fitted models as plain arrays, so that loading them executes no stored code.

A `Scorer` is a weighted sum of components. Each gives a value for every row, and decomposes it
into a base value and one contribution per feature. Class and field names are stored keys.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from fusion_core.arrays import Array, FloatArray, safe_divide
from fusion_core.disruption.network_kernels import (
    NetworkWeights,
    compute_base_logit,
    predict_sequences,
)
from fusion_core.trees.ensemble import Forest

MAX_STANDARDIZED_VALUE = 1e6


@dataclass(frozen=True)
class Quadratic:
    """A constant, plus a linear and a square term for each feature."""

    constant: FloatArray
    linear: FloatArray
    square: FloatArray

    def predict(self, rows: FloatArray) -> FloatArray:
        return (self.constant + self.explain(rows)[1].sum(1))[:, None]

    def explain(self, rows: FloatArray) -> tuple[float, FloatArray]:
        return self.constant.item(), rows * (self.linear + rows * self.square)


@dataclass(frozen=True)
class Neighbours:
    """The fraction of positives among the nearest stored rows."""

    rows: FloatArray
    labels: FloatArray
    neighbor_count: Array

    def predict(self, rows: FloatArray) -> FloatArray:
        indices = self._index.kneighbors(rows, return_distance=False)
        return self.labels[indices].mean(1, keepdims=True)

    def explain(self, rows: FloatArray) -> tuple[float, FloatArray]:
        """Divide the output by how much closer each feature is to the positive centroid."""
        negative, positive = (self.rows[self.labels == label].mean(0) for label in (0, 1))
        weights = np.maximum((rows - negative) ** 2 - (rows - positive) ** 2, 1e-12).astype(float)
        return 0.0, self.predict(rows) * weights / weights.sum(1, keepdims=True)

    @cached_property
    def _index(self) -> Any:
        from sklearn.neighbors import NearestNeighbors

        neighbor_count = min(self.neighbor_count.item(), len(self.rows))
        return NearestNeighbors(n_neighbors=neighbor_count).fit(self.rows)


@dataclass(frozen=True)
class Booster:
    """LightGBM's log-odds in format 1, explained by SHAP values. `text` is its model file."""

    text: Array

    def predict(self, rows: FloatArray) -> FloatArray:
        return self.booster.predict(rows, raw_score=True)[:, None]

    def explain(self, rows: FloatArray) -> tuple[float, FloatArray]:
        contributions = self.booster.predict(rows, pred_contrib=True)
        return contributions[0, -1], contributions[:, :-1]

    @cached_property
    def booster(self) -> Any:
        import lightgbm

        return lightgbm.Booster(model_str=self.text.tobytes().decode())


@dataclass(frozen=True)
class Network:
    """The sequence network's logit. A row holds the features at each of its lags."""

    weights: NetworkWeights

    @cached_property
    def base_value(self) -> float:
        return compute_base_logit(self.weights)

    def predict(self, rows: FloatArray) -> FloatArray:
        return predict_sequences(self.weights, rows, is_explained=False)[0][:, None]

    def explain(self, rows: FloatArray) -> tuple[float, FloatArray]:
        """A feature's contribution at all lags is given in its first column."""
        return self.base_value, predict_sequences(self.weights, rows, is_explained=True)[1]


type Core = Forest | Quadratic | Neighbours | Booster | Network
_CORE_TYPES = {core.__name__: core for core in (Forest, Quadratic, Neighbours, Booster)}


@dataclass(frozen=True)
class Component:
    """`standardization` holds the centers and scales for a core that needs them."""

    core: Core
    weight: float = 1.0
    is_logistic: bool = False
    standardization: FloatArray | None = None

    def predict(self, rows: FloatArray) -> FloatArray:
        values = self.core.predict(standardize_rows(rows, self.standardization))[:, 0]
        return self.weight * (_compute_sigmoid(values) if self.is_logistic else values)

    def explain(self, rows: FloatArray) -> tuple[float, FloatArray]:
        base, contributions = self.core.explain(standardize_rows(rows, self.standardization))
        if self.is_logistic:
            change = contributions.sum(1, keepdims=True)
            difference = _compute_sigmoid(base + change) - _compute_sigmoid(base)
            contributions = contributions * np.nan_to_num(safe_divide(difference, change))
            base = float(_compute_sigmoid(base))
        return self.weight * base, self.weight * contributions

    def to_tensors(self) -> dict[str, Array]:
        core = self.core
        if isinstance(core, Network):
            tensors = core.weights._asdict()
        else:
            tensors = {field.name: getattr(core, field.name) for field in fields(core)}
        if self.standardization is not None:
            tensors["standard"] = self.standardization
        return tensors | encode_component_header(type(core).__name__, self.weight, self.is_logistic)

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> Self:
        kind = tensors["kind"].tobytes().decode()
        core: Core
        if kind == "Network":
            core = Network(NetworkWeights(*(tensors[name] for name in NetworkWeights._fields)))
        else:
            core_type = _CORE_TYPES[kind]
            core = core_type(*(tensors[field.name] for field in fields(core_type)))
        is_logistic = bool(tensors["logistic"].item())
        return cls(core, tensors["weight"].item(), is_logistic, tensors.get("standard"))


@dataclass(frozen=True)
class Scorer:
    components: tuple[Component, ...]

    def predict(self, rows: FloatArray) -> FloatArray:
        """Return each row's unclipped score."""
        return np.sum([component.predict(rows) for component in self.components], axis=0)

    def explain(self, rows: FloatArray) -> tuple[float, FloatArray]:
        """Return a base value and contributions (rows, features) that sum to the score."""
        bases, contributions = zip(*(c.explain(rows) for c in self.components), strict=True)
        return float(sum(bases)), np.sum(contributions, axis=0)

    def replace_weights(self, weights: Iterable[float]) -> Self:
        """Replace the components' weights, and remove those with weight 0."""
        pairs = zip(self.components, weights, strict=True)
        return type(self)(tuple(replace(c, weight=float(w)) for c, w in pairs if w))

    def to_tensors(self) -> dict[str, Array]:
        return {
            f"{index}.{name}": tensor
            for index, component in enumerate(self.components)
            for name, tensor in component.to_tensors().items()
        }

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> Self:
        count = sum(key.endswith(".kind") for key in tensors)
        groups = (select_tensors(tensors, f"{index}.") for index in range(count))
        return cls(tuple(map(Component.from_tensors, groups)))


def encode_component_header(kind: str, weight: float, is_logistic: bool) -> dict[str, Array]:
    return {
        "kind": np.frombuffer(kind.encode(), np.uint8),
        "weight": np.array(weight, float),
        "logistic": np.array(is_logistic),
    }


def select_tensors(tensors: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    """Return the tensors whose key starts with `prefix`, without it."""
    return {key.removeprefix(prefix): t for key, t in tensors.items() if key.startswith(prefix)}


def standardize_rows(rows: FloatArray, standardization: FloatArray | None) -> FloatArray:
    """A missing value becomes 0, which is the training mean."""
    if standardization is None:
        return rows
    centers, scales = standardization
    values = ((rows - centers) / scales).clip(-MAX_STANDARDIZED_VALUE, MAX_STANDARDIZED_VALUE)
    return np.nan_to_num(values).astype(np.float32)


def _compute_sigmoid(logits: FloatArray | float) -> FloatArray:
    return np.exp(-np.logaddexp(0, -np.asarray(logits, float)))
