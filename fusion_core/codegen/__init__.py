"""Translate single-sample numba kernels to portable C. docs/export.md defines the subset."""
