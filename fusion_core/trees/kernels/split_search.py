"""Find the best split of a REPTree node."""

import numpy as np

from fusion_core.arrays import Array
from fusion_core.trees.kernels.decorators import kernel
from fusion_core.trees.kernels.entries import MISSING_RANK, get_row, ranks_differ
from fusion_core.trees.kernels.impurity import (
    TIE_TOLERANCE,
    compute_binary_impurity,
    compute_impurity,
    compute_xlogx,
    sum_weights,
)

MIN_BLOCK_SIZE = 8


@kernel
def find_candidate_splits(
    lists: Array,
    start: int,
    end: int,
    weights: Array,
    is_unweighted: bool,
    xlogx_table: Array,
    class_bits: int,
    totals: Array,
    use_gain_ratio: bool,
    block_ends: Array,
    child_counts: Array,
    candidates: Array,
) -> None:
    """Write each feature's best (impurity, left count, non-missing count) and `child_counts`."""
    best_impurity = np.inf
    for j in range(len(lists)):
        entries = lists[j, start:end]
        counts = child_counts[j]
        present_count = _exclude_missing(
            entries, weights, is_unweighted, class_bits, totals, counts
        )
        present = entries[:present_count]
        # The best impurity of other features is a valid bound only if both use plain gain.
        bound = best_impurity if present_count == len(entries) and not use_gain_ratio else np.inf
        negatives = counts[1, 0]
        positives = counts[1, 1]
        if present_count < 2:
            left_count = 0
        elif len(totals) > 2:
            left_count = _find_multiclass_split(
                present, weights, is_unweighted, xlogx_table, class_bits, counts
            )
        elif is_unweighted:
            left_count = _find_binary_split(
                present,
                None,
                xlogx_table,
                int(negatives),
                int(positives),
                bound,
                block_ends,
                counts,
            )
        else:
            left_count = _find_binary_split(
                present, weights, None, negatives, positives, bound, block_ends, counts
            )
        impurity = _distribute_missing(counts, totals) if left_count else np.inf
        candidates[j, 0] = impurity
        candidates[j, 1] = left_count
        candidates[j, 2] = present_count
        best_impurity = min(best_impurity, impurity)


@kernel
def _exclude_missing(
    entries: Array,
    weights: Array,
    is_unweighted: bool,
    class_bits: int,
    totals: Array,
    child_counts: Array,
) -> int:
    """Assign the weight of the non-missing rows to the right child, and return their count."""
    for k in range(len(totals)):
        child_counts[0, k] = 0
        child_counts[1, k] = totals[k]
    present_count = len(entries)
    while present_count and entries[present_count - 1] >> 32 == MISSING_RANK:
        present_count -= 1
        entry = entries[present_count]
        weight = 1.0 if is_unweighted else weights[get_row(entry, class_bits)]
        child_counts[1, entry & ((1 << class_bits) - 1)] -= weight
    return present_count


@kernel
def _add_entry(
    negatives: float, positives: float, entry: int, weights: Array | None
) -> tuple[float, float]:
    label = entry & 1
    if weights is None:
        return negatives + 1 - label, positives + label
    weight = weights[get_row(entry, 1)]
    return negatives + weight * (1 - label), positives + weight * label


@kernel
def _find_binary_split(
    entries: Array,
    weights: Array | None,
    table: Array | None,
    total_negatives: float,
    total_positives: float,
    bound: float,
    block_ends: Array,
    child_counts: Array,
) -> int:
    """Return the left entry count of the best split below `bound`, or 0. Fill `child_counts`.

    Impurity is concave in the two left counts, so within a block of entries it is no lower than at
    the corners of the rectangle that the counts span. That bound eliminates most blocks. Without
    `weights`, counts are integers and `table` holds their x log x.
    """
    tolerance = TIE_TOLERANCE * (total_negatives + total_positives)
    # An integer or a float, as the totals are.
    zero = total_negatives - total_negatives
    block_size = MIN_BLOCK_SIZE if len(entries) < 512 else 4 * MIN_BLOCK_SIZE
    block_count = (len(entries) + block_size - 1) // block_size
    negatives = positives = zero
    for block_index in range(block_count - 1):
        block = entries[block_index * block_size : (block_index + 1) * block_size + 1]
        for i in range(block_size):
            negatives, positives = _add_entry(negatives, positives, block[i], weights)
        impurity = compute_binary_impurity(
            negatives, positives, total_negatives, total_positives, table
        )
        block_ends[block_index, 0] = negatives
        block_ends[block_index, 1] = positives
        block_ends[block_index, 2] = impurity
        is_boundary = ranks_differ(block[block_size - 1], block[block_size])
        bound = min(bound, impurity if is_boundary else np.inf)
    block_ends[block_count - 1, 0] = total_negatives
    block_ends[block_count - 1, 1] = total_positives
    block_ends[block_count - 1, 2] = np.inf

    best_impurity = bound + 3 * tolerance
    left_count = 0
    left_negatives = left_positives = end_negatives = end_positives = zero
    end_impurity = np.inf
    for block_index in range(block_count):
        negatives = end_negatives
        positives = end_positives
        start_impurity = end_impurity
        end_negatives = type(zero)(block_ends[block_index, 0])
        end_positives = type(zero)(block_ends[block_index, 1])
        end_impurity = block_ends[block_index, 2]
        lower_bound = min(
            start_impurity,
            end_impurity,
            compute_binary_impurity(
                end_negatives, positives, total_negatives, total_positives, table
            ),
            compute_binary_impurity(
                negatives, end_positives, total_negatives, total_positives, table
            ),
        )
        block = entries[block_index * block_size : (block_index + 1) * block_size + 1]
        if lower_bound >= best_impurity or not ranks_differ(block[0], block[-1]):
            continue
        for i in range(len(block) - 1):
            negatives, positives = _add_entry(negatives, positives, block[i], weights)
            impurity = compute_binary_impurity(
                negatives, positives, total_negatives, total_positives, table
            )
            if (impurity < best_impurity - tolerance) & ranks_differ(block[i], block[i + 1]):
                best_impurity = impurity
                left_count = block_index * block_size + i + 1
                left_negatives = negatives
                left_positives = positives
    child_counts[0, 0] = left_negatives
    child_counts[0, 1] = left_positives
    child_counts[1, 0] = total_negatives - left_negatives
    child_counts[1, 1] = total_positives - left_positives
    return left_count


