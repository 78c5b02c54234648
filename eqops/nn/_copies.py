"""Tables that relate the columns of a feature to the copies of irreps in it."""

import torch
from e3nn.o3 import Irrep, Irreps
from torch import Tensor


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
    irrep = Irrep(irrep)
    held = [kind == irrep for copies, kind in Irreps(irreps) for _ in range(copies * kind.dim)]
    return torch.tensor(held, dtype=torch.bool).nonzero().view(-1, irrep.dim)


def spread(values: Tensor, columns: Tensor, width: int) -> Tensor:
    """Place the last axis of ``values`` in ``columns`` of otherwise zero rows."""
    return values.new_zeros(*values.shape[:-1], width).index_copy(-1, columns, values)
