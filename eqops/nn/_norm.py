"""The sizes of each point's features, and normalisation by them."""

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._compute.dense import join
from ..groups import as_irreps, ndim_of
from ._copies import check_features, copy_of_column


class Norm(nn.Module):
    r"""Divide each point's features by their root mean square, with a gain for each copy.

    .. math:: y_{um} = \gamma_u\, x_{um} / \sqrt{\operatorname{mean}(x^2) + \epsilon}

    All irreps share the divisor, so a vector that symmetry makes zero stays zero instead of
    being raised from rounding noise. No statistics pass between points, so a batch equals the
    loop. Equivariant under O(3). Keeps the shape ``(..., irreps.dim)``.

    Parameters
    ----------
    irreps : Irreps or str
        The input, and so the output.
    eps : float
        Keeps the layer smooth at zero.
    ndim : int, optional
        2 reads the irreps in a plane, as :func:`~eqops.groups.as_irreps` describes.

    Examples
    --------
    >>> Norm("0e + 1o")(torch.tensor([0.0, 0, 0, 7])).detach()
    tensor([0.0000, 0.0000, 0.0000, 2.0000])
    """

    keywords = ()
    copy: Tensor

    def __init__(self, irreps: Irreps | str, *, eps: float = 1e-5, ndim: int | None = None) -> None:
        super().__init__()
        self.irreps_in = self.irreps_out = as_irreps(irreps, ndim)
        self.eps = eps
        self.gain = nn.Parameter(torch.ones(self.irreps_in.num_irreps))
        self.register_buffer("copy", copy_of_column(self.irreps_in), persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        check_features(x, self.irreps_in)
        scale = ((x * x).mean(-1, keepdim=True) + self.eps).rsqrt()
        return x * scale * self.gain[self.copy].to(x.dtype)

    def extra_repr(self) -> str:
        return str(self.irreps_in)


class InvariantNorms(nn.Module):
    r"""The Euclidean norm of each copy of an irrep, as a scalar.

    .. math:: y_u = \sqrt{\textstyle\sum_m x_{um}^2}

    Invariant under O(3). At zero the norm is zero, and so are its derivatives. Maps
    ``(..., irreps.dim)`` to ``(..., irreps.num_irreps)``.

    Parameters
    ----------
    irreps : Irreps or str
    squared : bool
        Leave out the root, which makes the layer smooth at zero.
    ndim : int, optional
        2 reads the irreps in a plane, as :func:`~eqops.groups.as_irreps` describes.

    Examples
    --------
    >>> InvariantNorms("0o + 1o")(torch.tensor([-2.0, 0, 3, 4]))
    tensor([2., 5.])
    """

    keywords = ()

    def __init__(
        self, irreps: Irreps | str, *, squared: bool = False, ndim: int | None = None
    ) -> None:
        super().__init__()
        self.irreps_in, self.squared = as_irreps(irreps, ndim), squared
        if not self.irreps_in.dim:
            raise ValueError("irreps is empty. Pass at least one irrep.")
        self.irreps_out = as_irreps(f"{self.irreps_in.num_irreps}x0e", ndim_of(self.irreps_in))
        self._blocks = [(copies, irrep.dim) for copies, irrep in self.irreps_in.simplify()]

    def forward(self, x: Tensor) -> Tensor:
        check_features(x, self.irreps_in)
        blocks = x.split([copies * dim for copies, dim in self._blocks], -1)
        shaped = zip(blocks, self._blocks, strict=True)
        return join([self._norms(block.unflatten(-1, shape)) for block, shape in shaped], -1)

    def _norms(self, x: Tensor) -> Tensor:
        if x.shape[-1] == 1 and not self.squared:
            return x.squeeze(-1).abs()
        x, dtype = x.to(torch.promote_types(x.dtype, torch.float32)), x.dtype
        squares = squared_lengths(x)
        if self.squared:
            return squares.to(dtype)
        zero = squares == 0  # where the root's derivative would be infinite
        return squares.masked_fill(zero, 1).sqrt().masked_fill(zero, 0).to(dtype)

    def extra_repr(self) -> str:
        return str(self.irreps_in)


def squared_lengths(vectors: Tensor) -> Tensor:
    """Over the last axis. A reduction over so short an axis would take several times as long."""
    first, *rest = vectors.square().unbind(-1)
    return sum(rest, first)
