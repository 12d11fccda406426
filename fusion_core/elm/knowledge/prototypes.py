"""Prototypes: the evidence patterns that characterize each state."""

from collections.abc import Sequence

import numpy as np

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.elm.definitions import Definitions, PrototypeDefinition
from fusion_core.elm.nn.knowledge_encoder import WindowSummary

_PROTOTYPES_PER_CLASS = 3
# Leaves room for the suffix "-learned-N" within the length limit of a name.
_MAX_PREFIX_LENGTH = 52


def get_patterns(definitions: Definitions) -> FloatArray:
    """Return (prototype_count, evidence_count) in [-1, 1], with NaN for unconstrained evidence."""
    rows = [
        [prototype.pattern.get(name, np.nan) for name in definitions.evidence]
        for prototype in definitions.prototypes.values()
    ]
    return 2 * np.array(rows, np.float32) - 1


def add_class_prototypes(
    definitions: Definitions, classes: Sequence[str], cases: WindowSummary, case_classes: IntArray
) -> Definitions:
    """Give each class without prototypes the terciles of its cases along their principal axis."""
    prototypes = dict(definitions.prototypes)
    for class_index, state in enumerate(classes):
        evidence = cases.mean_evidence[case_classes == class_index]
        coverage = cases.coverage[case_classes == class_index]
        if state in definitions.states or not coverage.any():
            continue
        centered = evidence - evidence.mean(0)
        principal_axis = np.linalg.eigh(centered.T @ centered).eigenvectors[:, -1]
        order = np.argsort(centered @ principal_axis, kind="stable")
        for number, indices in enumerate(np.array_split(order, _PROTOTYPES_PER_CLASS), 1):
            weights = coverage[indices].sum(0)
            totals = (coverage * evidence)[indices].sum(0)
            pattern = {
                name: round(float(total / weight + 1) / 2, 3)
                for name, total, weight in zip(definitions.evidence, totals, weights, strict=True)
                if weight > 0
            }
            if pattern:
                name = f"{state[:_MAX_PREFIX_LENGTH]}-learned-{number}"
                prototypes[name] = PrototypeDefinition(state=state, pattern=pattern)
    return definitions.model_copy(update={"prototypes": prototypes})
