"""A module path in pickles of format 1."""

from fusion_core.trees.reptree import Tree

__all__ = ["Tree"]
