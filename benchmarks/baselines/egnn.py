"""An E(n)-equivariant graph network (Satorras et al., ICML 2021): equivariant, but local."""

from typing import NamedTuple

import torch
from e3nn.o3 import Irreps, SphericalHarmonics
from scipy.spatial import KDTree
from torch import Tensor, nn
from torch.nn.functional import silu

from ._point_model import PointModel, Shape, mlp, side_by_side

_READOUT_VECTORS = 4


class Graph(NamedTuple):
    neighbours: Tensor  # (N, k)
    offsets: Tensor  # (N, k, 3), in mean edge lengths
    vectors: Tensor  # (N, 1 + directions, 3): the normal and the directions
    on_points: Tensor
    on_edges: Tensor


class Layer(nn.Module):
    """Pass invariant messages, then move each point along its edges and update its scalars."""

    def __init__(self, width: int, edge_inputs: int) -> None:
        super().__init__()
        self.ends = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 2 * width))
        self.edge = nn.Linear(edge_inputs + 1, width, bias=False)
        self.message = nn.Linear(width, width)
        self.pull = nn.Linear(width, 1)
        self.update = mlp(2 * width, width, width)

    def forward(self, graph: Graph, h: Tensor, moved: Tensor) -> tuple[Tensor, Tensor]:
        offsets = graph.offsets + _gather(moved, graph.neighbours) - moved[:, None]
        squares = offsets.square().sum(-1, keepdim=True)
        own, other = self.ends(h).chunk(2, 1)
        edges = self.edge(torch.cat([squares.log1p(), graph.on_edges], -1))
        messages = silu(self.message(silu(own[:, None] + _gather(other, graph.neighbours) + edges)))
        moved = moved + (self.pull(messages) * offsets * (1 + squares).rsqrt()).mean(1)
        return h + self.update(torch.cat([h, messages.mean(1)], 1)), moved


class EGNN(PointModel):
    """Messages between nearest neighbours. Equivariant under E(3), but for ties in distance.

    Normals and directions enter through their dot products. Vectors and tensors are read out from
    the harmonics of learned sums of the normal, the directions and the point's movement.
    """

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        *,
        conditions: int = 0,
        directions: int = 0,
        length: float = 1.0,
        width: int = 128,
        layers: int = 4,
        neighbours: int = 16,
    ) -> None:
        super().__init__(irreps_in, irreps_out, length)
        outputs = [irrep for copies, irrep in self.irreps_out for _ in range(copies)]
        if self.irreps_in.count("0e") < self.irreps_in.dim or any(
            irrep.p != (-1) ** irrep.l for irrep in outputs
        ):
            raise ValueError(
                f"EGNN cannot map {self.irreps_in} to {self.irreps_out}. It takes 0e and gives "
                "0e, 1o, 2e and so on: leave this model out."
            )
        self.neighbours = neighbours
        self.embed = mlp(1 + directions + self.irreps_in.dim + conditions, width, width)
        self.layers = nn.ModuleList(Layer(width, 4 + directions) for _ in range(layers))
        self.mix = mlp(width, width, _READOUT_VECTORS * (2 + directions))
        self.amounts = mlp(width, width, _READOUT_VECTORS * len(outputs))
        self.harmonics = SphericalHarmonics([irrep.l for irrep in outputs], normalize=False)
        owner = torch.repeat_interleave(torch.tensor([irrep.dim for irrep in outputs]))
        self.register_buffer("owner", owner, persistent=False)

    def prepare_shape(self, shape: Shape) -> Graph:
        points = shape.pos.numpy(force=True)
        nearest = KDTree(points).query(points, self.neighbours + 1)[1][:, 1:]
        neighbours = torch.tensor(nearest, device=shape.pos.device)
        offsets = shape.pos[neighbours] - shape.pos[:, None]
        unit = offsets.norm(dim=-1).mean()
        offsets = offsets / unit
        vectors = torch.cat(
            [shape.normals[:, None], shape.directions.expand(len(points), -1, 3)], 1
        )
        far = shape.normals[neighbours]
        on_edges = [
            offsets @ vectors.mT,
            (offsets * far).sum(-1, keepdim=True),
            far @ shape.normals[..., None],
            offsets.norm(dim=-1, keepdim=True),
        ]
        on_points = side_by_side(shape.normals @ shape.directions.T, 10 * unit[None])
        return Graph(neighbours, offsets, vectors, on_points, torch.cat(on_edges, -1))

    def predict(self, shape: Graph, features: Tensor, conditions: Tensor) -> Tensor:
        h = self.embed(side_by_side(shape.on_points, features, conditions))
        moved = h.new_zeros(len(h), 3)
        for layer in self.layers:
            h, moved = layer(shape, h, moved)
        mix, amounts = (
            net(h).unflatten(1, (_READOUT_VECTORS, -1)) for net in (self.mix, self.amounts)
        )
        vectors = mix @ torch.cat([shape.vectors, moved[:, None]], 1)
        return (amounts[..., self.owner] * self.harmonics(vectors)).sum(1)


def _gather(x: Tensor, neighbours: Tensor) -> Tensor:
    return x.index_select(0, neighbours.flatten()).unflatten(0, neighbours.shape)
