"""Disruption prediction, and the two scikit-learn estimators of the GOLEM paper."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from fusion_core.trees.estimators import REPTreeClassifier, StackedREPTrees


__all__ = ["REPTreeClassifier", "StackedREPTrees"]


def __getattr__(name: str) -> Any:
    # Predicting with a stored model does not need scikit-learn, which is slow to import.
    if name in __all__:
        from fusion_core.trees import estimators

        return getattr(estimators, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
