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
    """The conditions as ``(shapes, count)``. An axis of length one may be left out."""
    rows = like.new_zeros(shapes, 0) if conditions is None else _tensor(conditions, like)
    given = "is missing" if conditions is None else rows.shape
    if rows.ndim < 2:
        rows = rows.reshape(1, -1) if shapes == 1 else rows.reshape(-1, 1)
    if rows.shape != (shapes, count):
        given = given if isinstance(given, str) else f"has shape {tuple(given)}"
        raise ValueError(
            f"conditions {given}, but the model takes {count} for each of {shapes} shapes. "
            f"Pass shape ({shapes}, {count})."
        )
    return rows.to(like.dtype)


def direction_rows(directions: Tensor | None, shapes: int, like: Tensor) -> Tensor:
    """The directions as ``(shapes, n, 3)``. An axis of length one may be left out."""
    width = like.shape[-1]
    if directions is None:
        return like.new_zeros(shapes, 0, width)
    rows = directions = _tensor(directions, like)
    if rows.ndim in (1, 2):
        rows = torch.atleast_2d(rows).unsqueeze(0 if shapes == 1 else 1)
    if rows.ndim != 3 or rows.shape[::2] != (shapes, width):
        raise ValueError(
            f"directions has shape {tuple(directions.shape)}, but there are {shapes} shapes. "
            f"Pass shape ({shapes}, n, {width})."
        )
    check_finite(rows, "directions")
    return rows if rows.is_floating_point() else rows.to(like.dtype)


def _tensor(values: object, like: Tensor) -> Tensor:
    if isinstance(values, Tensor):
        return values
    return torch.as_tensor(values, dtype=torch.float64, device=like.device)
