"""The Fourier modes of a box of cubic cells."""

import math
from collections.abc import Sequence
from numbers import Real

import torch
from torch import Tensor

_MOST_CELLS = 512**3


def check_positive(value: float | None, name: str) -> None:
    """Require a finite positive number, or ``None``."""
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < math.inf):
        raise ValueError(f"{name}={value!r} is invalid. Pass one Python number above zero.")


def check_field(x: Tensor, ndim: int) -> None:
    """Require a real field with a batch axis, ``ndim`` grid axes and channels last."""
    if x.ndim != ndim + 2 or 0 in x.shape[:-1]:
        raise ValueError(
            f"The field has shape {tuple(x.shape)}, but a {ndim}D field is (batch, "
            f"{', '.join('XYZ'[:ndim])}, channels) with no empty axis. Add the missing axis, "
            "or build a layer for scalars on a line or a plane with ndim=1 or ndim=2."
        )
    if not x.is_floating_point():
        raise ValueError(f"The field has dtype {x.dtype}, but fields are real. Pass x.float().")


def at_least_single(x: Tensor) -> Tensor:
    """Widen half precision, in which there is no FFT."""
    return x.to(torch.promote_types(x.dtype, torch.float32))


def grid_shape(shape: int | Sequence[int]) -> tuple[int, ...]:
    """The checked sides of a grid. One number is a cube."""
    sides = tuple(shape) if isinstance(shape, Sequence) else (shape,) * 3
    if not 1 <= len(sides) <= 3 or any(n < 1 or n != int(n) for n in sides):
        raise ValueError(f"shape={shape} is not a grid. Pass one to three positive integers.")
    if math.prod(sides) > _MOST_CELLS:
        raise ValueError(f"shape={shape} has more than 512^3 cells. Pass a smaller grid.")
    return tuple(map(int, sides))


def cell_size(shape: tuple[int, ...], spacing: float | None) -> float:
    """The side of a cell: ``spacing``, or what makes the longest side of the box 1."""
    check_positive(spacing, "spacing")
    return 1 / max(shape) if spacing is None else spacing


def check_resolved(shape: tuple[int, ...], spacing: float, modes: float | None) -> None:
    """Require that the longest axis holds every wave below ``modes``."""
    if modes is None:
        return
    size = max(shape)
    needed = 2 * math.ceil(modes * size * spacing * (1 - 1e-9)) - 1
    if size < needed:
        raise ValueError(
            f"modes={modes:g} needs {needed} points along the longest axis, but the grid is "
            f"{shape}. Refine the grid or pass modes<={(size + 1) // 2 / (size * spacing):g}."
        )


def frequencies(size: int, device: torch.device | None = None) -> Tensor:
    """The whole numbers of cycles along an axis, in FFT order."""
    return (torch.arange(size, device=device) + size // 2) % size - size // 2


def wavevectors(axes: list[Tensor], shape: tuple[int, ...], spacing: float) -> Tensor:
    """Every combination of the frequencies ``axes``, in cycles per unit length: ``(M, ndim)``."""
    scaled = [axis.double() / (size * spacing) for axis, size in zip(axes, shape, strict=True)]
    return torch.stack(torch.meshgrid(*scaled, indexing="ij"), -1).flatten(0, -2)


def snap(x: Tensor) -> Tensor:
    """Round to 36 bits, so that numbers which differ only by rounding compare equal."""
    mantissa, exponent = torch.frexp(x)
    return torch.ldexp((mantissa * 2**36).round() / 2**36, exponent)


def wavenumbers(k: Tensor) -> Tensor:
    """The length of each wavevector, with the same bits whatever the order of the axes."""
    return k.square().sort(-1).values.sum(-1).sqrt()


def below(radius: Tensor, modes: float | None) -> Tensor:
    """Which wavenumbers a cutoff keeps. One on the cutoff itself is dropped."""
    return radius < (math.inf if modes is None else modes * (1 - 1e-9))
