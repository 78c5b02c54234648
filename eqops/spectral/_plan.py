"""Everything about a convolution that depends on the grid but not on the weights."""

from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._by_mode import ByMode, plan_by_mode
from ._by_orbit import ByOrbit, plan_by_orbit
from ._design import Design, Spectrum
from ._hartley import Axis


class Plan(NamedTuple):
    """How to apply a design on one grid: the transforms, and one of two ways to multiply."""

    axes: list[Axis]
    by_mode: ByMode | None
    by_orbit: ByOrbit | None


@lru_cache(maxsize=32)
def make_plan(
    design: Design,
    shape: tuple[int, ...],
    spacing: tuple[float, ...],
    dtype: torch.dtype,
    device: torch.device,
) -> Plan:
    """The plan for a grid, kept for the next call."""
    # A new thread is outside the caller's inference mode, autocast, torch.func and tracing, any
    # of which would leave its mark on the cached tensors.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(lambda: _move(_build(design, shape, spacing), dtype, device)).result()


def _build(design: Design, shape: tuple[int, ...], spacing: tuple[float, ...]) -> Plan:
    spectrum = Spectrum(design, shape, spacing)
    by_mode = plan_by_mode(design, spectrum)
    return Plan(spectrum.axes, by_mode, None if by_mode else plan_by_orbit(design, spectrum))


def _move(item: Any, dtype: torch.dtype, device: torch.device) -> Any:
    if isinstance(item, Tensor):
        item = item.to(device, dtype if item.is_floating_point() else None)
        # Under dynamic=True the compiler keeps only a Parameter's shape fixed, as a constant needs.
        return torch.nn.Parameter(item, requires_grad=False)
    if isinstance(item, dict):
        return {key: _move(value, dtype, device) for key, value in item.items()}
    if isinstance(item, list | tuple):
        return getattr(item, "_make", type(item))(_move(value, dtype, device) for value in item)
    return item
