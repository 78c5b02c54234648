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
    peak_bytes: int


def measure(setup: Setup, device: torch.device, budget: float = 1.0) -> Cost:
    """The median time of a call, and the peak memory of the process (on CUDA, of its tensors).

    Calls that take under two seconds are warmed up, then repeated at least three times and until
    ``budget`` seconds have passed. Longer ones are timed once.
    """
    torch.manual_seed(0)
    call = setup(device)
    _reset_peak(device)
    times = [_time(call, device)]
    if times[0] < 2:
        times = []
        while len(times) < 3 or sum(times) < budget:
            times.append(_time(call, device))
    return Cost(statistics.median(times), _peak(device))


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
