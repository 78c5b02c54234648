"""The gated nonlinearity."""

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._compute.dense import join
from ..groups import as_irreps
from ._copies import check_features


class Gate(nn.Module):
    r"""Apply GELU to scalars, and scale every other irrep by a scalar gate.

    .. math:: y^{0e} = \mathrm{GELU}(x^{0e}), \qquad y_u = \mathrm{sigmoid}(g_u)\, x_u

    The gates are extra inputs: ``irreps_in`` is ``irreps_out`` followed by one ``0e`` for each
    copy that is not ``0e``. Equivariant under O(3). Maps ``(..., irreps_in.dim)`` to
    ``(..., irreps_out.dim)``.

    Parameters
    ----------
    irreps_out : Irreps or str
        What the layer returns.
    ndim : int, optional
        2 reads the irreps in a plane, as :func:`~eqops.groups.as_irreps` describes.

    Examples
    --------
    >>> gate = Gate("4x0e + 2x1o")
    >>> gate.irreps_in
    4x0e+2x1o+2x0e
    >>> gate(torch.ones(7, 12)).shape
    torch.Size([7, 10])
    """

    keywords = ()

    def __init__(self, irreps_out: Irreps | str, *, ndim: int | None = None) -> None:
        super().__init__()
        self.irreps_out = as_irreps(irreps_out, ndim)
        blocks = self.irreps_out.simplify()
        self._blocks = [(copies, irrep.dim, irrep.is_scalar()) for copies, irrep in blocks]
        self._gates = [copies for copies, irrep in blocks if not irrep.is_scalar()]
        self.irreps_in = as_irreps(self.irreps_out + f"{sum(self._gates)}x0e").simplify()

    def forward(self, x: Tensor) -> Tensor:
        check_features(x, self.irreps_in)
        widths = [copies * dim for copies, dim, _ in self._blocks]
        *blocks, logits = x.split([*widths, sum(self._gates)], -1)
        gates = list(logits.contiguous().sigmoid().split(self._gates, -1))
        outputs = [
            nn.functional.gelu(block.contiguous()) if scalar else block * _repeat(gates.pop(0), dim)
            for (_, dim, scalar), block in zip(self._blocks, blocks, strict=True)
        ]
        return join(outputs, -1)

    def extra_repr(self) -> str:
        return f"{self.irreps_in} -> {self.irreps_out}"


def _repeat(gates: Tensor, dim: int) -> Tensor:
    # A matrix product vectorises, forwards and backwards. Broadcasting over three columns does not.
    identity = torch.eye(gates.shape[-1], dtype=gates.dtype, device=gates.device)
    return gates @ identity.repeat_interleave(dim, 1)
