"""The Fourier block of the published EqGINO."""

from typing import cast

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._compute.dense import gelu_of_fresh, join, linear, row_blocks
from .._compute.eager import is_eager_cpu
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
    transform is needed. All channels are scalars, and the block is exact under the same group as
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
        weights = self._joined_weights()
        out = join([self._pointwise(x, part, weights) for x, part in blocks])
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

    def _pointwise(self, v: Tensor, z: Tensor, weights: tuple[Tensor, ...]) -> Tensor:
        # Both branches share each product, in the order of z's channels. That takes a third more
        # arithmetic than one branch after the other, but far fewer passes over memory.
        skip, inner, inner_bias, outer, outer_bias = weights
        x = self._activate(linear(v, skip).add_(z))
        x = linear(linear(x, inner, inner_bias, gelu=True), outer, outer_bias)
        return self._activate(x.addcmul_(self.gate, v))

    def _joined_weights(self) -> tuple[Tensor, ...]:
        def like_z(rows: Tensor) -> Tensor:
            return rows.unflatten(0, (2, self.groups, -1)).transpose(0, 1).flatten(0, 2)

        layers = [*self.skips, *(layer for mlp in self.mlps for layer in cast(MLP, mlp).layers)]
        p_skip, q_skip, p_in, p_out, q_in, q_out = cast(list[nn.Linear], layers)
        return (
            like_z(torch.cat([p_skip.weight, q_skip.weight])),
            like_z(torch.block_diag(p_in.weight, q_in.weight).T).T,
            torch.cat([p_in.bias, q_in.bias]),
            torch.cat([p_out.weight, -q_out.weight], 1),
            p_out.bias - q_out.bias,
        )

    def _activate(self, x: Tensor) -> Tensor:
        return gelu_of_fresh(x) if self.activation else x
