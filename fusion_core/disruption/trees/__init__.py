"""The module paths that pickles of the public estimators may contain. See `fusion_core.trees`."""
