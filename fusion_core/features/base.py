"""The interface of a user-defined feature, and its registry."""

from typing import Any, Protocol

from fusion_core.arrays import FloatArray
from fusion_core.plugins import Registry


class Feature(Protocol):
    """A causal transform of grid rows: output row i depends only on input rows 0 to i."""

    required_signals: tuple[str, ...]

    def __init__(self, dt_s: float) -> None: ...

    def get_feature_names(self) -> tuple[str, ...]: ...

    def create_state(self) -> Any:
        """Return the mutable state at the start of a shot."""

    def transform_block(self, values: FloatArray, state: Any) -> FloatArray:
        """Map (row_count, len(required_signals)) to (row_count, feature_count), updating `state`.

        `values` is in SI units, with NaN for a missing sample.
        """


FEATURES = Registry[type[Feature]]("features", {})
