"""Multiplying modes, sorted by orbit, by the weights of their orbits."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .._compute.dense import join
from .._compute.eager import is_plain_eager
from .._compute.matmul import matmul

Buckets = list[tuple[int, int]]  # the number of orbits in each, and their padded size


def mix(
    inputs: list[Tensor], weights: list[Tensor], tables: list[Tensor], buckets: Buckets
) -> Tensor:
    """Sum the paths into one block of the output.

    Each path has an input ``(rows, batch, copies)`` whose rows run over orbits, then groups; a
    weight ``(functions, groups, copies in, copies out)``; and a table that gives each orbit the
    number of its weight, or the values of the functions.
    """
    z = join(inputs, 2)
    w = join([_at_orbits(*pair) for pair in zip(weights, tables, strict=True)], 2)
    if z.shape[2] > w.shape[2] or w.shape[1:] == (1, 1, 1):
        pieces = zip(_row_buckets(z, buckets), w.split(_counts(buckets)), strict=True)
        return join([_depthwise(*piece) for piece in pieces], 0).view(*z.shape[:2], -1)
    buckets = [(orbits * w.shape[1], size) for orbits, size in buckets]
    product = _Grouped.apply if is_plain_eager(z) else _grouped
    return product(z, w.flatten(0, 1), buckets)


def _at_orbits(weight: Tensor, table: Tensor) -> Tensor:
    if table.is_floating_point():
        return (table @ weight.flatten(1)).unflatten(1, weight.shape[1:])
    return weight.index_select(0, table)


def _counts(buckets: Buckets) -> list[int]:
    return [count for count, _ in buckets]


def _row_buckets(z: Tensor, buckets: Buckets) -> list[Tensor]:
    """For each bucket, ``(orbits, rows of an orbit, copies)``."""
    slots = [count * size for count, size in buckets]
    pieces = z.split([n * (z.shape[0] // sum(slots)) for n in slots])
    return [x.view(n, -1, z.shape[2]) for x, n in zip(pieces, _counts(buckets), strict=True)]


def _grouped(z: Tensor, w: Tensor, buckets: Buckets) -> Tensor:
    factors = _row_buckets(z, buckets), w.split(_counts(buckets))
    return _joined_products(*factors, shape=(*z.shape[:2], w.shape[2]))


class _Grouped(torch.autograd.Function):
    """:func:`_grouped`, without the copies that join the buckets and their gradients."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, w: Tensor, buckets: Buckets) -> Tensor:
        ctx.buckets = buckets
        ctx.save_for_backward(z, w)
        return _grouped(z, w, buckets)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        (z, w), buckets, grad = ctx.saved_tensors, ctx.buckets, grad.contiguous()
        for_z, for_w, _ = ctx.needs_input_grad
        factors = [x.mT for x in _row_buckets(z, buckets)], _row_buckets(grad, buckets)
        return (
            _grouped(grad, w.mT, buckets) if for_z else None,
            _joined_products(*factors, shape=w.shape) if for_w else None,
            None,
        )


def _joined_products(
    lefts: Sequence[Tensor], rights: Sequence[Tensor], shape: Sequence[int]
) -> Tensor:
    pairs = list(zip(lefts, rights, strict=True))
    if torch.is_grad_enabled() or not all(map(is_plain_eager, pairs[0])):
        return join([matmul(*pair).view(-1) for pair in pairs], 0).view(shape)
    out = lefts[0].new_empty(shape)
    parts = out.view(-1).split([a.shape[0] * a.shape[1] * b.shape[2] for a, b in pairs])
    for (a, b), part in zip(pairs, parts, strict=True):
        matmul(a, b, out=part.view(*a.shape[:2], b.shape[2]))
    return out


def _depthwise(z: Tensor, w: Tensor) -> Tensor:
    """Groups of one channel lie along the columns of ``z``, as (path, group)."""
    w = w.permute(0, 3, 2, 1).contiguous()
    return (z.view(w.shape[0], -1, *w.shape[2:]) * w).sum(2).flatten(0, 1)
