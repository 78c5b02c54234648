"""The Fourier block of the published EqGINO."""

from typing import cast

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._compute.dense import add_product, gelu_of_fresh, join, linear, linear_of_gelu, row_blocks
from .._compute.eager import is_eager_cpu, is_plain_eager
from ..nn import MLP
from ._conv import IsotropicSpectralConv
from ._orbits import OrbitPartition


class PublishedFourierBlock(nn.Module):
    r"""EqGINO's complex Fourier block, written in real numbers.

    With :math:`z = \mathcal F^{-1}[W(k)\, \mathcal F v]` for complex weights :math:`W` that are
    shared within each orbit, and :math:`\rho` the GELU,

    .. math::
        v \leftarrow \rho\bigl(M_P(\rho(\mathrm{Re}\, z + A_P v))
        - M_Q(\rho(\mathrm{Im}\, z + A_Q v)) + \gamma \odot v\bigr).

    An orbit holds both k and -k, so the two parts of z are real convolutions, and no complex
    transform is needed. All channels are scalars, and the block is equivariant under the group of
    :class:`IsotropicSpectralConv`: whole-cell shifts and the cube's 48 symmetries.

    Maps ``(batch, X, Y, Z, width)`` to the same shape. Given ``at``, the numbers of some cells in
    the flattened batch, it finishes only those and returns ``(len(at), width)``.

    Parameters
    ----------
    width : int
    orbits : OrbitPartition
    groups : int
        :math:`W` mixes channels only within this many groups.
    activation : bool
        False makes :math:`\rho` the identity, as in a model's last block.

    Examples
    --------
    >>> from eqops.spectral import orbit_partition
    >>> block = PublishedFourierBlock(8, orbit_partition(6), groups=2)
    >>> block(torch.randn(1, 6, 6, 6, 8)).shape
    torch.Size([1, 6, 6, 6, 8])
    """

    maps, keywords = ("grid", "grid"), ()

    def __init__(
        self, width: int, orbits: OrbitPartition, *, groups: int = 1, activation: bool = True
    ) -> None:
        super().__init__()
        self.irreps_in = self.irreps_out = Irreps(f"{width}x0e")
        self.groups, self.activation = groups, activation
        # The outputs of each group are its real parts, then its imaginary parts.
        self.conv = IsotropicSpectralConv(
            self.irreps_in, f"{2 * width}x0e", radial=orbits, groups=groups
        )
        self.skips = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in "PQ")
        self.mlps = nn.ModuleList(MLP([width, max(width // 2, 1), width]) for _ in "PQ")
        self.gate = nn.Parameter(torch.ones(width))

    def forward(self, v: Tensor, *, at: Tensor | None = None) -> Tensor:
        rows, z = v.flatten(0, -2), self._convolve(v, at)
        rows = rows if at is None else rows.index_select(0, at)
        blocks = zip(*(row_blocks(x, rows.shape[1]) for x in (rows, z)), strict=True)
        out = join([self._pointwise(x, part) for x, part in blocks])
        return out.view(v.shape) if at is None else out

    def _convolve(self, v: Tensor, at: Tensor | None) -> Tensor:
        if at is None:
            return self.conv(v).flatten(0, -2)
        if not is_eager_cpu(v):
            return self.conv(v).flatten(0, -2).index_select(0, at)
        rows, *indices = torch.unravel_index(at, v.shape[:-1])
        planes = []
        for index in indices:
            used, place = index.unique(return_inverse=True)
            planes.append(used)
            rows = rows * len(used) + place
        return self.conv(v, cells=planes).flatten(0, -2).index_select(0, rows)

    def _pointwise(self, v: Tensor, z: Tensor) -> Tensor:
        hidden, (p, q) = [], (cast(MLP, mlp).layers for mlp in self.mlps)
        parts = z.unflatten(1, (self.groups, 2, -1)).unbind(2)
        layer = linear_of_gelu if self.activation else linear
        for part, skip, inner in zip(parts, self.skips, (p[0], q[0]), strict=True):
            x = linear(v, cast(nn.Linear, skip).weight).view(part.shape)
            x = x.add_(part) if is_plain_eager(x) and not x.requires_grad else x + part
            hidden.append(layer(x.flatten(1), inner.weight, inner.bias))
        outer = torch.cat([p[1].weight, -q[1].weight], 1), p[1].bias - q[1].bias
        y = add_product(linear_of_gelu(torch.cat(hidden, 1), *outer), self.gate, v)
        return gelu_of_fresh(y) if self.activation else y
