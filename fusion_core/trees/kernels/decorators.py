"""The compilation options of the kernels."""

from numba import njit

allocating_kernel = njit(cache=True, nogil=True, error_model="numpy")
# Reference counting is disabled: it costs more than the arithmetic in small nodes.
kernel = njit(cache=True, nogil=True, error_model="numpy", _nrt=False)
