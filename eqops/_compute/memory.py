"""The former name of :func:`tune_process`."""

from .process import tune_process as reuse_freed_memory

_reused = 0
__all__ = ["reuse_freed_memory"]
