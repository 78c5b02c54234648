"""The Fourier modes of a box of cubic cells."""

import math

import torch
from torch import Tensor


def check_positive(value: float | None, name: str) -> None:
    """Require a finite positive number, or ``None``."""
    if value is not None and not 0 < value < math.inf:
        raise ValueError(f"{name}={value} is not a positive number. Pass one above zero.")


def check_field(x: Tensor, ndim: int) -> None:
    """Require a real field with a batch axis, ``ndim`` grid axes and channels last."""
    if x.ndim != ndim + 2 or 0 in x.shape[1:-1]:
        raise ValueError(
            f"The field has shape {tuple(x.shape)}, but a {ndim}D field is (batch, "
            f"{', '.join('XYZ'[:ndim])}, channels) with at least one cell. Add the missing axis, "
            "or build a layer for scalars on a line or a plane with ndim=1 or ndim=2."
        )
    if not x.is_floating_point():
        raise ValueError(f"The field has dtype {x.dtype}, but fields are real. Pass x.float().")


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


def frequencies(size: int) -> Tensor:
    """The whole numbers of cycles along an axis, in FFT order."""
    return (torch.arange(size) + size // 2) % size - size // 2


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
