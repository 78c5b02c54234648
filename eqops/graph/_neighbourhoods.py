"""The pairs within a radius, in the one layout that all kernel integrals read."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from .._compute.sparse import Pairs
from ..bases import smooth_cutoff
from ..nn._norm import squared_lengths
from ._quadrature import Quadrature, fading_mean

TIE = 1 + 1e-11  # a source at exactly the radius is a neighbour, however its distance rounds

# A block's shortest row against its longest, and the pairs below which another block costs more
# than padding. On a GPU each block costs launches.
_CPU_BLOCKS, _GPU_BLOCKS = (0.8, 2**13), (0.5, 2**20)


class Piece(NamedTuple):
    """The pairs of some consecutive rows, and the length of each."""

    pairs: Pairs
    distances: Tensor


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Neighbourhoods:
    """Every pair within a radius, as a sparse matrix: what a kernel integral's ``prepare`` returns.

    It does not depend on the layer's weights or irreps, so layers with the same radius and
    quadrature can share it, over any number of calls. The rows are the targets and the columns the
    sources, unless it is ``transposed``.

    Attributes
    ----------
    pieces : iterable of (Pairs, Tensor)
        The pairs and their distances, for one run of rows after another.
    nodes : Tensor or None
        The source that each column stands for, if that is not the source of the same number.
    weights : Tensor or None
        The points' quadrature weights.
    radius : float
    has_queries : bool
        Whether the targets are other points than the sources.
    offsets, shares : Tensor or None
        For steerable layers, each pair's target minus source in units of the radius, and its
        factor in the ``quadrature``. A last pair of zeros follows.
    blocks, places
        For steerable layers, an index to the pairs. Each block ``(targets, width)`` numbers those
        of some targets with about as many, and ``places`` finds each target's row among all blocks.
    source_count, quadrature, transposed
        What a steerable layer made it for.
    """

    pieces: Iterable[Piece]
    radius: float
    nodes: Tensor | None = None
    weights: Tensor | None = None
    has_queries: bool = False
    offsets: Tensor | None = None
    shares: Tensor | None = None
    blocks: tuple[Tensor, ...] = ()
    places: Tensor | None = None
    source_count: int | None = None
    quadrature: Quadrature | None = None
    transposed: bool = False

    def for_steerable(
        self,
        offsets: Tensor,
        weights: Tensor | None,
        *,
        quadrature: Quadrature,
        source_count: int,
        transposed: bool = False,
    ) -> Self:
        """Add what a steerable kernel needs, from the pairs' offsets and the sources' weights."""
        ((pairs, distances),) = self.pieces
        targets, sources = (
            (pairs.columns, pairs.rows) if transposed else (pairs.rows, pairs.columns)
        )
        targets, offsets = targets.long(), offsets / self.radius
        if self.nodes is not None and not transposed and weights is not None:
            weights = weights.index_select(0, self.nodes)
        shares = torch.ones_like(distances) if weights is None else weights.index_select(0, sources)
        if quadrature == "mean":
            window = smooth_cutoff(squared_lengths(offsets), 1.0)
            shares = shares * fading_mean(targets, pairs.shape[transposed], window, shares)[targets]
        blocks, places = _blocks(pairs, transposed)
        return replace(
            self,
            offsets=torch.cat([offsets, offsets.new_zeros(1, offsets.shape[1])]),
            shares=torch.cat([shares.to(offsets.dtype), offsets.new_zeros(1)]),
            blocks=blocks,
            places=places,
            source_count=source_count,
            quadrature=quadrature,
            transposed=transposed,
        )


torch.export.register_dataclass(Neighbourhoods, serialized_type_name="eqops.Neighbourhoods")


def root(squares: Tensor, scale: float) -> Tensor:
    """A square root whose derivatives stay finite at zero, and whose square keeps its own."""
    return (squares + (scale * torch.finfo(squares.dtype).eps) ** 2).sqrt()


def _blocks(pairs: Pairs, by_column: bool) -> tuple[tuple[Tensor, ...], Tensor]:
    """Group the targets by their number of pairs, and pad with the number after the last pair."""
    starts = pairs.column_starts if by_column else pairs.row_starts
    counts, order = starts.diff().sort(descending=True, stable=True)
    widths, sizes = (x.tolist() for x in counts.unique_consecutive(return_counts=True))
    fullness, small = _CPU_BLOCKS if starts.is_cpu else _GPU_BLOCKS
    shapes: list[list[int]] = []
    for width, size in zip(widths, sizes, strict=True):
        height, longest = shapes[-1] if shapes else (0, 0)
        if (
            width
            and longest
            and (width >= fullness * longest or (height + size) * longest <= small)
        ):
            shapes[-1][0] += size
        elif width:
            shapes.append([size, width])

    blocks, begin, padding = [], 0, len(pairs.rows)
    for height, width in shapes:
        these = slice(begin, begin := begin + height)
        along = torch.arange(width, dtype=starts.dtype, device=starts.device)
        numbers = starts[order[these], None] + along
        if by_column:
            numbers = pairs.by_column[numbers.clamp(max=padding - 1)]
        blocks.append(numbers.where(along < counts[these, None], padding))
    rows = torch.arange(len(order), device=order.device).clamp(max=begin)
    return tuple(blocks), torch.empty_like(order).scatter(0, order, rows)
