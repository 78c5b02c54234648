"""Any part that fits can replace one of EqGINO's, and any other is refused at once."""

import pytest
import torch
from e3nn import o3
from torch import nn

from eqops.bases import LocalFrameHead
from eqops.graph import (
    GridToPoints,
    Lattice,
    PointsToGrid,
    RadiusConv,
    SteerableGridToPoints,
    SteerablePointsToGrid,
)
from eqops.groups import cube_rotations, transform_features
from eqops.models import EqGINO
from eqops.nn import MLP, Conditioning, Linear, Sequential
from eqops.spectral import (
    FourierBlock,
    PublishedFourierBlock,
    SteerableSpectralConv,
    orbit_partition,
)

LATTICE, RADIUS = Lattice.cube(4), 0.8


class Declared(nn.Module):
    def __init__(self, irreps_in, irreps_out):
        super().__init__()
        self.irreps_in, self.irreps_out = irreps_in, irreps_out
        self.linear = nn.Linear(o3.Irreps(irreps_in).dim, o3.Irreps(irreps_out).dim)


class Plain(Declared):
    def forward(self, x):
        return self.linear(x).tanh()


class PlainEncoder(Declared):
    def forward(self, pos, features, weights, batch):
        window = (-torch.cdist(pos, LATTICE.positions(pos.dtype)).square()).exp()
        values = (weights[:, None] * window)[..., None] * self.linear(features)[:, None]
        field = values.new_zeros(int(batch.max()) + 1, *values.shape[1:])
        return field.index_add(0, batch, values).unflatten(1, LATTICE.shape)


class PlainDecoder(Declared):
    def forward(self, pos, field, batch):
        window = (-torch.cdist(pos, LATTICE.positions(pos.dtype)).square()).exp()
        return self.linear((window[..., None] * field.flatten(1, 3)[batch]).sum(1))


class PlainHead(Declared):
    def forward(self, x, first, second):
        return torch.cat([x[:, :1], x[:, 1:2] * first + x[:, 2:3] * second], 1)


def assembled(**swapped):
    model = EqGINO.build("2x0e", "0e + 1o", conditions=1, size=4, radius=RADIUS, width=4, depth=1)
    return EqGINO(**dict(model.named_children()) | swapped).double()


def steerable(kind, irreps_in, irreps_out):
    return kind(irreps_in, irreps_out, LATTICE, radius=RADIUS)


SWAPS = {
    "steerable encoder": lambda: {"encoder": steerable(SteerablePointsToGrid, "2x0e", "2x0e")},
    "chained encoder": lambda: {
        "encoder": Sequential(
            RadiusConv("2x0e", "2x0e", radius=0.9),
            PointsToGrid("2x0e", LATTICE, RADIUS),
            Conditioning("2x0e", 1),
        )
    },
    "plain encoder": lambda: {"encoder": PlainEncoder("2x0e", "2x0e")},
    "e3nn lifting": lambda: {"lifting": o3.Linear("3x0e", "4x0e")},
    "global lifting": lambda: {"lifting": SteerableSpectralConv("3x0e", "4x0e", 2)},
    "plain lifting": lambda: {"lifting": Plain("3x0e", "4x0e")},
    "no blocks": lambda: {"blocks": []},
    "other blocks": lambda: {
        "blocks": [
            FourierBlock(SteerableSpectralConv("4x0e", "4x0e", 2), Conditioning("4x0e", 1)),
            FourierBlock(SteerableSpectralConv("4x0e", "4x0e", 2), MLP([4, 4])),
            nn.Tanh(),
            Plain("4x0e", "4x0e"),
        ]
    },
    "wider decoder": lambda: {"decoder": GridToPoints("4x0e", LATTICE, 1.1)},
    "steerable decoder": lambda: {"decoder": steerable(SteerableGridToPoints, "4x0e", "4x0e")},
    "chained decoder": lambda: {
        "decoder": Sequential(GridToPoints("4x0e", LATTICE, RADIUS), Conditioning("4x0e", 1))
    },
    "plain decoder": lambda: {"decoder": PlainDecoder("4x0e", "4x0e")},
    "chained projection": lambda: {"projection": Sequential(Conditioning("4x0e", 1), MLP([4, 4]))},
    "plain projection": lambda: {"projection": Plain("4x0e", "4x0e")},
    "smooth head": lambda: {"head": LocalFrameHead("0e + 1o")},
    "plain head": lambda: {"head": PlainHead("4x0e", "0e + 1o")},
    "vectors throughout": lambda: {
        "encoder": steerable(SteerablePointsToGrid, "0e + 1o", "0e + 1o"),
        "lifting": Linear("0e + 1o + 0e", "2x0e + 2x1o"),
        "blocks": [SteerableSpectralConv("2x0e + 2x1o", "2x0e + 2x1o", 2)],
        "decoder": GridToPoints("2x0e + 2x1o", LATTICE, RADIUS),
        "projection": Linear("2x0e + 2x1o", "2x0e + 1o"),
        "head": Linear("2x0e + 1o", "0e + 1o"),
    },
}


