"""The stored form of an ELM detector."""

from collections.abc import Mapping

import numpy as np

from fusion_core.arrays import FloatArray
from fusion_core.storage.documents import Record


class ElmDetector(Record):
    """The log-odds that a peak is an ELM, as the soft maximum of two linear scores.

    Small ELMs are recognized by their shape on a quiet baseline, and large ones by their size even
    amid dithering. One linear score cannot express both.
    """

    intercepts: tuple[float, float]
    coefficients: dict[str, tuple[float, float]]

    @property
    def uses_states(self) -> bool:
        return any(name.startswith("p_") for name in self.coefficients)

    def compute_scores(self, features: Mapping[str, FloatArray]) -> FloatArray:
        matrix = np.column_stack([features[name] for name in self.coefficients])
        scores = matrix @ np.array(list(self.coefficients.values())) + self.intercepts
        return np.logaddexp(scores[:, 0], scores[:, 1])
