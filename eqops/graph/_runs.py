"""Sums over each shape of a batch, in one pass however unequal the shapes are."""

from typing import NamedTuple

import torch
from torch import Tensor

from .._compute.eager import is_eager_cpu
from .._compute.sparse import Pairs, sparse_product

_LONGEST = 256  # a float32 sum of this many loses no more than a few roundings


class Runs(NamedTuple):
    """Each shape's points, cut into runs no longer than the mean shape.

    Attributes
    ----------
    pairs : Pairs
        Runs as rows, and points as columns.
    owners : Tensor
        ``(runs,)``: each run's shape.
    counts : Tensor
        ``(shapes,)``: each shape's number of points.
    along : Tensor
        The numbers from 0 to the length of a full run.
    """

    pairs: Pairs
    owners: Tensor
    counts: Tensor
    along: Tensor

    def sum(self, x: Tensor, weights: Tensor) -> Tensor:
        """Add the weighted rows of ``x`` ``(N, C)`` over each shape."""
        weights = weights.index_select(0, self.pairs.columns)
        return self.add(sparse_product(self.pairs, weights, x))

    def add(self, per_run: Tensor) -> Tensor:
        """Add ``(runs, ...)`` over each shape, in float64."""
        zeros = per_run.new_zeros(self.counts.shape[0], *per_run.shape[1:], dtype=torch.float64)
        return zeros.index_add(0, self.owners, per_run.double()).to(per_run.dtype)

    def at_points(self, rows: Tensor) -> Tensor:
        """Each point's row of ``(shapes, C)``, or a row that broadcasts to that."""
        if is_eager_cpu(rows) and len(rows) == 1:
            return rows
        return sparse_product(self.pairs, None, rows.index_select(0, self.owners), transpose=True)

    def table(self) -> tuple[Tensor, Tensor, Tensor]:
        """The points ``(runs, length)``, which of them are not padding, and each point's place."""
        starts, runs = self.pairs.row_starts.long(), self.pairs.reordered_rows.long()
        numbers, ends = starts[:-1, None] + self.along, starts[1:, None]
        points = self.pairs.columns.long()[numbers.minimum(ends - 1)]
        return points, numbers < ends, runs * len(self.along) + self.pairs.by_column - starts[runs]


def runs_of(batch: Tensor, shapes: int) -> Runs:
    """Cut up the points of ``shapes`` shapes, which ``batch`` numbers in any order."""
    count = len(batch)
    mean = -(-count // shapes)
    length = -(-mean // -(-mean // _LONGEST))  # so that equal shapes need next to no padding
    numbers = torch.arange(count + 1, dtype=torch.int32, device=batch.device)
    order = places = numbers[:-1]
    if shapes == 1:  # zeros that were made under vmap would be mapped over
        batch = torch.zeros(count, dtype=torch.long, device=batch.device)
    elif (batch.diff() < 0).any():
        batch, order = batch.sort(stable=True)
        order, places = order.int(), places.scatter(0, order, places)

    bounds = torch.searchsorted(batch.contiguous(), torch.arange(shapes + 1, device=batch.device))
    counts = bounds.diff()
    each = (counts + length - 1) // length
    owners = torch.repeat_interleave(each)
    first = (bounds[:-1] - length * (each.cumsum(0) - each))[owners]
    starts = torch.cat([first.int() + length * numbers[: len(owners)], numbers[-1:]])
    rows = torch.repeat_interleave(starts.diff(), output_size=count)
    pairs = Pairs(rows, order, starts, numbers, places, rows.index_select(0, places))
    return Runs(pairs, owners, counts, numbers[:length].clone())
