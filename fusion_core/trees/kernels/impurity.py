"""Measures of a node's class counts. *Impurity* is weight times entropy, in nats."""

import numpy as np

from fusion_core.arrays import Array
from fusion_core.trees.kernels.decorators import kernel

# Impurities that differ by less than this fraction of the node weight tie. The first one wins.
TIE_TOLERANCE = 1e-10


@kernel
def compute_xlogx(x: float, table: Array | None) -> float:
    if table is None:
        return x * np.log(x) if x > 0 else 0.0
    return table[np.uint64(x)]


@kernel
def compute_binary_impurity(
    negatives: float,
    positives: float,
    total_negatives: float,
    total_positives: float,
    table: Array | None,
) -> float:
    """Return the impurity of a split with these class weights in the left child."""
    left = (
        compute_xlogx(negatives + positives, table)
        - compute_xlogx(negatives, table)
        - compute_xlogx(positives, table)
    )
    negatives = total_negatives - negatives
    positives = total_positives - positives
    right = (
        compute_xlogx(negatives + positives, table)
        - compute_xlogx(negatives, table)
        - compute_xlogx(positives, table)
    )
    return left + right


@kernel
def compute_impurity(counts: Array) -> float:
    """Return a node's weight times its entropy, in nats."""
    impurity = compute_xlogx(sum_weights(counts), None)
    for count in counts:
        impurity -= compute_xlogx(count, None)
    return impurity


@kernel
def compute_held_out_error(counts: Array) -> float:
    return sum_weights(counts[1]) - counts[1, find_majority_class(counts[0])]


@kernel
def sum_weights(counts: Array) -> float:
    total = 0.0
    for k in range(len(counts)):
        total += counts[k]
    return total


@kernel
def find_majority_class(counts: Array) -> int:
    majority_class = 0
    for k in range(len(counts)):
        if counts[k] > counts[majority_class]:
            majority_class = k
    return majority_class
