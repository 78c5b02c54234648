"""What a speed benchmark is, and how one is measured."""

import ctypes
import gc
import re
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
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
    first_seconds: float
    peak_bytes: int


def print_rows(area: str, only: str, slow: bool, device: torch.device, alone: bool = False) -> None:
    """Measure the cases of an area whose name or size holds the pattern ``only``."""
    for case in import_module(f".{area}", __package__).cases():
        if (case.slow and not slow) or not re.search(only, f"{case.name} {case.size}"):
            continue
        ours = measure(case.ours, device)
        row = [case.name, case.size, _duration(ours.seconds), _duration(ours.first_seconds)]
        row.append(f"{ours.peak_bytes / 1e9:.2f} GB")
        if case.peer is None or alone:
            row += [""] * 3
        else:
            peer = measure(case.peer, device).seconds
            row += [case.peer_name, _duration(peer), f"{peer / ours.seconds:.3g}x"]
        print("|", " | ".join(row), "|", flush=True)


def measure(setup: Setup, device: torch.device, budget: float = 1.0) -> Cost:
    """The median time of a call, and the peak memory of the process (on CUDA, of its tensors).

    The first call is reported apart. It is repeated until ``budget`` seconds have passed, and at
    least three times, or once if it takes over ten seconds. Past two minutes it stands alone.
    """
    torch.manual_seed(0)
    call = setup(device)
    _reset_peak(device)
    first, times = _time(call, device), []
    repeats = 3 if first < 10 else 1
    while first < 120 and (len(times) < repeats or sum(times) < budget):
        times.append(_time(call, device))
    return Cost(statistics.median(times or [first]), first, _peak(device))


def _duration(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1e3 * seconds:.3g} ms"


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
