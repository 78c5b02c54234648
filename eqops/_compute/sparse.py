"""A sparse matrix product that never holds a tensor of pairs by channels."""

import math
import warnings
from functools import cache
from inspect import signature
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from .._checks import check_rows
from .eager import is_plain_eager

MAX_PAIRS = 2**31 - 1  # indices are int32, which halves the memory of a graph
_FUSED_DOTS: Any = getattr(torch.ops.aten, "_embedding_bag_per_sample_weights_backward", None)


class Pairs(NamedTuple):
    """Where a sparse matrix has entries, listed by row and again by column.

    It holds only int32 tensors, so it passes through ``torch.compile`` and ``torch.export``.
    Make one with :meth:`from_sorted`, and multiply with :func:`sparse_product`.

    Attributes
    ----------
    rows, columns : Tensor
        ``(pairs,)``, with ``rows`` ascending.
    row_starts, column_starts : Tensor
        Where each row begins in that list, and each column in ``by_column``; then ``pairs``.
    by_column : Tensor
        ``(pairs,)``, the permutation that sorts the list by column.
    reordered_rows : Tensor
        ``rows[by_column]``.
    """

    rows: Tensor
    columns: Tensor
    row_starts: Tensor
    column_starts: Tensor
    by_column: Tensor
    reordered_rows: Tensor

    @classmethod
    def from_sorted(cls, rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> "Pairs":
        """List the entries of a matrix of this ``shape``. ``rows`` must be ascending."""
        if not torch.compiler.is_compiling():
            _check_entries(rows, columns, shape)
        rows = rows.int()
        return index_pairs(rows, columns.int(), _starts(rows, shape[0]), shape[1])

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns."""
        return self.row_starts.size(0) - 1, self.column_starts.size(0) - 1


def index_pairs(rows: Tensor, columns: Tensor, row_starts: Tensor, width: int) -> Pairs:
    """Complete an int32 listing by row, which is taken on trust, with the listing by column."""
    narrow = not torch.compiler.is_compiling() and width <= 2**15  # halves a radix sort's passes
    order = (columns.short() if narrow else columns).argsort(stable=True).int()
    column_starts = _starts(columns, width)
    return Pairs(rows, columns, row_starts, column_starts, order, rows.index_select(0, order))


def equal_rows(columns: Tensor, width: int) -> Pairs:
    """The pairs of a matrix whose rows each have their entries at a row of ``columns``."""
    count, each = columns.shape
    rows = torch.arange(count + 1, dtype=torch.int32, device=columns.device)
    listed = rows[:-1, None].expand(-1, each).flatten()
    return index_pairs(listed, columns.flatten(), each * rows, width)


def sparse_product(
    pairs: Pairs,
    weights: Tensor | None,
    values: Tensor,
    *,
    transpose: bool = False,
    reordered: Tensor | None = None,
) -> Tensor:
    r"""Multiply ``values`` by the matrix with entries ``weights`` at ``pairs``, or its transpose.

    .. math:: y_i = \sum_{p:\ \mathrm{rows}_p = i} w_p\, x_{\mathrm{columns}_p}

    It is differentiable to any order in ``weights`` and ``values``. Sums are taken in float32 at
    least, also under autocast, and in a fixed order.

    Parameters
    ----------
    pairs : Pairs
    weights : Tensor or None
        ``(pairs,)``, in the order of ``pairs.rows`` whether transposed or not. None means ones.
    values : Tensor
        ``(columns, ...)``, giving ``(rows, ...)``; the reverse if ``transpose``.
    reordered : Tensor, optional
        ``weights[pairs.by_column]``, to spare each transposed product from gathering them again.

    Examples
    --------
    >>> pairs = Pairs.from_sorted(torch.tensor([0, 0, 1]), torch.tensor([0, 2, 1]), (2, 3))
    >>> sparse_product(pairs, torch.tensor([1.0, 2.0, 3.0]), torch.tensor([1.0, 10.0, 100.0]))
    tensor([201.,  30.])
    """
    count, expected = pairs.shape[::-1] if transpose else pairs.shape
    if values.shape[0] != expected:
        raise ValueError(f"values has shape {tuple(values.shape)}, but must have {expected} rows.")
    dtype = torch.promote_types(values.dtype, torch.float32)
    if weights is not None:
        if not torch.compiler.is_compiling():
            check_rows(weights, len(pairs.rows), "weights", "pairs")
        dtype = torch.promote_types(weights.dtype, dtype)
        weights = weights.to(dtype)
    flat = values.reshape(expected, math.prod(values.shape[1:]))  # batched gradients cannot flatten
    out = _product(weights, flat.to(dtype), pairs, transpose, reordered)
    return out.view(count, *values.shape[1:])


def _product(
    weights: Tensor | None,
    values: Tensor,
    pairs: Pairs,
    transpose: bool,
    reordered: Tensor | None = None,
) -> Tensor:
    given = weights, values, pairs, transpose, reordered
    if all(x is None or (is_plain_eager(x) and not x.requires_grad) for x in (weights, values)):
        return _Product.forward(*given)  # apply can take as long again
    return (_Product if torch.compiler.is_compiling() else _EagerProduct).apply(*given)


class _Product(torch.autograd.Function):
    """``embedding_bag``, which has no second derivative of its own."""

    @staticmethod
    def forward(
        weights: Tensor | None,
        values: Tensor,
        pairs: Pairs,
        transpose: bool,
        reordered: Tensor | None,
    ) -> Tensor:
        sources, starts = pairs.columns, pairs.row_starts
        if transpose:
            sources, starts = pairs.reordered_rows, pairs.column_starts
            if reordered is not None:
                weights = reordered.to(values.dtype)
            elif weights is not None:
                weights = weights.index_select(0, pairs.by_column)
        if values.shape[1] == 0:
            return values.new_zeros(starts.size(0) - 1, 0)
        double = values.dtype == torch.float64 and values.is_cpu
        if double and all(is_plain_eager(x) for x in (values, weights) if x is not None):
            return _by_csr(starts, sources, weights, values)
        return embedding_bag(
            sources,
            _plain(values),
            starts,
            mode="sum",
            per_sample_weights=None if weights is None else _plain(weights),
            include_last_offset=True,
        )

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        weights, values, ctx.pairs, ctx.transpose, ctx.reordered = inputs
        # Each factor is needed only for the other's gradient.
        for_weights, for_values = ctx.needs_input_grad[:2]
        ctx.save_for_backward(weights if for_values else None, values if for_weights else None)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        weights, values = ctx.saved_tensors
        grad_weights = grad_values = None
        if values is not None:
            left, right = (values, grad) if ctx.transpose else (grad, values)
            dots = _PairDots if torch.compiler.is_compiling() else _EagerPairDots
            grad_weights = dots.apply(left, right, ctx.pairs)
        if ctx.needs_input_grad[1]:
            grad_values = _product(weights, grad, ctx.pairs, not ctx.transpose, ctx.reordered)
        return grad_weights, grad_values, None, None, None


class _EagerProduct(_Product):
    """Adds the rules for ``torch.func``, which the compiler refuses to trace."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        _Product.setup_context(ctx, inputs, output)
        ctx.save_for_forward(*inputs[:2])

    @staticmethod
    def jvp(ctx: Any, d_weights: Tensor | None, d_values: Tensor, *_: object) -> Tensor:
        weights, values = ctx.saved_tensors
        out = _product(weights, d_values, ctx.pairs, ctx.transpose)
        if d_weights is None:
            return out
        return out + _product(d_weights, values, ctx.pairs, ctx.transpose)

    @staticmethod
    def vmap(info: Any, dims: tuple, weights: Tensor, values: Tensor, *rest: Any) -> tuple:
        if dims[0] is None:  # one matrix for all: the batch is just more channels
            values = values.movedim(dims[1], 1)
            return _product(weights, values.flatten(1), *rest).unflatten(1, values.shape[1:]), 1
        each = [values] * info.batch_size if dims[1] is None else values.unbind(dims[1])
        factors = zip(weights.unbind(dims[0]), each, strict=True)
        return torch.stack([_product(w, x, *rest) for w, x in factors]), 0


class _PairDots(torch.autograd.Function):
    """The dot product of ``left[row]`` and ``right[column]`` for every pair."""

    @staticmethod
    def forward(left: Tensor, right: Tensor, pairs: Pairs) -> Tensor:
        if _FUSED_DOTS is None:
            ends = left.index_select(0, pairs.rows), right.index_select(0, pairs.columns)
            return (ends[0] * ends[1]).sum(1)
        rows = pairs.rows.contiguous()
        return _FUSED_DOTS(
            left.contiguous(), right.contiguous(), pairs.columns, pairs.row_starts, rows, 0
        )

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        left, right, ctx.pairs = inputs
        ctx.save_for_backward(left, right)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        left, right = ctx.saved_tensors
        grad_left = _product(grad, right, ctx.pairs, False)
        return grad_left, _product(grad, left, ctx.pairs, True), None


class _EagerPairDots(_PairDots):
    """Adds the rules for ``torch.func``."""

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        _PairDots.setup_context(ctx, inputs, output)
        ctx.save_for_forward(*inputs[:2])

    @staticmethod
    def jvp(ctx: Any, d_left: Tensor, d_right: Tensor, _: object) -> Tensor:
        (left, right), dots = ctx.saved_tensors, _EagerPairDots.apply
        return dots(d_left, right, ctx.pairs) + dots(left, d_right, ctx.pairs)

    @staticmethod
    def vmap(info: Any, dims: tuple, left: Tensor, right: Tensor, pairs: Pairs) -> tuple:
        ends = [
            [x] * info.batch_size if dim is None else x.unbind(dim)
            for x, dim in zip((left, right), dims, strict=False)
        ]
        return torch.stack([_EagerPairDots.apply(*x, pairs) for x in zip(*ends, strict=True)]), 0


# PyTorch reads the signature on every call, which takes as long as a small product.
for _function in (_Product.forward, _PairDots.forward):
    _function.__signature__ = signature(_function)  # type: ignore[union-attr]


def _plain(x: Tensor) -> Tensor:
    """``x`` contiguous and untracked. Batched gradients are untracked, and cannot be detached."""
    return (x.detach() if x.requires_grad else x).contiguous()


def _by_csr(starts: Tensor, sources: Tensor, weights: Tensor | None, values: Tensor) -> Tensor:
    """The same sums as ``embedding_bag``, which in float64 uses one thread and no vector code."""
    weights = values.new_ones(len(sources)) if weights is None else _plain(weights)
    shape = len(starts) - 1, len(values)
    _spend_beta_warning()
    matrix = torch.sparse_csr_tensor(
        starts, sources.contiguous(), weights, shape, check_invariants=False
    )
    return torch.sparse.mm(matrix, _plain(values), "sum")


@cache
def _spend_beta_warning() -> None:
    """PyTorch warns once that CSR is in beta, which is no concern of our callers."""
    with warnings.catch_warnings(action="ignore"):
        torch.ones(1, 1, device="cpu").to_sparse_csr()


def _starts(index: Tensor, count: int) -> Tensor:
    """For each of 0 to ``count``, how many of ``index`` lie below it."""
    if index.is_cpu and is_plain_eager(index):  # elsewhere its unknown length would stall
        sizes = index.bincount(minlength=count)
    else:
        sizes = index.new_zeros(count).index_add_(0, index, index.new_ones(1).expand_as(index))
    return pad(sizes.cumsum(0, dtype=index.dtype), (1, 0))


def _check_entries(rows: Tensor, columns: Tensor, shape: tuple[int, int]) -> None:
    if rows.ndim != 1 or rows.shape != columns.shape or len(rows) > MAX_PAIRS:
        raise ValueError(
            f"rows has shape {tuple(rows.shape)} and columns {tuple(columns.shape)}, but both "
            f"must be (pairs,), with at most {MAX_PAIRS:,} pairs."
        )
    if len(rows) == 0:
        return
    low, high = columns.aminmax()
    inside = (rows[0] >= 0) & (rows[-1] < shape[0]) & (low >= 0) & (high < shape[1])
    if not inside or (len(rows) > 1 and rows.diff().min() < 0):
        raise ValueError(
            f"rows must be ascending, and every pair inside a matrix of shape {shape}. "
            "Sort the pairs by row, and check the shape."
        )
