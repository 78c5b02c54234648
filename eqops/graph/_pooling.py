"""Choosing a coarser cloud, and reducing values onto it."""

import functools
from typing import Literal

import torch
from torch import Tensor

from .._checks import check_points, check_rows, shape_index
from .._extras import require
from ._radius import Backend, uses_pyg

_REDUCTIONS = {"sum": "sum", "mean": "mean", "max": "amax", "min": "amin"}


def farthest_points(
    pos: Tensor, count: int, *, batch: Tensor | None = None, backend: Backend = "default"
) -> Tensor:
    """Choose ``count`` points of each shape, each the farthest from those before it.

    A shape's first point starts its list. The choice is invariant under E(3) unless distances
    tie, as they do on a regular grid. Time grows as points times ``count``.

    Parameters
    ----------
    pos : Tensor
        ``(N, 3)``, or ``(N, 2)`` in a plane.
    batch : Tensor, optional
        ``(N,)``, the number of each point's shape.
    backend : {"default", "pyg"}
        PyTorch or torch-cluster. The results are equal.

    Returns
    -------
    Tensor
        ``(shapes * count,)`` row numbers, shape by shape in the order of choice.

    Examples
    --------
    >>> farthest_points(torch.arange(9.0)[:, None].expand(9, 3), 3)
    tensor([0, 8, 4])
    """
    sample = _torch_cluster if uses_pyg(backend) else _greedy
    check_points(pos, ndim=None)
    batch, shapes = shape_index(batch, pos)
    chosen = []
    for shape in range(shapes):
        rows = (batch == shape).nonzero()[:, 0]
        if not 1 <= count <= len(rows):
            raise ValueError(
                f"count={count}, but shape {shape} has {len(rows)} points. Ask for 1 to that many."
            )
        chosen.append(rows[sample(pos.detach()[rows].double(), count)])
        if (distinct := len(chosen[-1].unique())) < count:
            raise ValueError(
                f"count={count}, but shape {shape} has only {distinct} distinct points. Ask for "
                "that many or fewer."
            )
    return torch.cat(chosen)


def segment_reduce(
    values: Tensor,
    index: Tensor,
    count: int,
    reduce: Literal["sum", "mean", "max", "min"] = "sum",
    *,
    backend: Backend = "default",
) -> Tensor:
    """Reduce the rows of ``values`` ``(P, ...)`` that share an ``index`` ``(P,)``.

    Returns ``(count, ...)``, with zeros for an empty segment. Sums and means are equivariant
    for any irreps, maxima and minima only for scalars. ``backend="pyg"`` uses torch-scatter.

    Examples
    --------
    >>> segment_reduce(torch.tensor([1.0, 5, 3]), torch.tensor([2, 0, 2]), 3, "mean")
    tensor([5., 0., 2.])
    """
    if reduce not in _REDUCTIONS:
        raise ValueError(f"reduce={reduce!r} is unknown. Pass one of {list(_REDUCTIONS)}.")
    if index.ndim != 1 or index.is_floating_point():
        raise ValueError(
            f"index has shape {tuple(index.shape)} and dtype {index.dtype}. Pass one integer for "
            "each row of values."
        )
    if reduce == "mean" and not values.is_floating_point():
        raise ValueError(f"A mean of {values.dtype} would be rounded down. Pass values.float().")
    check_rows(values, len(index), "values", of="indices")
    if len(index) and not 0 <= index.min() <= index.max() < count:
        raise ValueError(
            f"index runs from {index.min()} to {index.max()}, but there are {count} segments. "
            f"Number them from 0 to {count - 1}."
        )
    if uses_pyg(backend):
        scatter = require("torch_scatter", "pyg").scatter
        return scatter(values, index.long(), 0, dim_size=count, reduce=reduce)
    index = index.long().view(-1, *[1] * (values.ndim - 1)).expand_as(values)
    zeros = values.new_zeros(count, *values.shape[1:])
    return zeros.scatter_reduce(0, index, values, _REDUCTIONS[reduce], include_self=reduce == "sum")


def _greedy(pos: Tensor, count: int) -> Tensor:
    columns = pos.T.contiguous()
    offsets, nearest = torch.empty_like(columns), torch.full_like(columns[0], torch.inf)
    chosen = [pos.new_zeros(1, dtype=torch.long)]
    for _ in range(count - 1):
        squares = torch.sub(columns, columns.index_select(1, chosen[-1]), out=offsets).square_()
        nearest.clamp_(max=functools.reduce(Tensor.add_, squares))
        chosen.append(nearest.max(0, keepdim=True).indices)
    return torch.cat(chosen)


def _torch_cluster(pos: Tensor, count: int) -> Tensor:
    cluster = require("torch_cluster", "pyg")
    # It takes a ratio and rounds in float32, so ask for one more than is needed.
    return cluster.fps(pos, ratio=(count + 1) / len(pos), random_start=False)[:count]
