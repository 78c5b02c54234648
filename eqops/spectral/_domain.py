"""The box that a field fills: its cells, their spacing, and what lies beyond each side."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any, Literal, get_args

import torch
from e3nn.o3 import Irreps
from torch import Tensor

from .._checks import check_width
from ..groups import as_irreps

Spacing = float | Sequence[float] | None
Side = Literal["periodic", "wall", "dirichlet", "neumann"]
Boundary = Side | Sequence[Side]

IMAGE_SIGN = {"periodic": 0, "neumann": 1, "dirichlet": -1}  # of the mirror image beyond a wall
_MOST_CELLS = 512**3


def check_positive(value: float | None, name: str) -> None:
    """Require a finite positive number, or ``None``."""
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise ValueError(f"{name}={value!r} is invalid. Pass a Python number above zero.")


def per_axis(value: Any, ndim: int, name: str) -> tuple:
    """One value for each axis, from one for all or a sequence."""
    if isinstance(value, str) or not isinstance(value, Sequence):
        return (value,) * ndim
    if len(value) != ndim:
        raise ValueError(
            f"{name}={value!r} has {len(value)} entries, but the grid has {ndim} axes. Pass one "
            "value, or one for each axis; a plane needs ndim=2."
        )
    return tuple(value)


def positive_per_axis(value: Any, ndim: int, name: str) -> tuple[float, ...]:
    """One positive number for each axis."""
    values = per_axis(value, ndim, name)
    for each in values:
        check_positive(math.nan if each is None else each, name)
    return values


def boundaries(boundary: Boundary, ndim: int) -> tuple[Side, ...]:
    """The checked boundary of each axis."""
    sides = per_axis(boundary, ndim, "boundary")
    if any(side not in get_args(Side) for side in sides):
        raise ValueError(
            f"boundary={boundary!r} is unknown. Pass one of {get_args(Side)}, or one for each axis."
        )
    return sides


def cell_sizes(shape: tuple[int, ...], spacing: Spacing) -> tuple[float, ...]:
    """The sides of a cell: ``spacing``, or what makes the longest side of the box 1."""
    return positive_per_axis(1 / max(shape) if spacing is None else spacing, len(shape), "spacing")


def grid_shape(shape: int | Sequence[int], ndim: int = 3, name: str = "shape") -> tuple[int, ...]:
    """The checked sides of a grid. One number is the side of a cube with ``ndim`` axes."""
    sides = tuple(shape) if isinstance(shape, Sequence) else (shape,) * ndim
    whole = (isinstance(n, Real) and float(n).is_integer() for n in sides)
    if not 1 <= len(sides) <= 3 or not all(whole) or min(sides) < 1:
        raise ValueError(f"{name}={shape} is not a grid. Pass one to three positive integers.")
    if math.prod(sides) > _MOST_CELLS:
        raise ValueError(f"{name}={shape} has more than 512^3 cells. Pass a smaller grid.")
    return tuple(map(int, sides))


def check_field(x: Tensor, ndim: int, irreps: Irreps) -> None:
    """Require a real field with a batch axis, ``ndim`` grid axes and ``irreps`` last."""
    if x.ndim != ndim + 2 or 0 in x.shape[:-1]:
        raise ValueError(
            f"The field has shape {tuple(x.shape)}, but a {ndim}D field is (batch, "
            f"{', '.join('XYZ'[:ndim])}, channels) with no empty axis. Add the batch or channel "
            "axis if it is missing, or build the layer with the field's ndim=."
        )
    if not x.is_floating_point():
        raise ValueError(f"The field has dtype {x.dtype}, but fields are real. Pass x.float().")
    check_width(x, irreps, "The field")


def planar_form(irreps: Irreps, ndim: int) -> Irreps:
    """The irreps in a plane if the grid is 2D and they exist there, and otherwise as they are.

    A layer that treats all components alike takes vectors of two or of three on a 2D grid.
    """
    exist = all(ir.l < 2 or ir.p == (-1) ** ir.l for _, ir in irreps)
    return as_irreps(irreps, 2) if ndim == 2 and exist else irreps


def with_image(x: Tensor, dim: int, sign: Tensor | int) -> Tensor:
    """``x``, then ``sign`` times its mirror image along ``dim``: one period of a walled field."""
    return torch.cat([x, x.flip(dim) * sign], dim) if isinstance(sign, Tensor) or sign else x


def at_least_single(x: Tensor) -> Tensor:
    """Widen half precision, in which there is no FFT."""
    return x.to(torch.promote_types(x.dtype, torch.float32))
