"""How a surface deflects a uniform field."""

import math

import torch
from torch import Tensor, nn

from ..spectral import GaussianBlur

_WIDTHS = [0.5 * 2**i for i in range(8)]
_STRONGEST = 4.0  # in units of the uniform field; keeps normals of no surface from diverging


class Deflection(nn.Module):
    r"""The potential of the sources that keep a uniform field from crossing a surface.

    .. math:: -\Delta\phi = q,\qquad q = -2\, N \cdot (d - \nabla\phi)

    where N is the surface's normal times its area, spread on a lattice. A few rounds of this
    boundary integral equation give :math:`d - \nabla\phi` as a rough ideal flow around the body.
    The Green's function is a sum of Gaussians. Equivariant under the cube's 48 symmetries.

    Maps normals ``(X, Y, Z, 3)`` and directions ``(n, 3)``, both along the lattice's axes and
    with a cell as the unit of length, to potentials ``(X, Y, Z, n)``.

    Parameters
    ----------
    rounds : int

    Examples
    --------
    >>> Deflection()(torch.randn(6, 7, 8, 3), torch.eye(3)[:2]).shape
    torch.Size([6, 7, 8, 2])
    """

    def __init__(self, rounds: int = 6) -> None:
        super().__init__()
        self.rounds = rounds
        self.blur = GaussianBlur("0e", _WIDTHS)

    def forward(self, normals: Tensor, directions: Tensor) -> Tensor:
        uniform = directions[:, None, None, None]
        # 1 / (4 pi r) is the integral of the heat kernel over time, here in doubling widths.
        shares = math.log(2) * self.blur.widths.value**2
        padded = normals.new_zeros(len(directions), *(side + 2 for side in normals.shape[:3]))
        for _ in range(self.rounds):
            slope = torch.stack(torch.gradient(padded, dim=(1, 2, 3)), -1)[:, 1:-1, 1:-1, 1:-1]
            sources = -2 * (normals * (uniform - slope)).sum(-1)
            sources = nn.functional.pad(_STRONGEST * torch.tanh(sources / _STRONGEST), (1,) * 6)
            padded = (
                self.blur(sources[..., None].expand(*sources.shape, len(shares))) * shares
            ).sum(-1)
        return padded[:, 1:-1, 1:-1, 1:-1].movedim(0, -1)

    def extra_repr(self) -> str:
        return f"rounds={self.rounds}"
