"""The typed graph of evidence, prototypes and states, with each edge's measured support."""

from collections.abc import Iterator, Sequence

import numpy as np

from fusion_core.arrays import FloatArray, IntArray
from fusion_core.elm.definitions import Definitions
from fusion_core.storage.documents import Record

RELATIONS = ("supports", "contradicts", "indicates", "co_occurs", "transitions_to")
_CONTRADICTION_THRESHOLD = -0.1


class Edge(Record):
    """`source` and `target` index the nodes: the evidence, the prototypes, then the states.

    `support` is measured on the construction shots, and is None where it is undefined. For a
    transition it is the fraction of those that leave the source state. Otherwise it is a
    correlation, signed so that a positive value agrees with the edge.
    """

    source: int
    target: int
    relation: str
    weight: float
    support: float | None

    @property
    def contradicted(self) -> bool:
        if self.support is None:
            return False
        if self.relation == "transitions_to":
            return self.support == 0
        return self.support < _CONTRADICTION_THRESHOLD


def list_node_names(definitions: Definitions) -> list[str]:
    return [*definitions.evidence, *definitions.prototypes, *definitions.states]


def create_class_matrix(states: Sequence[str], classes: Sequence[str]) -> FloatArray:
    """Return (len(states), len(classes)), with 1 where the names are equal."""
    return np.equal.outer(np.array(states), np.array(classes)).astype(np.float32)


def build_edges(
    definitions: Definitions,
    classes: Sequence[str],
    node_activations: FloatArray,
    transition_counts: IntArray,
) -> tuple[Edge, ...]:
    """Return the edges with their support.

    `node_activations` is (case_count, node_count), with NaN for masked evidence.
    `transition_counts[i, j]` counts the transitions from class `i` to class `j`.
    """
    node_indices = {name: index for index, name in enumerate(list_node_names(definitions))}
    edges = []
    for source, target, relation, weight in _iterate_relations(definitions):
        if relation == "transitions_to":
            support = _compute_transition_fraction(source, target, classes, transition_counts)
        else:
            # A prototype is a function of its evidence, so the correlation is with its state.
            prototype = definitions.prototypes.get(target)
            reference = prototype.state if prototype else target
            support = _compute_correlation(
                node_activations[:, node_indices[source]],
                node_activations[:, node_indices[reference]],
            )
        sign = -1 if relation == "contradicts" else 1
        edges.append(
            Edge(
                source=node_indices[source],
                target=node_indices[target],
                relation=relation,
                weight=weight,
                support=None if support is None else round(sign * support, 3),
            )
        )
    return tuple(edges)


def _iterate_relations(definitions: Definitions) -> Iterator[tuple[str, str, str, float]]:
    """Yield (source, target, relation, weight)."""
    for name, prototype in definitions.prototypes.items():
        for evidence, expected in prototype.pattern.items():
            if weight := round(abs(2 * expected - 1), 3):
                yield evidence, name, "supports" if expected > 0.5 else "contradicts", weight
        yield name, prototype.state, "indicates", 1.0
    for source, target, weight in definitions.co_occurs:
        yield source, target, "co_occurs", weight
    for source, target, weight in definitions.transitions_to:
        yield source, target, "transitions_to", weight


def _compute_correlation(first: FloatArray, second: FloatArray) -> float | None:
    is_present = ~np.isnan(first + second)
    if is_present.sum() < 3 or not np.ptp(first[is_present]) or not np.ptp(second[is_present]):
        return None
    return float(np.corrcoef(first[is_present], second[is_present])[0, 1])


def _compute_transition_fraction(
    source: str, target: str, classes: Sequence[str], transition_counts: IntArray
) -> float | None:
    if source not in classes or target not in classes:
        return None
    counts = transition_counts[classes.index(source)]
    return float(counts[classes.index(target)] / counts.sum()) if counts.any() else None
