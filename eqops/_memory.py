"""The process's memory allocator."""

import ctypes
import os
import platform
from functools import cache

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these settings


@cache
def reuse_freed_memory() -> None:
    """Have glibc keep up to 1 GB of freed memory for the next call.

    By default it hands the pages back, and faulting them in again can take as long as a model's
    arithmetic. Setting ``MALLOC_TRIM_THRESHOLD_`` leaves the allocator alone.
    """
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_TRIM_THRESHOLD, 2**30)
        mallopt(_MMAP_THRESHOLD, 2**25)
