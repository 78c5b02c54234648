"""A chain gives each layer its own share of a call."""

import pytest
import torch
from e3nn import nn as e3nn_nn
from e3nn import o3
from torch import nn

from eqops.graph import GridToPoints, Lattice, PointAttention, PointsToGrid, RadiusConv
from eqops.nn import MLP, Conditioning, Quadratic, Sequential
from eqops.spectral import Resample, SteerableSpectralConv

LATTICE = Lattice.cube(4)


def conv():
    return RadiusConv("0e", "0e", radius=0.9)


def through_a_grid():
    encoder, decoder = PointsToGrid("0e", LATTICE, 0.8), GridToPoints("0e", LATTICE, 0.8)
    return Sequential(conv(), encoder, Conditioning("0e", 1), decoder, Conditioning("0e", 1))


class Scaled(nn.Module):
    """A user's layer that declares nothing but its irreps."""

    irreps = "0e"

    def forward(self, x, pos, gain=1.0):
        return gain * x * pos.norm(dim=1, keepdim=True)


def case():
    given = {
        "conditions": torch.randn(2, 1),
        "weights": torch.rand(40),
        "batch": torch.arange(40) % 2,
    }
    return torch.rand(40, 3) - 0.5, torch.randn(40, 1), given


@pytest.mark.parametrize(
    "make",
    [
        lambda: Sequential(conv(), Conditioning("0e", 1), conv(), Conditioning("0e", 1)),
        lambda: Sequential(Sequential(conv(), conv()), Sequential(conv(), Conditioning("0e", 1))),
        through_a_grid,
    ],
)
@pytest.mark.parametrize("rows", [torch.arange(40).flip(0), torch.tensor([4, 2])])
def test_queries_reach_only_the_last_layer_on_points(make, rows):
    net, (pos, x, given) = make(), case()
    y, queries = net(pos, x, **given), {"query": pos[rows], "query_batch": given["batch"][rows]}
    torch.testing.assert_close(net(pos, x, **given, **queries), y[rows])
    conditions = given.pop("conditions")
    geometry = net.prepare(pos, **given, **queries)
    torch.testing.assert_close(net(geometry, x, conditions=conditions), y[rows])
    alone = net(pos[1::2], x[1::2], conditions=conditions[1], weights=given["weights"][1::2])
    torch.testing.assert_close(alone, y[1::2])


def test_query_features_reach_only_the_last_layer():
    net, (pos, x, _) = Sequential(PointAttention("0e", "0e"), PointAttention("0e", "0e")), case()
    y = net(pos, x, query=pos[:3], query_features=net[0](pos, x)[:3])
    torch.testing.assert_close(y, net(pos, x)[:3])


def test_points_may_come_first_or_by_keyword():
    (pos, x, _), first = case(), conv()
    net = Sequential(first, Scaled(), o3.Linear("0e", "0e"))
    expected = net[2](2 * first(pos, x) * pos.norm(dim=1, keepdim=True))
    for y in [
        net(pos, x, gain=2, batch=None),
        net(x, pos=pos, gain=2),
        net(pos=pos, features=x, gain=2),
    ]:
        torch.testing.assert_close(y, expected)
    decoder, field = GridToPoints("0e", LATTICE, 0.8), torch.randn(1, 4, 4, 4, 1)
    for y in [decoder(field, pos), decoder(field, pos=pos), Sequential(decoder)(field, pos=pos)]:
        torch.testing.assert_close(y, decoder(pos, field))


def test_layers_with_one_key_share_a_search(monkeypatch):
    net, (pos, x, _), searches = Sequential(conv(), conv(), conv()), case(), []
    prepare = RadiusConv.prepare
    monkeypatch.setattr(
        RadiusConv, "prepare", lambda *a, **k: searches.append(k) or prepare(*a, **k)
    )
    net(pos, x, query=pos[:3])
    assert ["query" in keywords for keywords in searches] == [False, True]


def test_a_call_that_would_be_misread_is_refused():
    net, (pos, x, _) = Sequential(conv(), conv()), case()
    with pytest.raises(ValueError, match="prepared with queries"):
        net(net[0].prepare(pos, query=pos.flip(0)), x)
    with pytest.raises(ValueError, match="chain of other layers"):
        net(Sequential(conv()).prepare(pos), x)
    with pytest.raises(ValueError, match="already prepared"):
        net(net.prepare(pos), x, weights=x[:, 0])
    with pytest.raises(TypeError, match=r"net\(pos, features"):
        net(x)
    with pytest.raises(TypeError, match="takes no query="):
        Sequential(conv(), Scaled())(pos, x, query=pos)
    with pytest.raises(TypeError, match="No layer takes normals="):
        net(pos, x, normals=pos)
    with pytest.raises(ValueError, match="Scaled takes no cell"):
        Sequential(conv(), Scaled())(pos, x, cell=torch.eye(3))
    with pytest.raises(ValueError, match="edges= cannot serve both"):
        net(pos, x, edges=torch.zeros(2, 1).long(), query=pos)
    resampled = Sequential(Sequential(Resample("0e", 6)), SteerableSpectralConv("0e", "0e", 2))
    with pytest.raises(ValueError, match="changes the spacing"):
        resampled(torch.ones(1, 4, 4, 4, 1), spacing=0.25)


class Piece(MLP):
    maps = None


@pytest.mark.parametrize(
    "layers, message",
    [
        (lambda: [MLP([1, 1]), Piece([1, 1])], "Layer 1 .* cannot be in a Sequential"),
        (lambda: [PointsToGrid("0e", LATTICE, 1), MLP([1, 1]), conv()], "would get them on a grid"),
        (lambda: [conv(), SteerableSpectralConv("0e", "0e", 2)], "would get them on points"),
        (
            lambda: [PointsToGrid("0e", LATTICE, 1), GridToPoints("0e", Lattice.cube(4, 2), 1)],
            "same lattice",
        ),
    ],
)
def test_layers_that_cannot_follow_each_other_are_refused(layers, message):
    with pytest.raises(ValueError, match=message):
        Sequential(*layers())


def test_it_takes_e3nn_modules_and_routes_keywords():
    net = Sequential(
        o3.Linear("0e + 1o", "2x0e + 2x1o"),
        e3nn_nn.Dropout("2x0e + 2x1o", 0.0),
        Sequential(Conditioning("0e + 0e + 2x1o", 1), Quadratic("2x0e + 2x1o", "3x0e")),
        torch.nn.Tanh(),
    )
    x = torch.randn(5, 4)
    assert (str(net.irreps_in), str(net.irreps_out), len(net)) == ("1x0e+1x1o", "3x0e", 4)
    assert not torch.equal(net(x, conditions=torch.ones(1)), net(x, conditions=torch.zeros(1)))
    with pytest.raises(TypeError, match="No layer takes condition="):
        net(x, condition=torch.ones(1))