@pytest.mark.parametrize("name", SWAPS)
def test_a_swapped_part_is_used_and_keeps_the_contract(name):
    swapped = SWAPS[name]()
    model, g = assembled(**swapped), cube_rotations()[7]
    pos, x = torch.randn(24, 3).double(), torch.randn(24, model.irreps_in.dim).double()
    c, batch = torch.randn(2, 1).double(), torch.arange(24) % 2
    flows = torch.randn(2, 3).double()

    def given(rows=slice(None), g=torch.eye(3).double()):  # noqa: B008
        return {"directions": flows[rows] @ g.T} if "directions" in model.keywords else {}

    y = model(pos, x, conditions=c, batch=batch, **given())
    assert y.std(0).min() > 1e-5
    moved = pos @ g.T + 1, transform_features(x, model.irreps_in, g)
    rotated = model(*moved, conditions=c, batch=batch, **given(g=g))
    torch.testing.assert_close(rotated, transform_features(y, "0e + 1o", g))
    torch.testing.assert_close(model(pos[1::2], x[1::2], conditions=c[1], **given(1)), y[1::2])
    queries = {"query": pos[:6:2], "query_batch": batch[:6:2]}  # none of the last shape
    for at, rows in [({}, slice(None)), (queries, slice(0, 6, 2))]:
        torch.testing.assert_close(
            model(pos, x, conditions=c, batch=batch, **given(), **at), y[rows]
        )
        geometry = model.prepare(pos, batch=batch, **given(), **at)
        torch.testing.assert_close(model(geometry, x, conditions=c), y[rows])
    y.square().sum().backward()
    for part in swapped.values():
        if name != "plain head" and (weights := list(nn.ModuleList(_listed(part)).parameters())):
            assert any(p.grad is not None and p.grad.any() for p in weights)


def _listed(part):
    return part if isinstance(part, list) else [part]


@pytest.mark.parametrize(
    "swap, message",
    [
        (lambda: {"encoder": RadiusConv("2x0e", "2x0e", radius=1)}, "encoder .* that place"),
        (lambda: {"encoder": MLP([2, 2])}, "encoder .* that place"),
        (lambda: {"encoder": PointsToGrid("1o", LATTICE, RADIUS)}, "lifting expects 3x0e"),
        (lambda: {"encoder": PointsToGrid("2x0e", Lattice.cube(4, 2), 1)}, "must share"),
        (lambda: {"lifting": MLP([1, 4])}, "lifting expects 1x0e"),
        (lambda: {"lifting": nn.Linear(3, 4)}, "does not say how"),
        (lambda: {"lifting": PlainHead("3x0e", "4x0e")}, "lifting .* that place"),
        (lambda: {"blocks": [SteerableSpectralConv("4x0e", "0e + 1o", 2)]}, "decoder expects"),
        (lambda: {"blocks": [RadiusConv("4x0e", "4x0e", radius=1)]}, "Block 0 .* that place"),
        (lambda: {"blocks": [PublishedFourierBlock(4, orbit_partition(6))]}, "orbits for a grid"),
        (lambda: {"decoder": PointsToGrid("4x0e", LATTICE, RADIUS)}, "decoder .* that place"),
        (lambda: {"projection": SteerableSpectralConv("4x0e", "4x0e", 2)}, "that place"),
        (lambda: {"projection": MLP([4, 5])}, "head expects 4x0e"),
        (lambda: {"head": Linear("0e + 1o", "1o")}, "head expects"),
        (lambda: {"geometry_only": True}, "then no features"),
    ],
)
def test_a_part_that_does_not_fit_is_refused(swap, message):
    with pytest.raises(ValueError, match=message):
        assembled(**swap())
