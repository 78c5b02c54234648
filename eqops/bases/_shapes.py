"""The shapes of a batch, one at a time."""

import torch
from torch import Tensor

from .._checks import shape_index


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


def collapsed(pos: Tensor) -> ValueError:
    """The error for a shape with no extent."""
    return ValueError(
        f"The cloud is collapsed: its {len(pos)} points, or those with a weight, lie at one place. "
        "A shape needs at least two distinct points. Check the coordinates and their dtype."
    )
