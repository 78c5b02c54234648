"""Sums over each shape of a batch, in one pass however unequal the shapes are."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._compute.dense import join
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
    in_order : bool
        Whether the shapes follow one another.
    """

    pairs: Pairs
    owners: Tensor
    counts: Tensor
    along: Tensor
    in_order: bool

    def sum(self, x: Tensor, weights: Tensor) -> Tensor:
        """Add the weighted rows of ``x`` ``(N, C)`` over each shape."""
        weights = weights.index_select(0, self.pairs.columns)
        return _added(sparse_product(self.pairs, weights, x), self.owners, self.counts.shape[0])

    def at_points(self, per_shape: Tensor) -> Tensor:
        """Give each point its shape's row of ``(shapes, C)``."""
        per_run = per_shape.index_select(0, self.owners)
        return sparse_product(self.pairs, None, per_run, transpose=True).to(per_shape.dtype)


class Pieces:
    """The points as tensors ``(runs, length, C)``, each of whose runs lies in one shape.

    On a CPU a piece has about ``rows`` points, which stay in the cache, and large shapes in order
    are not copied. Elsewhere there is one piece. Short runs are padded with repeats.
    """

    def __init__(self, runs: Runs, like: Tensor, rows: int) -> None:
        self._shapes, self._sizes = runs.counts.shape[0], None
        count, eager = runs.pairs.shape[1], is_eager_cpu(like)
        if eager and runs.in_order and 4 * count >= rows * (self._shapes - 1):
            counts = enumerate(runs.counts.tolist())
            cuts = [(shape, min(rows, n - i)) for shape, n in counts for i in range(0, n, rows)]
            owners, self._sizes = zip(*cuts, strict=True)
            self._owners, self._step = torch.tensor(owners, device=like.device), 1
            return
        pairs, length = runs.pairs, runs.along.shape[0]
        starts, run = pairs.row_starts.long(), pairs.reordered_rows.long()
        numbers, ends = starts[:-1, None] + runs.along, starts[1:, None]
        self._points, self._real = pairs.columns.long()[numbers.minimum(ends - 1)], numbers < ends
        self._places = run * length + pairs.by_column - starts[run]
        self._owners, self._step = runs.owners, max(1, rows // length) if eager else 0

    def cut(self, x: Tensor) -> Sequence[Tensor]:
        """The pieces of ``(N, C)``."""
        if self._sizes is not None:
            return [piece[None] for piece in x.split(self._sizes)]
        return self._split(x.index_select(0, self._points.flatten()).unflatten(0, self._real.shape))

    def cut_weights(self, weights: Tensor) -> Sequence[Tensor]:
        """The pieces of ``(N,)`` as columns, with zeros for the padding."""
        if self._sizes is not None:
            return self.cut(weights[:, None])
        return self._split((weights[self._points] * self._real)[..., None])

    def join(self, pieces: Sequence[Tensor]) -> Tensor:
        """Undo :meth:`cut`."""
        rows = join([piece.flatten(0, 1) for piece in pieces])
        return rows if self._sizes is not None else rows.index_select(0, self._places)

    def add(self, per_run: Sequence[Tensor]) -> Tensor:
        """Add each piece's ``(runs, ...)`` into ``(shapes, ...)``."""
        return _added(join(per_run), self._owners, self._shapes)

    def at_runs(self, per_shape: Tensor) -> Sequence[Tensor]:
        """Each piece's rows of ``(shapes, ...)``."""
        return self._split(per_shape.index_select(0, self._owners))

    def _split(self, x: Tensor) -> Sequence[Tensor]:
        return x.split(self._step) if 0 < self._step < x.shape[0] else [x]


def _added(per_run: Tensor, owners: Tensor, shapes: int) -> Tensor:
    zeros = per_run.new_zeros(shapes, *per_run.shape[1:], dtype=torch.float64)
    return zeros.index_add(0, owners, per_run.double()).to(per_run.dtype)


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
    return Runs(pairs, owners, counts, numbers[:length].clone(), order is places)
