"""What a speed benchmark is, and how one is measured."""

import ctypes
import gc
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from eqops import _memory

Setup = Callable[[torch.device], Callable[[], object]]


@dataclass(frozen=True)
class Case:
    """One row of the table.

    ``ours`` and ``peer`` each build their inputs on a device, untimed, and return the call to time.
    A ``slow`` case, such as millions of points, runs only on request.
    """

    name: str
    size: str
    ours: Setup
    peer: Setup | None = None
    peer_name: str = ""
    slow: bool = False


@dataclass(frozen=True)
class Cost:
    seconds: float
    first_seconds: float
    peak_bytes: int


def measure(setup: Setup, device: torch.device, budget: float = 1.0) -> Cost:
    """The median time of a call, and the peak memory of the process (on CUDA, of its tensors).

    The first call is reported apart. It is repeated until ``budget`` seconds have passed, and at
    least three times, or once if it takes over ten seconds. Past two minutes it stands alone.
    """
    torch.manual_seed(0)
    _memory._reused = 0  # so that no row gains from what an earlier one asked of the allocator
    _memory.reuse_freed_memory()
    call = setup(device)
    _reset_peak(device)
    first, times = _time(call, device), []
    repeats = 3 if first < 10 else 1
    while first < 120 and (len(times) < repeats or sum(times) < budget):
        times.append(_time(call, device))
    return Cost(statistics.median(times or [first]), first, _peak(device))


def _time(call: Callable[[], object], device: torch.device) -> float:
    start = time.perf_counter()
    call()
    if device.type == "cuda":
        torch.cuda.synchronize(device)
    return time.perf_counter() - start


def _reset_peak(device: torch.device) -> None:
    gc.collect()
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    else:
        ctypes.CDLL(None).malloc_trim(0)  # hand back what earlier cases freed
        Path("/proc/self/clear_refs").write_text("5")


def _peak(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return 1024 * int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])