@kernel
def _find_multiclass_split(
    entries: Array,
    weights: Array,
    is_unweighted: bool,
    table: Array,
    class_bits: int,
    child_counts: Array,
) -> int:
    """Like `_find_binary_split`, for more than two classes, where there is no cheap bound."""

    def get_xlogx(x: float) -> float:
        return compute_xlogx(x, table) if is_unweighted else compute_xlogx(x, None)

    left = child_counts[0]
    totals = child_counts[1]
    class_mask = (1 << class_bits) - 1
    total_weight = sum_weights(totals)
    left_weight = 0.0
    class_terms = 0.0
    best_impurity = np.inf
    left_count = 0
    for i in range(len(entries) - 1):
        weight = 1.0 if is_unweighted else weights[get_row(entries[i], class_bits)]
        k = entries[i] & class_mask
        class_terms -= get_xlogx(left[k]) + get_xlogx(totals[k] - left[k])
        left[k] += weight
        left_weight += weight
        class_terms += get_xlogx(left[k]) + get_xlogx(totals[k] - left[k])
        impurity = get_xlogx(left_weight) + get_xlogx(total_weight - left_weight) - class_terms
        is_better = impurity < best_impurity - TIE_TOLERANCE * total_weight
        if is_better and ranks_differ(entries[i], entries[i + 1]):
            best_impurity = impurity
            left_count = i + 1
    for k in range(len(left)):
        left[k] = 0
    for entry in entries[:left_count]:
        weight = 1.0 if is_unweighted else weights[get_row(entry, class_bits)]
        left[entry & class_mask] += weight
        totals[entry & class_mask] -= weight
    return left_count


@kernel
def _distribute_missing(child_counts: Array, totals: Array) -> float:
    """Add the rows with a missing value to both children in proportion. Return the impurity."""
    left_fraction = sum_weights(child_counts[0]) / (
        sum_weights(child_counts[0]) + sum_weights(child_counts[1])
    )
    for k in range(len(totals)):
        missing_weight = totals[k] - child_counts[0, k] - child_counts[1, k]
        child_counts[0, k] += left_fraction * missing_weight
        child_counts[1, k] += (1 - left_fraction) * missing_weight
    return compute_impurity(child_counts[0]) + compute_impurity(child_counts[1])


@kernel
def select_split(
    impurities: Array, child_counts: Array, totals: Array, use_gain_ratio: bool
) -> int:
    """Return the index of the highest gain, or of the highest ratio among above-average gains."""
    parent_impurity = compute_impurity(totals)
    total_weight = sum_weights(totals)
    tolerance = TIE_TOLERANCE * total_weight
    gain_sum = 0.0
    candidate_count = 0
    for impurity in impurities:
        if impurity < np.inf:
            gain_sum = gain_sum + parent_impurity - impurity
            candidate_count += 1
    best_criterion = 0.0
    best_index = -1
    for j in range(len(impurities)):
        gain = parent_impurity - impurities[j]
        if gain <= tolerance or (use_gain_ratio and gain < gain_sum / candidate_count - tolerance):
            continue
        denominator = total_weight
        if use_gain_ratio:
            left_weight = sum_weights(child_counts[j, 0])
            denominator = (
                compute_xlogx(total_weight, None)
                - compute_xlogx(left_weight, None)
                - compute_xlogx(total_weight - left_weight, None)
            )
        if gain / denominator > best_criterion + TIE_TOLERANCE / 2:
            best_criterion = gain / denominator
            best_index = j
    return best_index
