"""Pairs laid out as dense blocks, for kernels that have many values on each pair."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor

from ..bases import smooth_cutoff

Quadrature = Literal["mean", "sum"]

_FULLNESS = 0.8  # a block's shortest row against its longest
_SMALL_BLOCK = 2**13  # below this many pairs, another block costs more than padding
_EDGE = 0.02  # the total window below which a mean fades out


class Block(NamedTuple):
    """The neighbours ``(targets, width)`` of some targets, padded with pairs of zero weight.

    ``offsets`` ``(targets, width, 3)`` is target minus source, in units of the radius.
    """

    sources: Tensor
    offsets: Tensor
    weights: Tensor


class Neighbourhoods(NamedTuple):
    """The geometry that a steerable layer's ``prepare`` returns.

    It does not depend on the layer's weights or irreps, so layers with the same radius and
    quadrature can share it, over any number of calls.

    Attributes
    ----------
    blocks : tuple of Block
        Targets with about the same number of neighbours.
    places : Tensor
        ``(targets,)``: each target's row among all blocks, or the row after the last if it has no
        neighbours.
    source_count, radius, quadrature
        What it was made for.
    """

    blocks: tuple[Block, ...]
    places: Tensor
    source_count: int
    radius: float
    quadrature: Quadrature


def neighbourhoods(
    targets: Tensor,
    sources: Tensor,
    pairs: tuple[Tensor, Tensor],
    *,
    radius: float,
    weights: Tensor | None,
    quadrature: Quadrature,
) -> Neighbourhoods:
    """Arrange ``pairs`` of rows of ``targets`` and ``sources``, which are sorted by target."""
    rows, columns = pairs
    counts = torch.bincount(rows, minlength=len(targets))
    starts = counts.cumsum(0) - counts
    counts, order = counts.sort(descending=True, stable=True)
    negated, occupied = -counts.cpu(), int(counts.count_nonzero())

    blocks, begin = [], 0
    while begin < occupied:
        width = -int(negated[begin])
        similar = int(torch.searchsorted(negated, -_FULLNESS * width, right=True))
        end = min(max(similar, begin + _SMALL_BLOCK // width), occupied)
        these, length = order[begin:end], counts[begin:end, None]
        along = torch.arange(width, device=rows.device)
        near = columns.take(starts[these, None] + along.minimum(length - 1)).long()
        gathered = sources.index_select(0, near.flatten()).view(-1, width, 3)
        offsets = (targets[these, None] - gathered) / radius
        share = (along < length).to(offsets.dtype)
        share = share if weights is None else share * weights.take(near)
        share = _mean(offsets, share) if quadrature == "mean" else share
        blocks.append(Block(near, offsets, share))
        begin = end
    places = torch.empty_like(order)
    places[order] = torch.arange(len(order), device=order.device).clamp(max=occupied)
    return Neighbourhoods(tuple(blocks), places, len(sources), radius, quadrature)


def _mean(offsets: Tensor, weights: Tensor) -> Tensor:
    """Divide by the mass under the window, and fade out where the last neighbours leave it.

    A plain mean would jump there, so that rounding decided whether a target gets a value.
    """
    window = smooth_cutoff((offsets * offsets).sum(-1), 1.0) * (weights > 0)
    mass = (window * weights).sum(1, keepdim=True, dtype=torch.float64)
    fade = -torch.expm1(window.sum(1, keepdim=True, dtype=torch.float64) / -_EDGE)
    return (weights * (fade / mass.where(mass > 0, 1))).to(offsets.dtype)
