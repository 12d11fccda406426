"""The interface of a row classifier, and the rows that it is fitted on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol, Self, runtime_checkable

from fusion_core.arrays import Array, BoolArray, FloatArray, IntArray

type WindowShape = Literal["rectangular", "exponential"]


@dataclass(frozen=True)
class TrainingSet:
    """Sampled rows. `features` is float32 with NaN for a missing value, and `shots` their groups.

    `feature_names` has equally many consecutive names for each of `channels`. With further `lags`,
    each row continues with the features of as many earlier rows. `early` has the rows and labels
    for `early_horizon_ms`.
    """

    features: FloatArray
    labels: BoolArray
    shots: IntArray
    feature_names: tuple[str, ...]
    channels: tuple[str, ...]
    lags: tuple[int, ...] = (0,)
    early: TrainingSet | None = None


class Classifier(Protocol):
    """A binary classifier of feature rows, whose fitted state is a set of arrays.

    The constructor receives the study's `model_params` as keyword arguments.
    """

    description: ClassVar[str]

    def fit(self, training_set: TrainingSet, *, seed: int) -> Self: ...

    def predict_scores(self, features: FloatArray) -> FloatArray:
        """Return one score per row. Scores are clipped to [0, 1] after smoothing."""

    def to_tensors(self) -> dict[str, Array]: ...

    @classmethod
    def from_tensors(cls, tensors: Mapping[str, Array]) -> Self: ...


@runtime_checkable
class SupportsContributions(Protocol):
    """Optional for a `Classifier`. Without it, the `causes` column is empty."""

    def compute_contributions(self, features: FloatArray) -> tuple[float, FloatArray]:
        """Return a base value, and contributions shaped like `features`, that sum to the score."""
