"""The tensor-product nonlinearity."""

from itertools import combinations_with_replacement

import torch
from e3nn.o3 import Irreps, wigner_3j
from torch import Tensor, nn

from .._constant import Constant
from ..groups import split_irreps
from ._linear import Linear


class Quadratic(nn.Module):
    r"""A linear map of the features and of their tensor products with each other.

    .. math:: y = W \big[\, x,\; C\,(A x)_c \otimes (B x)_c \,\big]

    A and B are learned linear maps to ``channels`` copies of each input irrep, and C holds the
    Clebsch-Gordan coefficients. Unlike a gate, this makes new irreps: dot products, cross
    products and outer products. Exact under O(3). Maps ``(..., irreps_in.dim)`` to
    ``(..., irreps_out.dim)``.

    Parameters
    ----------
    irreps_in, irreps_out : Irreps or str
        Every irrep of the output must be an input, or in the product of two.
    channels : int
        How many products are taken for each pair of irreps.

    Examples
    --------
    >>> Quadratic("2x1o", "0e + 1e + 2e")(torch.ones(7, 6)).shape
    torch.Size([7, 9])
    """

    def __init__(
        self, irreps_in: Irreps | str, irreps_out: Irreps | str, *, channels: int = 8
    ) -> None:
        super().__init__()
        self.irreps_in, self.irreps_out = Irreps(irreps_in), Irreps(irreps_out)
        if channels < 1:
            raise ValueError(f"channels={channels} leaves no products. Pass 1 or more.")
        kinds = [irrep for _, irrep in self.irreps_in.regroup()]
        wanted = [irrep for _, irrep in self.irreps_out.regroup()]
        self._pairs: list[tuple[int, int, list[int]]] = []
        self.couplings = nn.ModuleList()
        products = []
        for (i, a), (j, b) in combinations_with_replacement(enumerate(kinds), 2):
            if results := [c for c in a * b if c in wanted]:
                tables = [c.dim**0.5 * wigner_3j(a.l, b.l, c.l, torch.float64) for c in results]
                self.couplings.append(Constant(torch.cat(tables, -1).flatten(0, 1).T))
                self._pairs.append((i, j, [c.dim for c in results]))
                products += [(channels, c) for c in results]
        for irrep in wanted:
            if irrep not in kinds and (channels, irrep) not in products:
                raise ValueError(
                    f"No path leads from {self.irreps_in} to the output {irrep}: it is neither an "
                    "input nor in the product of two. Add irreps to the input, or stack two layers."
                )
        self.factors = Linear(self.irreps_in, Irreps([(2 * channels, irrep) for irrep in kinds]))
        self.mix = Linear(self.irreps_in + Irreps(products), self.irreps_out)

    def forward(self, x: Tensor) -> Tensor:
        # Components go first, so that every product runs along whole rows.
        factors = [
            block.unflatten(-2, (2, -1)).movedim((-3, -1), (0, 1)).contiguous().unbind()
            for block in split_irreps(self.factors(x), self.factors.irreps_out)
        ]
        columns = [x]
        for (i, j, dims), coupling in zip(self._pairs, self.couplings, strict=True):
            outer = (factors[i][0][:, None] * factors[j][1]).flatten(0, 1)
            coupled = torch.tensordot(coupling.value, outer, 1)
            columns += [part.movedim(0, -1).flatten(-2) for part in coupled.split(dims)]
        return self.mix(torch.cat(columns, -1))
