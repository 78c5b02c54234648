"""Matching the rows of two runs, since a neighbour search may list edges in another order."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from .explain import Pair

_MOST_COLUMNS = 300


@dataclass(frozen=True)
class Matching:
    """Row i of the first run is row ``order[i]`` of the second. Unless ``unique``, some tie."""

    order: Tensor
    unique: bool


def row_axis(x: Tensor) -> int | None:
    """The axis that may list edges."""
    return next((axis for axis, size in enumerate(x.shape) if size > 4), None)


def match_rows(pairs: Iterable[Pair], matrix: Tensor, tolerance: float) -> Matching | None:
    """The order of rows that these tensors share, or None if nothing shows that it has changed.

    Indices, invariants and vectors that ``matrix`` rotates each tell some rows apart.
    """
    keys = [key for pair in pairs for key in _columns(pair, matrix)][:_MOST_COLUMNS]
    labels = [_labels(torch.stack(key), tolerance) for key in keys]
    labels = [x for x in labels if _same_counts(x)]
    shuffled = [x for x in labels if not torch.equal(*x)]
    if not shuffled:
        return None
    joint = torch.zeros_like(shuffled[0])
    for column in shuffled + labels:
        finer = (joint * (column.max() + 1) + column).unique(return_inverse=True)[1]
        joint = finer if _same_counts(finer) else joint
    before, after = joint.argsort(stable=True)
    return Matching(after[before.argsort()], int(joint.max()) + 1 == len(before))


def _columns(pair: Pair, matrix: Tensor) -> Iterator[Pair]:
    axis = row_axis(pair[0]) or 0
    before, after = (x.movedim(axis, 0).reshape(x.shape[axis], -1).double().cpu() for x in pair)
    yield before.norm(dim=1), after.norm(dim=1)
    yield from zip(before.T[:3], after.T[:3], strict=True)
    if before.shape[1] == 3:
        yield from zip(matrix @ before.T, after.T, strict=True)


def _labels(values: Tensor, tolerance: float) -> Tensor:
    """One whole number for each cluster of nearly equal values."""
    ordered, order = values.flatten().sort()
    gaps = ordered.diff(prepend=ordered[:1]) > tolerance * ordered.abs().max()
    return gaps.cumsum(0)[order.argsort()].view(values.shape)


def _same_counts(labels: Tensor) -> bool:
    return torch.equal(*labels.sort().values)
