"""From features of any irreps to scalars and vectors."""

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from ._copies import irrep_columns
from ._mlp import MLP
from ._perceptron import Geometric, columns, from_columns, scalars_and_vectors
from ._polynomial import Polynomial

_PRODUCTS = 4  # scalars, and vectors, made from the inputs that are neither


class Embedding(nn.Module):
    r"""Lift a point's features, beside scalars and vectors that describe where it is.

    .. math:: s' = \mathrm{MLP}(s,\ v_i \cdot v_j),\qquad v' = W v

    Other irreps first become scalars and vectors, through products with each other and with the
    description. Equivariant under O(3). Maps features ``(N, irreps_in.dim)`` and a
    :class:`Geometric` description to :class:`Geometric` features with ``irreps_out``.

    Parameters
    ----------
    irreps_in, irreps_out, description : Irreps or str
        Any irreps in; scalars (``0e``) and then vectors (``1o``) for the other two.
    anchors : int
        Dot products are taken of every vector with this many of the description's first.
    hidden : int
        The width of the MLP.

    Examples
    --------
    >>> where = Geometric(torch.ones(7, 1), torch.ones(7, 3, 2))
    >>> embedding = Embedding("0e + 2e", "8x0e + 4x1o", description="0e + 2x1o", anchors=1)
    >>> embedding(torch.ones(7, 6), where).vectors.shape
    torch.Size([7, 3, 4])
    """

    plain: Tensor
    maps = None  # it needs a description, so it cannot be in a Sequential

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        *,
        description: Irreps | str,
        anchors: int,
        hidden: int = 96,
    ) -> None:
        super().__init__()
        self.irreps_in, self.irreps_out = Irreps(irreps_in), Irreps(irreps_out)
        self.description = description = Irreps(description)
        self.anchors = anchors
        for irreps in (description, self.irreps_out):
            scalars_and_vectors(irreps)
        plain = torch.cat([irrep_columns(irreps_in, kind).flatten() for kind in ("0e", "1o")])
        self.register_buffer("plain", plain, persistent=False)
        self._scalars = self.irreps_in.count("0e")
        scalars = description.count("0e") + self._scalars
        vectors = description.count("1o") + self.irreps_in.count("1o")
        self.products = None
        if len(plain) < self.irreps_in.dim:
            self.products = Polynomial(
                description + self.irreps_in,
                f"{_PRODUCTS}x0e + {_PRODUCTS}x1o",
                depth=max(2, self.irreps_in.lmax - 1),
                channels=_PRODUCTS,
            )
            scalars, vectors = scalars + _PRODUCTS, vectors + _PRODUCTS
        self.mlp = MLP([scalars + vectors * anchors, hidden, self.irreps_out.count("0e")])
        self.mix = nn.Parameter(torch.randn(self.irreps_out.count("1o"), vectors) / vectors**0.5)

    def forward(self, features: Tensor, description: Geometric) -> Geometric:
        parts = [Geometric.split(features.index_select(1, self.plain), self._scalars)]
        if self.products is not None:
            products = self.products(torch.cat([description.flat(), features], 1))
            parts.append(Geometric.split(products.to(features.dtype), _PRODUCTS))
        scalars, vectors = description.beside(*parts)
        along = vectors.permute(2, 1, 0)
        dots = torch.cat([(along * along[i]).sum(1) for i in range(self.anchors)] or [along[:0, 0]])
        mixed = from_columns(self.mix @ columns(vectors))
        return Geometric(self.mlp(torch.cat([scalars, dots.T], 1)), mixed)
