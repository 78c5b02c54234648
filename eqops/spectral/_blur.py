"""Gaussian convolutions in free space, applied one axis at a time."""

import math
from collections.abc import Sequence

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._compute.constant import Constant
from ._domain import at_least_single, check_field

_REACH = 6.0  # in widths; the tail beyond would only make subnormal numbers, which are slow


class GaussianBlur(nn.Module):
    r"""Convolve each group of channels with a Gaussian of its own width.

    .. math:: y_g(i) = \sum_j \frac{e^{-|i - j|^2 / 2\sigma_g^2}}{(2\pi\sigma_g^2)^{3/2}}\, x_g(j)

    The field is zero outside the grid, so nothing wraps around, no padding is needed, and a
    larger box gives the same values. A Gaussian is a product over the axes, so this takes three
    matrix products and no Fourier transform. Equivariant under the cube's 48 symmetries.

    Maps ``(batch, X, Y, Z, irreps.dim * len(widths))`` to the same shape.

    Parameters
    ----------
    irreps : Irreps or str
        Those of one group.
    widths : sequence of float
        Each group's :math:`\sigma`, in cells.

    Examples
    --------
    >>> x = torch.zeros(1, 13, 13, 13, 2)
    >>> x[0, 6, 6, 6] = 1
    >>> GaussianBlur("0e", [1.0, 2.0])(x)[0, 6, 6, 6]
    tensor([0.0635, 0.0079])
    """

    maps, keywords = ("grid", "grid"), ()

    def __init__(self, irreps: Irreps | str, widths: Sequence[float]) -> None:
        super().__init__()
        if not widths or not all(0 < width < math.inf for width in widths):
            raise ValueError(f"widths={widths} must hold one or more positive numbers.")
        self.irreps_in = self.irreps_out = Irreps(irreps) * len(widths)
        self.widths = Constant(torch.tensor(widths, dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        check_field(x, 3, self.irreps_in)
        widths = self.widths.like(at_least_single(x))[:, None, None]
        groups, (batch, *sides, channels) = len(widths), x.shape
        y = x.unflatten(-1, (groups, channels // groups)).permute(4, 1, 2, 3, 0, 5)
        # Each product takes the first axis and leaves it last, so none needs a copy.
        with torch.autocast(x.device.type, enabled=False):
            for side in sides:
                steps = torch.arange(side, device=x.device)
                t = (steps[:, None] - steps) / widths
                bell = (-0.5 * t.clamp(-_REACH, _REACH) ** 2).exp() * (t.abs() < _REACH)
                rows = y.reshape(groups, side, y.numel() // (groups * side))
                y = rows.mT.to(widths.dtype) @ (bell / (math.sqrt(2 * math.pi) * widths))
        y = y.view(groups, batch, channels // groups, math.prod(sides)).transpose(0, 1)
        return y.flatten(1, 2).mT.contiguous().view(x.shape)
