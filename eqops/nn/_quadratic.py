"""The tensor-product nonlinearity."""

from itertools import combinations_with_replacement
from typing import Any

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._compute.constant import Constant
from .._compute.dense import join, row_blocks
from ..groups import as_irreps, clebsch_gordan, ndim_of
from ._columns import Columns, blocks_of, from_columns, to_columns
from ._copies import check_features
from ._linear import Linear


class Quadratic(nn.Module):
    r"""A linear map of the features and of their tensor products with each other.

    .. math:: y = W \big[\, x,\; C\,(A x)_c \otimes (B x)_c \,\big]

    A and B are learned linear maps to ``channels`` copies of each input irrep, and C holds the
    Clebsch-Gordan coefficients. Unlike a gate, this makes new irreps: dot products, cross
    products and outer products. Equivariant under O(3). Maps ``(..., irreps_in.dim)`` to
    ``(..., irreps_out.dim)``.

    Parameters
    ----------
    irreps_in, irreps_out : Irreps or str
        Every irrep of the output must be an input, or in the product of two.
    channels : int
        How many products are taken for each pair of irreps.
    ndim : int, optional
        2 reads the irreps in a plane, as :func:`~eqops.groups.as_irreps` describes.

    Examples
    --------
    >>> Quadratic("2x1o", "0e + 1e + 2e")(torch.ones(7, 6)).shape
    torch.Size([7, 9])
    """

    keywords = ()

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        *,
        channels: int = 8,
        ndim: int | None = None,
    ) -> None:
        super().__init__()
        ndim = ndim_of(irreps_in, irreps_out, ndim=ndim)
        self.irreps_in, self.irreps_out = as_irreps(irreps_in, ndim), as_irreps(irreps_out, ndim)
        if channels < 1:
            raise ValueError(f"channels={channels} leaves no products. Pass 1 or more.")
        kinds = [irrep for _, irrep in self.irreps_in.regroup()]
        wanted = [irrep for _, irrep in self.irreps_out.regroup()]
        self._pairs: list[tuple[str, str, dict[str, int]]] = []
        self.couplings: Any = nn.ModuleList()
        products = []
        for a, b in combinations_with_replacement(kinds, 2):
            if results := [c for c in a * b if c in wanted]:
                tables = [c.dim**0.5 * clebsch_gordan(a, b, c) for c in results]
                self.couplings.append(Constant(torch.cat(tables, -1).flatten(0, 1).T))
                self._pairs.append((str(a), str(b), {str(c): c.dim for c in results}))
                products += [(channels, c) for c in results]
        for irrep in wanted:
            if irrep not in kinds and (channels, irrep) not in products:
                raise ValueError(
                    f"No path leads from {self.irreps_in} to the output {irrep}: it is neither an "
                    "input nor in the product of two. Add irreps to the input, or stack two layers."
                )
        factors = Irreps([(2 * channels, irrep) for irrep in kinds])
        self.factors = Linear(self.irreps_in, factors, bias=False)
        self.mix = Linear(self.irreps_in + Irreps(products), self.irreps_out)
        self._width = self.mix.irreps_in.dim
        self._blocks_in, self._blocks_out = blocks_of(self.irreps_in), blocks_of(self.irreps_out)

    def forward(self, x: Tensor) -> Tensor:
        check_features(x, self.irreps_in)
        blocks = row_blocks(x.reshape(-1, x.shape[-1]), 2 * self._width)
        parts = [self._on_columns(to_columns(rows, self._blocks_in)) for rows in blocks]
        y = join([from_columns(part, self._blocks_out).contiguous() for part in parts])
        return y.view(*x.shape[:-1], y.shape[-1])

    def _on_columns(self, x: Columns) -> Columns:
        factors = {name: both.chunk(2) for name, both in self.factors._on_columns(x).items()}
        terms = {name: [block] for name, block in x.items()}
        for (a, b, results), coupling in zip(self._pairs, self.couplings, strict=True):
            left, right = factors[a][0], factors[b][1]
            if a == "0e":  # its coupling is the identity
                products: Any = [left * right]
            else:
                outer = (left[:, :, None] * right[:, None]).flatten(1, 2)
                table = coupling.like(outer).expand(outer.shape[0], -1, -1)
                products = torch.bmm(table, outer).split(list(results.values()), 1)
            for name, product in zip(results, products, strict=True):
                terms[name] = [*terms.get(name, []), product]
        return self.mix._on_columns({name: join(each) for name, each in terms.items()})
