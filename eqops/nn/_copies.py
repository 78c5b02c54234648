"""Tables that relate the columns of a feature to the copies of irreps in it."""

import torch
from e3nn.o3 import Irrep, Irreps
from torch import Tensor

from .._checks import check_width
from ..groups import as_irreps, ndim_of


def copy_of_column(irreps: Irreps) -> Tensor:
    """For each column, the number of the copy that it belongs to."""
    dims = [irrep.dim for copies, irrep in irreps for _ in range(copies)]
    return torch.repeat_interleave(torch.tensor(dims, dtype=torch.long))


def irrep_columns(irreps: Irreps | str, irrep: Irrep | str) -> Tensor:
    """The columns ``(copies, 2l + 1)`` that hold one irrep, wherever it stands in ``irreps``.

    Examples
    --------
    >>> irrep_columns("1o + 0e + 1o", "1o").tolist()
    [[0, 1, 2], [4, 5, 6]]
    """
    irreps = as_irreps(irreps)
    irrep = as_irreps(Irrep(irrep), ndim_of(irreps))[0].ir
    held = [kind == irrep for copies, kind in irreps for _ in range(copies * kind.dim)]
    return torch.tensor(held, dtype=torch.bool).nonzero().view(-1, irrep.dim)


def check_features(x: Tensor, irreps: Irreps, name: str = "features") -> None:
    """Require real numbers, since a layer computes in their dtype, and a last axis of irreps."""
    check_width(x, irreps, name)
    if not x.is_floating_point():
        raise ValueError(f"{name} has dtype {x.dtype}, but features are real. Pass x.float().")


def spread(values: Tensor, columns: Tensor, width: int) -> Tensor:
    """Place the last axis of ``values`` in ``columns`` of otherwise zero rows."""
    return values.new_zeros(*values.shape[:-1], width).index_copy(-1, columns, values)
