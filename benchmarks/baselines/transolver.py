"""Transolver (Wu et al., ICML 2024), written from its published description."""

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from ._point_model import PointModel, Shape, mlp, side_by_side


class PhysicsAttention(nn.Module):
    """Average the points into soft slices, attend between the slices, and spread them back."""

    def __init__(self, width: int, heads: int, slices: int) -> None:
        super().__init__()
        self.heads = heads
        self.keys, self.values = nn.Linear(width, width), nn.Linear(width, width)
        self.to_slices = nn.Linear(width // heads, slices)
        nn.init.orthogonal_(self.to_slices.weight)
        self.temperature = nn.Parameter(torch.full((heads, 1, 1), 0.5))
        self.qkv = nn.Linear(width // heads, 3 * (width // heads), bias=False)
        self.out = nn.Linear(width, width)

    def forward(self, x: Tensor) -> Tensor:
        # Points lie along the last axis, where a softmax over few slices is quickest.
        keys, values = (
            layer(x).T.unflatten(0, (self.heads, -1)) for layer in (self.keys, self.values)
        )
        sharpness = 1 / self.temperature.clamp(min=0.05)
        shares = torch.baddbmm(
            self.to_slices.bias[:, None] * sharpness, self.to_slices.weight * sharpness, keys
        ).softmax(1)
        tokens = shares @ values.mT / (shares.sum(2, keepdim=True) + 1e-5)
        tokens = scaled_dot_product_attention(*self.qkv(tokens).chunk(3, -1))
        return self.out((tokens.mT @ shares).flatten(0, 1).T)


class Block(nn.Module):
    def __init__(self, width: int, heads: int, slices: int, expansion: int) -> None:
        super().__init__()
        self.attention = nn.Sequential(nn.LayerNorm(width), PhysicsAttention(width, heads, slices))
        self.pointwise = nn.Sequential(nn.LayerNorm(width), mlp(width, expansion * width, width))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.attention(x)
        return x + self.pointwise(x)


class Transolver(PointModel):
    """A transformer over learned slices of the points. It has no rotational symmetry.

    Each point sees its position (unless ``coordinates`` is off), normal and features, and the
    shape's ``directions`` and ``conditions``, which are counts here. The default size is the one
    published for cars.
    """

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        *,
        conditions: int = 0,
        directions: int = 0,
        length: float = 1.0,
        coordinates: bool = True,
        width: int = 256,
        layers: int = 8,
        heads: int = 8,
        slices: int = 32,
        expansion: int = 2,
    ) -> None:
        super().__init__(irreps_in, irreps_out, length)
        self.coordinates = coordinates
        inputs = 3 * (coordinates + 1 + directions) + self.irreps_in.dim + conditions
        self.network = nn.Sequential(
            mlp(inputs, 2 * width, width),
            *(Block(width, heads, slices, expansion) for _ in range(layers)),
            nn.LayerNorm(width),
            nn.Linear(width, self.irreps_out.dim),
        )

    def predict(self, shape: Shape, features: Tensor, conditions: Tensor) -> Tensor:
        position = [3 * shape.pos] * self.coordinates  # components of about unit size
        return self.network(
            side_by_side(*position, shape.normals, features, shape.directions.flatten(), conditions)
        )
