"""Smooth functions of the wavenumber, whose learned combinations are a layer's weights."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ._domain import check_positive

Profile = Callable[[Tensor, int], Tensor]


@dataclass(frozen=True)
class SplineProfile:
    """Cubic B-splines in ``|k| / (|k| + scale)``, so that low wavenumbers get more knots.

    Called with wavenumbers ``(n,)`` and a degree, which it ignores, it returns ``(n, size)``.

    Parameters
    ----------
    size : int
        The number of functions, at least 4.
    modes : float, optional
        The largest wavenumber to cover; ``scale`` is half of it. By default the splines cover
        every wavenumber, and ``scale`` is 4.

    Examples
    --------
    >>> SplineProfile(6)(torch.tensor([0.0, 4.0]), 0)
    tensor([[0.1667, 0.6667, 0.1667, 0.0000, 0.0000, 0.0000],
            [0.0000, 0.0208, 0.4792, 0.4792, 0.0208, 0.0000]])
    """

    size: int = 12
    modes: float | None = None

    def __post_init__(self) -> None:
        check_positive(self.modes, "modes")
        if self.size not in range(4, 4097):
            raise ValueError(f"size={self.size} does not suit a cubic spline. Pass 4 to 4096.")

    def __call__(self, k: Tensor, l: int) -> Tensor:
        place = k / (k + 4) if self.modes is None else (1.5 * k / (k + self.modes / 2)).clamp(max=1)
        distance = (place[:, None] * (self.size - 3) + 1 - torch.arange(self.size).to(k)).abs()
        return ((2 - distance).relu() ** 3 - 4 * (1 - distance).relu() ** 3) / 6


@dataclass(frozen=True)
class GaussianProfile:
    r"""Solid harmonics times Gaussians, :math:`(2\pi\sigma|k|)^l\, e^{-2(\pi\sigma|k|)^2}`.

    The kernels are derivatives of Gaussians of width :math:`\sigma`, so they are local. With
    ``padding=5 * max(sigmas)`` and widths of two cells or more, the result does not depend on
    the box. Called with wavenumbers ``(n,)`` and the degree l, it returns ``(n, len(sigmas))``.

    Examples
    --------
    >>> GaussianProfile([0.05, 0.1])(torch.zeros(1), 0)
    tensor([[1., 1.]])
    """

    sigmas: Sequence[float]

    def __post_init__(self) -> None:
        object.__setattr__(self, "sigmas", tuple(map(float, self.sigmas)))
        if not self.sigmas:
            raise ValueError("sigmas is empty. Pass at least one width.")
        for sigma in self.sigmas:
            check_positive(sigma, "sigma")

    def __call__(self, k: Tensor, l: int) -> Tensor:
        scaled = 2 * math.pi * k[:, None] * k.new_tensor(self.sigmas)
        return scaled**l * torch.exp(-(scaled**2) / 2)
