"""Checks of what a header declares, made before anything is allocated for it."""

import os
import sys

from .._sample import MAX_POINTS
from ._errors import Refusal

MAX_CELLS = 300_000_000
_BYTES_TO_MEASURE = 300  # for each point or cell; the least that any kind of mesh takes
_REMEDY = "Decimate the mesh, or extract the part that you need."


def memory() -> float:
    """The most bytes that this process could get."""
    if sys.platform == "win32":
        return float("inf")
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    installed = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return installed if limit == resource.RLIM_INFINITY else min(installed, limit - mapped())


def mapped() -> int:
    """The bytes of address space in use, where the system tells."""
    if sys.platform != "linux":
        return 0
    with open("/proc/self/statm") as file:
        return int(file.read().split()[0]) * os.sysconf("SC_PAGE_SIZE")


def check_memory(needed: int, what: str) -> None:
    if needed > 2**28 and needed > memory():
        raise Refusal(
            f"It declares {what}, which need {needed / 1e9:,.0f} GB of memory, and there are "
            f"{memory() / 1e9:,.0f} GB. {_REMEDY}"
        )


def check_size(points: int, cells: int = 0) -> None:
    for count, limit, of in [(points, MAX_POINTS, "points"), (cells, MAX_CELLS, "cells")]:
        if count > limit:
            raise Refusal(f"It declares {count:,} {of}, over the limit of {limit:,}. {_REMEDY}")
        check_memory(_BYTES_TO_MEASURE * count, f"{count:,} {of}")


def check_fits(values: int, size: int, per_byte: int = 1) -> None:
    """Refuse more values than a file of ``size`` bytes can hold."""
    if not 0 <= values <= size * per_byte:
        raise Refusal(
            f"It declares {values:,} values, which do not fit in its {size:,} bytes, so it is cut "
            "short or damaged. Export it again."
        )
    check_memory(4 * values, f"{values:,} values")
