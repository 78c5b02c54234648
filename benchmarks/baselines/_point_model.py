"""The call of eqops' point models, for networks that take one shape at a time."""

from itertools import pairwise
from typing import Any, NamedTuple

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn


class Shape(NamedTuple):
    """One shape in float32, centred, and in units of the model's ``length``."""

    pos: Tensor
    normals: Tensor  # zero if there are none
    directions: Tensor  # (n, 3)


class Prepared(NamedTuple):
    members: list[Any]  # the rows of each shape
    shapes: list[Any]


class PointModel(nn.Module):
    """Subclasses predict at the input points of one shape, and may prepare its geometry first.

    ``length`` is a typical radius of the training shapes. It is the same for every shape, so a
    network can tell a large one from a small one.
    """

    def __init__(self, irreps_in: Irreps | str, irreps_out: Irreps | str, length: float) -> None:
        super().__init__()
        self.irreps_in, self.irreps_out = Irreps(irreps_in), Irreps(irreps_out)
        self.length = length

    def prepare_shape(self, shape: Shape) -> Any:
        return shape

    def predict(self, shape: Any, features: Tensor, conditions: Tensor) -> Tensor:
        """Map ``(N, irreps_in.dim)`` features and ``(C,)`` conditions to the output."""
        raise NotImplementedError

    def prepare(
        self,
        pos: Tensor,
        *,
        directions: Tensor | None = None,
        weights: Tensor | None = None,
        normals: Tensor | None = None,
        batch: Tensor | None = None,
    ) -> Prepared:
        members: list[Any] = [slice(None)]
        if batch is not None:
            members = [batch == number for number in range(int(batch.max()) + 1)]
        directions = pos.new_zeros(len(members), 0, 3) if directions is None else directions
        weights = torch.ones_like(pos[:, 0]) if weights is None else weights.to(pos)
        normals = torch.zeros_like(pos) if normals is None else normals
        shapes = []
        for rows, axes in zip(members, directions, strict=True):
            centred = pos[rows] - weights[rows] @ pos[rows] / weights[rows].sum()
            shape = Shape((centred / self.length).float(), normals[rows].float(), axes.float())
            shapes.append(self.prepare_shape(shape))
        return Prepared(members, shapes)

    def forward(
        self,
        pos: Tensor | Prepared,
        features: Tensor | None = None,
        *,
        conditions: Tensor | None = None,
        **geometry: Tensor | None,
    ) -> Tensor:
        members, shapes = pos if isinstance(pos, Prepared) else self.prepare(pos, **geometry)
        like = next(self.parameters())
        count = len(shapes[0][0]) if isinstance(members[0], slice) else len(members[0])
        features = like.new_zeros(count, 0) if features is None else features
        conditions = like.new_zeros(len(shapes), 0) if conditions is None else conditions
        output = like.new_empty(count, self.irreps_out.dim)
        for rows, shape, numbers in zip(members, shapes, conditions, strict=True):
            output[rows] = self.predict(shape, features[rows], numbers)
        return output


def side_by_side(*columns: Tensor) -> Tensor:
    """Join ``(N, C)`` tensors and ``(C,)`` ones, which are repeated on every row."""
    count = next(len(x) for x in columns if x.ndim == 2)
    return torch.cat([x.expand(count, -1) for x in columns], 1)


def mlp(*widths: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers += [nn.Linear(before, after), nn.GELU()]
    return nn.Sequential(*layers[:-1])
