"""Fixed sparse matrices."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from .._compute.sparse import Pairs, sparse_product
from ._axis import linear_map


class Sparse(NamedTuple):
    """A matrix with ``values`` at ``pairs``."""

    pairs: Pairs
    values: Tensor


def sparse_matrix(rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> Sparse:
    """Collect entries from tensors that broadcast together. Repeated entries add up."""
    rows, columns, values = (t.flatten() for t in torch.broadcast_tensors(rows, columns, values))
    used = values.nonzero()[:, 0]
    rows, order = rows[used].int().sort(stable=True)
    return Sparse(Pairs.from_sorted(rows, columns[used[order]], shape), values[used[order]])


def multiply(matrix: Sparse, x: Tensor, *, transpose: bool = False) -> Tensor:
    """Apply the matrix, or its transpose, to the first axis of ``x``."""
    there, back = (partial(_product, matrix, flag) for flag in (transpose, not transpose))
    return linear_map(x, there, back)


def _product(matrix: Sparse, transpose: bool, x: Tensor) -> Tensor:
    pairs = Pairs(*matrix.pairs)  # the compiler cannot read properties of a constant's tuples
    return sparse_product(pairs, matrix.values, x, transpose=transpose).to(x.dtype)
