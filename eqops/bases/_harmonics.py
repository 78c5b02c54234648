"""Irreps as traceless symmetric tensors, and the solid harmonics that follow."""

import torch
from e3nn.o3 import Irreps, wigner_3j
from torch import Tensor, nn

from .._checks import check_width
from ..nn import Constant


def harmonic_tensors(l: int) -> Tensor:
    """Orthonormal rows ``(2l + 1, 3**l)``: e3nn's basis of degree l as Cartesian tensors."""
    rows = torch.ones(1, 1, dtype=torch.float64)
    for degree in range(1, l + 1):
        coupling = wigner_3j(degree - 1, 1, degree, torch.float64) * (2 * degree + 1) ** 0.5
        rows = torch.einsum("ia,ijk->kaj", rows, coupling).flatten(1)
    return rows


class SolidHarmonics(nn.Module):
    r"""The harmonic polynomials :math:`|x|^l\, Y_l(x / |x|)` for l from 0 to ``lmax``.

    They equal e3nn's with ``normalize=False, normalization="component"``. Unlike harmonics of the
    unit vector they are smooth at the origin. O(3)-equivariant. Maps ``(..., 3)`` to
    ``(..., (lmax + 1)**2)``.

    Parameters
    ----------
    lmax : int
        The highest degree.

    Examples
    --------
    >>> harmonics = SolidHarmonics(1)
    >>> harmonics.irreps_out, harmonics(torch.tensor([0.0, 0, 2]))
    (1x0e+1x1o, tensor([1.0000, 0.0000, 0.0000, 3.4641]))
    """

    def __init__(self, lmax: int) -> None:
        super().__init__()
        if not 0 <= lmax <= 8:
            raise ValueError(f"lmax={lmax} is out of range. Pass a degree from 0 to 8.")
        self.lmax = lmax
        self.irreps_in, self.irreps_out = Irreps("1o"), Irreps.spherical_harmonics(lmax)
        tensors = [harmonic_tensors(l) for l in range(lmax + 1)]
        # The first column is the value at a unit vector, where the norm must be sqrt(2l + 1).
        scaled = [rows * len(rows) ** 0.5 / rows[:, 0].norm() for rows in tensors]
        self.coefficients = Constant(torch.block_diag(*scaled))

    def forward(self, x: Tensor) -> Tensor:
        check_width(x, self.irreps_in, "x")
        components = x.reshape(-1, 3).T.contiguous()  # so that products run along whole rows
        powers = [torch.ones_like(components[:1])]
        for _ in range(self.lmax):
            powers.append((powers[-1][:, None] * components).flatten(0, 1))
        harmonics = self.coefficients.value @ torch.cat(powers)
        return harmonics.T.view(*x.shape[:-1], harmonics.shape[0])
