"""A module path in pickles of format 1."""

from fusion_core.trees.estimators import REPTreeClassifier, StackedREPTrees

__all__ = ["REPTreeClassifier", "StackedREPTrees"]
