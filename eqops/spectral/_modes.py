"""The Fourier modes of a box."""

import math

import torch
from torch import Tensor

_MOST_MODES = 2**25


def check_resolved(shape: tuple[int, ...], spacing: tuple[float, ...], modes: float | None) -> None:
    """Require that the longest of the finest axes holds every wave below ``modes``."""
    if modes is None:
        return
    size, step = min(zip(shape, spacing, strict=True), key=lambda axis: (axis[1], -axis[0]))
    needed = _count_below(modes, size * step)
    if size < needed:
        raise ValueError(
            f"modes={modes:g} needs {needed} points along the longest axis, but the grid is "
            f"{shape}. Refine the grid or pass modes<={(size + 1) // 2 / (size * step):g}."
        )


def check_kept(period: tuple[int, ...], spacing: tuple[float, ...], modes: float | None) -> None:
    """Require that a cutoff keeps more than the mean, and not too many modes to list."""
    lengths = [n * h for n, h in zip(period, spacing, strict=True)]
    kept = [min(n, _count_below(modes, length)) for n, length in zip(period, lengths, strict=True)]
    if max(kept) == 1 < max(period):
        raise ValueError(
            f"modes={modes:g} keeps only the mean: it counts cycles per unit length, and with "
            f"spacing={spacing} the longest wave has {1 / max(lengths):g}. Pass a larger modes=, "
            "or no spacing to count cycles across the box."
        )
    check_count(max(*period, math.prod(kept)), f"The box of {period} cells, with its padding,")


def check_count(count: float, what: str) -> None:
    """Refuse more modes than there is memory to sort."""
    if count > _MOST_MODES:
        raise ValueError(
            f"{what} has {count:.3g} modes, which is more than 2^25. Use fewer modes, a smaller "
            "grid or less padding."
        )


def _count_below(modes: float | None, length: float) -> float:
    return math.inf if modes is None else 2 * math.ceil(modes * length * (1 - 1e-9)) - 1


def frequencies(size: int, device: torch.device | None = None) -> Tensor:
    """The whole numbers of cycles along an axis, in FFT order."""
    return (torch.arange(size, device=device) + size // 2) % size - size // 2


def wavevectors(axes: list[Tensor], shape: tuple[int, ...], spacing: tuple[float, ...]) -> Tensor:
    """Every combination of the frequencies ``axes``, in cycles per unit length: ``(M, ndim)``."""
    scaled = [f.double() / (n * h) for f, n, h in zip(axes, shape, spacing, strict=True)]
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
