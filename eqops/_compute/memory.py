"""The process's memory allocator."""

import ctypes
import os
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these settings
_USUAL_BLOCK, _LARGEST_BLOCK = 2**25, 2**30
_EVERYTHING = -1
_reused = 0  # the largest block that glibc has been asked to keep


def reuse_freed_memory(size: int = 0) -> None:
    """Have glibc keep freed memory for the next call, including blocks of ``size`` bytes.

    By default it hands the pages back, and faulting them in again can take longer than a model's
    arithmetic. It is asked to keep 1 GB or, once blocks of over 32 MB are in use, all that it has
    had. Setting ``MALLOC_TRIM_THRESHOLD_`` leaves the allocator alone.
    """
    global _reused
    size = min(max(size, _USUAL_BLOCK), _LARGEST_BLOCK)
    if size <= _reused:
        return
    _reused = size
    if platform.libc_ver()[0] == "glibc" and "MALLOC_TRIM_THRESHOLD_" not in os.environ:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, _USUAL_BLOCK)  # the most that glibc allowed before 2.35
        large = size > _USUAL_BLOCK and mallopt(_MMAP_THRESHOLD, size)
        mallopt(_TRIM_THRESHOLD, _EVERYTHING if large else 2**30)
