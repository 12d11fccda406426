"""A malloc setting for CPU training and inference."""

import ctypes
import platform
from functools import cache

_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4


@cache
def retain_freed_memory() -> None:
    """Stop glibc from returning each batch's tensors to the operating system.

    The page faults of mapping them again can take longer than the arithmetic on them.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)
