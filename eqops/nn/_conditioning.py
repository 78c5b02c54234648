"""Modulation of features by numbers that belong to a whole shape or field."""

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._checks import check_rows, check_width
from ..groups import as_irreps
from ._copies import check_features, copy_of_column, irrep_columns, spread
from ._mlp import MLP


class Conditioning(nn.Module):
    r"""Scale every copy, and shift scalars, by learned functions of scalar conditions.

    .. math:: y_{um} = (1 + \gamma_u(c))\, x_{um} + \beta_u(c), \qquad \beta_u = 0
              \text{ unless } u \text{ is } 0e

    Equivariant under O(3). ``layer(x, conditions, batch)`` keeps the shape of ``x``.
    ``conditions`` is ``(shapes, C)``. Points ``(N, irreps.dim)`` find their row through ``batch``,
    and fields ``(shapes, ..., irreps.dim)`` through their first axis. A single row serves all.

    Parameters
    ----------
    irreps : Irreps or str
        The input, and so the output.
    conditions : int
        The number C of conditions, such as a Reynolds number or a time step.
    hidden : int
        The width of the network that makes the scales and shifts.
    ndim : int, optional
        2 reads the irreps in a plane, as :func:`~eqops.groups.as_irreps` describes.

    Examples
    --------
    >>> layer = Conditioning("0e + 1o", conditions=2)
    >>> layer(torch.ones(3, 4), torch.randn(2, 2), batch=torch.tensor([0, 0, 1])).shape
    torch.Size([3, 4])
    """

    keywords = ("conditions", "batch")
    copy: Tensor
    scalars: Tensor

    def __init__(
        self, irreps: Irreps | str, conditions: int, *, hidden: int = 32, ndim: int | None = None
    ) -> None:
        super().__init__()
        self.irreps_in = self.irreps_out = irreps = as_irreps(irreps, ndim)
        self.register_buffer("copy", copy_of_column(self.irreps_in), persistent=False)
        self.register_buffer("scalars", irrep_columns(irreps, "0e")[:, 0], persistent=False)
        self._outputs = [self.irreps_in.num_irreps, len(self.scalars)]
        self.network = MLP([conditions, hidden, sum(self._outputs)])
        with torch.no_grad():  # start near the identity
            for parameter in self.network.layers[-1].parameters():
                parameter.mul_(0.1)

    def forward(self, x: Tensor, conditions: Tensor, batch: Tensor | None = None) -> Tensor:
        check_features(x, self.irreps_in)
        check_width(conditions, self.network.irreps_in, "conditions")
        if conditions.ndim > 2:
            raise ValueError(f"conditions has shape {tuple(conditions.shape)}. Pass (shapes, C).")
        conditions = torch.atleast_2d(conditions).to(self.network.layers[0].weight.dtype)
        gain, shift = self.network(conditions).to(x.dtype).split(self._outputs, -1)
        gain, shift = 1 + gain[:, self.copy], spread(shift, self.scalars, x.shape[-1])
        if batch is not None:
            check_rows(batch, x.shape[0], "batch")
        if gain.shape[0] == 1:
            return torch.addcmul(shift[0], x, gain[0])
        if batch is not None:
            gain, shift = gain.index_select(0, batch), shift.index_select(0, batch)
        elif gain.shape[0] != x.shape[0]:
            raise ValueError(
                f"conditions has {gain.shape[0]} rows, but features has shape {tuple(x.shape)}. "
                "Pass one row for each field, or batch= to give each point its shape."
            )
        rows = (-1, *[1] * (x.ndim - 2), x.shape[-1])
        return torch.addcmul(shift.view(rows), x, gain.view(rows))
