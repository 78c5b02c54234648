"""A new point model: equivariant attention at a cost linear in the points."""

import torch
from e3nn.o3 import Irreps

from eqops.graph import check_cloud
from eqops.nn import MLP, Gate, Norm, Quadratic, Sequential


class SliceAttention(torch.nn.Module):
    uses_normals = True
    maps = ("points", "points")
    keywords = ("conditions", "directions", "weights", "normals", "batch")

    def __init__(self, irreps_in, irreps_out, *, conditions, directions, slices=8):
        super().__init__()
        self.irreps_in, self.conditions, self.directions = irreps_in, conditions, directions
        given = Irreps("2x1o") + directions + Irreps(f"{conditions}x0e") + irreps_in
        hidden = Irreps("16x0e + 8x1o")
        gate = Gate(hidden)
        self.embed = Sequential(Quadratic(given, gate.irreps_in), gate, Norm(hidden))
        self.score = Sequential(Quadratic(hidden, "32x0e"), MLP([32, 32, slices]))
        self.update = Sequential(Quadratic(hidden + hidden, gate.irreps_in), gate)
        self.head = Quadratic(hidden, irreps_out)

    def forward(self, pos, features, **keywords):
        cloud = check_cloud(self, pos, features, **keywords)
        radii = cloud.mean(cloud.offsets.square().sum(1, keepdim=True)).sqrt()
        shared = cloud.at_points(torch.cat([cloud.directions.flatten(1), cloud.conditions], 1))
        where = cloud.offsets / cloud.at_points(radii)
        x = self.embed(torch.cat([where, cloud.normals, shared, cloud.features], 1))
        attention = self.score(x).softmax(1)[..., None]  # invariant: (points, slices, 1)
        tokens = cloud.mean(attention * x[:, None]) / cloud.mean(attention)
        message = (attention * cloud.at_points(tokens)).sum(1)
        return self.head(x + self.update(torch.cat([x, message], 1)))
