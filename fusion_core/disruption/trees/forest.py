"""A module path in pickles of format 1."""

from fusion_core.trees.ensemble import Forest

__all__ = ["Forest"]
