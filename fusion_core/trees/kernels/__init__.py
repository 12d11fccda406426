"""The numba kernels of a REPTree."""
