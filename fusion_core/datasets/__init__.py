"""A study's shot selection, splits, folds and resampled arrays."""
