"""A user's model, as plain as the contract allows."""

import torch
from torch import nn


class Pointwise(nn.Module):
    def __init__(self, irreps_out, conditions, power, dropout):
        super().__init__()
        self.power = power
        self.net = nn.Sequential(
            nn.Linear(2 + conditions, 16),
            nn.Tanh(),
            nn.Dropout(dropout),
            nn.Linear(16, irreps_out.dim),
        )

    def get_extra_state(self):
        return {"note": "not a tensor"}

    def set_extra_state(self, state):
        pass

    def forward(self, pos, features, *, conditions, directions, weights, normals):
        x = pos - weights @ pos / weights.sum()
        columns = [x.norm(dim=1, keepdim=True) ** self.power, normals @ directions[0].T[:, :1]]
        columns += [] if conditions is None else [conditions.expand(len(x), -1)]
        return self.net(torch.cat(columns, 1))


def factory(irreps_in, irreps_out, *, conditions, directions, dropout=0.0):
    return Pointwise(irreps_out, conditions, 2, dropout)


def other_code(irreps_in, irreps_out, *, conditions, directions, dropout=0.0):
    return Pointwise(irreps_out, conditions, 1, dropout)


class Placed(Pointwise):
    """Its broken twin, which leans on the coordinates."""

    def forward(self, pos, *args, **keywords):
        return super().forward(pos, *args, **keywords) + pos[:, :1]


def placed(irreps_in, irreps_out, *, conditions, directions):
    return Placed(irreps_out, conditions, 2, 0.0)


def too_wide(irreps_in, irreps_out, *, conditions, directions):
    return Pointwise(irreps_out + irreps_out, conditions, 2, 0.0)


def wrong_call(irreps_in, irreps_out, *, conditions, directions):
    return nn.Linear(3, 1)


OWN = {"model": factory, "targets": ["p"], "directions": {"flow": [1, 0, 0]}, "steps": 2}
