"""Arguments that give one value to each shape of a batch."""

import torch
from torch import Tensor

from ._checks import check_finite, shape_index


def rows_of_shapes(pos: Tensor, batch: Tensor | None) -> list[Tensor | slice]:
    """For each shape, what selects its rows of ``pos`` in their order."""
    if batch is None:
        return [slice(None)]
    index, _ = shape_index(batch, pos)
    counts = torch.bincount(index).tolist()
    if 0 in counts:
        raise ValueError(
            f"batch gives no points to shape {counts.index(0)}. Number the shapes 0, 1, 2, ... "
            "without gaps."
        )
    return [slice(None)] if len(counts) == 1 else list(index.argsort(stable=True).split(counts))


def condition_rows(conditions: Tensor | None, shapes: int, count: int, like: Tensor) -> Tensor:
    """The conditions as ``(shapes, count)``."""
    rows = like.new_zeros(shapes, 0) if conditions is None else torch.atleast_2d(conditions)
    if rows.shape != (shapes, count):
        given = "is missing" if conditions is None else f"has shape {tuple(conditions.shape)}"
        raise ValueError(
            f"conditions {given}, but the model takes {count} for each of {shapes} shapes. "
            f"Pass shape ({shapes}, {count})."
        )
    check_finite(rows, "conditions")
    return rows.to(like.dtype)


def direction_rows(directions: Tensor | None, shapes: int, like: Tensor) -> Tensor:
    """The directions as ``(shapes, n, 3)``. One shape may give ``(n, 3)`` or ``(3,)``."""
    if directions is None:
        return like.new_zeros(shapes, 0, 3)
    rows = directions[(None,) * (3 - directions.ndim)] if shapes == 1 else directions
    if rows.ndim != 3 or rows.shape[::2] != (shapes, 3):
        raise ValueError(
            f"directions has shape {tuple(directions.shape)}, but there are {shapes} shapes. "
            f"Pass shape ({shapes}, n, 3)."
        )
    check_finite(rows, "directions")
    return rows
