"""Tables that relate the columns of a feature to the copies of irreps in it."""

import torch
from e3nn.o3 import Irreps
from torch import Tensor


def copy_of_column(irreps: Irreps) -> Tensor:
    """For each column, the number of the copy that it belongs to."""
    dims = [irrep.dim for copies, irrep in irreps for _ in range(copies)]
    return torch.repeat_interleave(torch.tensor(dims, dtype=torch.long))


def scalar_columns(irreps: Irreps) -> Tensor:
    """The columns that hold ``0e``, the only irrep to which a constant may be added."""
    scalar = [irrep.is_scalar() for copies, irrep in irreps for _ in range(copies * irrep.dim)]
    return torch.tensor(scalar, dtype=torch.bool).nonzero()[:, 0]


def spread(values: Tensor, columns: Tensor, width: int) -> Tensor:
    """Place the last axis of ``values`` in ``columns`` of otherwise zero rows."""
    return values.new_zeros(*values.shape[:-1], width).index_copy(-1, columns, values)
