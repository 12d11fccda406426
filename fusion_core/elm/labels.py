"""The state labels of a resampled shot. A negative label marks an unlabeled row."""

import numpy as np

from fusion_core.arrays import IntArray
from fusion_core.preprocessing.resampling import ResampledShot


def get_labels(shot: ResampledShot) -> IntArray:
    return shot.values[:, -1].astype(np.int8)


def count_classes(labels: IntArray, class_count: int) -> IntArray:
    return np.bincount(labels[labels >= 0], minlength=class_count)


def find_transitions(labels: IntArray) -> IntArray:
    """Return the rows whose class differs from the previous row's, where both are labeled."""
    is_labeled = labels >= 0
    return 1 + np.flatnonzero((labels[1:] != labels[:-1]) & is_labeled[1:] & is_labeled[:-1])


def count_transitions(labels: IntArray) -> int:
    return len(find_transitions(labels))


def count_transition_pairs(labels: IntArray, class_count: int) -> IntArray:
    """Return the number of transitions from each class (rows) to each class (columns)."""
    rows = find_transitions(labels)
    cells = labels[rows - 1].astype(int) * class_count + labels[rows]
    return np.bincount(cells, minlength=class_count**2).reshape(class_count, class_count)
