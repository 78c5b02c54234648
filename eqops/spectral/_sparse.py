"""Products with a fixed sparse matrix, differentiable to any order."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class _Rows(NamedTuple):
    columns: Tensor
    offsets: Tensor
    values: Tensor


class Sparse(NamedTuple):
    """A matrix stored by rows, beside its transpose for the backward pass."""

    rows: _Rows
    transposed: _Rows


def sparse_matrix(rows: Tensor, columns: Tensor, values: Tensor, shape: tuple[int, int]) -> Sparse:
    """Collect entries from tensors that broadcast together. Repeated entries add up."""
    rows, columns, values = (t.flatten() for t in torch.broadcast_tensors(rows, columns, values))
    used = values.nonzero()[:, 0]
    rows, columns, values = rows[used].int(), columns[used].int(), values[used]
    return Sparse(
        _by_rows(rows, columns, values, shape[0]), _by_rows(columns, rows, values, shape[1])
    )


def transpose(matrix: Sparse) -> Sparse:
    """The transposed matrix, sharing memory."""
    return Sparse(matrix.transposed, matrix.rows)


def multiply(matrix: Sparse, x: Tensor) -> Tensor:
    """``matrix @ x`` for a dense 2D ``x``."""
    product = _Product if torch.compiler.is_compiling() else _EagerProduct
    return product.apply(x, *matrix.rows, *matrix.transposed)


def _by_rows(rows: Tensor, columns: Tensor, values: Tensor, count: int) -> _Rows:
    order = rows.argsort(stable=True)
    lengths = rows.bincount(minlength=count)
    return _Rows(columns[order], (lengths.cumsum(0) - lengths).int(), values[order])


class _Product(torch.autograd.Function):
    """``embedding_bag`` is the fastest such product, but has a slow backward and no second one."""

    @staticmethod
    def forward(
        x: Tensor,
        columns: Tensor,
        offsets: Tensor,
        values: Tensor,
        columns_t: Tensor,
        offsets_t: Tensor,
        values_t: Tensor,
    ) -> Tensor:
        return F.embedding_bag(
            columns, x.contiguous(), offsets, mode="sum", per_sample_weights=values.to(x.dtype)
        )

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        ctx.matrix = Sparse(_Rows(*inputs[1:4]), _Rows(*inputs[4:]))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return multiply(transpose(ctx.matrix), grad), *[None] * 6


class _EagerProduct(_Product):
    """Adds the rules for ``torch.func``, which the compiler refuses to trace."""

    @staticmethod
    def forward(x: Tensor, *matrix: Tensor) -> Tensor:
        return _Product.forward(x.detach(), *matrix)  # or it prepares its own backward as well

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: Tensor) -> Tensor:
        return multiply(ctx.matrix, tangent)

    @staticmethod
    def vmap(info: Any, dims: tuple[int, ...], x: Tensor, *matrix: Tensor) -> tuple[Tensor, int]:
        x = x.movedim(dims[0], 1)
        return _EagerProduct.apply(x.flatten(1), *matrix).unflatten(1, x.shape[1:]), 1
