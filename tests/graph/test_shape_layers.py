import math

import pytest
import torch

from eqops.graph import PointAttention, RadiusConv, ShapeNorm, ShapePool, _shape_layers
from eqops.nn import InvariantNorms, Linear, Norm, Sequential
from eqops.testing import Features, Points, check_equivariance
from tests.graph.common import assert_same, randn
from tests.nn.contract import assert_contract, assert_exact, assert_traces


def test_pooling_integrates_over_an_unevenly_sampled_circle():
    edges = 2 * math.pi * torch.linspace(0, 1, 2001, dtype=torch.float64) ** 2
    angles = (edges[1:] + edges[:-1]) / 2
    pos = torch.stack([angles.cos(), angles.sin()], 1)
    x = torch.cat([pos[:, :1] ** 2, pos[:, :1] * pos], 1)
    total, mean = (
        ShapePool("0e + 1o", reduce, ndim=2)(pos, x, weights=edges.diff())
        for reduce in ("sum", "mean")
    )
    assert total[0].tolist() == pytest.approx([math.pi, math.pi, 0], abs=1e-4)
    assert mean[0].tolist() == pytest.approx([0.5, 0.5, 0], abs=1e-4)


@pytest.mark.parametrize("reduce", ["mean", "sum", "max", "min"])
def test_pooling_a_shuffled_batch_skips_points_without_weight(reduce):
    batch = torch.repeat_interleave(torch.tensor([1, 900, 30]))[torch.randperm(931)]
    x, weights = randn(931, 2), randn(931).exp() * ((torch.arange(931) % 3 > 0) | (batch == 0))
    x[weights == 0] *= 1e9
    found = ShapePool("2x0e", reduce)(randn(931, 3), x, weights=weights, batch=batch)
    for shape, row in enumerate(found):
        values, mu = (a[(batch == shape) & (weights > 0)] for a in (x, weights))
        sums = {"sum": mu @ values, "mean": mu @ values / mu.sum()}
        assert_same(row, (sums | {"max": values.amax(0), "min": values.amin(0)})[reduce])


def test_a_float32_mean_of_a_million_points_keeps_its_digits():
    x = torch.full((10**6, 1), 101_325.3)
    assert ShapePool("0e")(torch.zeros(10**6, 3), x).item() == pytest.approx(101_325.3, rel=5e-6)


@pytest.mark.parametrize("piece", [300, 10**6])
@pytest.mark.parametrize("batch", [torch.arange(600) % 2, (torch.arange(600) > 70).long()])
def test_shape_norm_gives_each_channel_of_each_shape_unit_size(batch, piece, monkeypatch):
    monkeypatch.setattr(_shape_layers, "_PIECE_VALUES", piece)
    norm = ShapeNorm("1o + 0e + 0o", eps=0).double()
    norm.gain.data[1], norm.bias.data[0] = 2, 5
    x, weights, own = 3 + randn(600, 5), randn(600).exp(), batch == 1
    y = norm(randn(600, 3), x, weights=weights, batch=batch)
    f, mu = x[own], weights[own] / weights[own].sum()
    vector, scalar, odd = f[:, :3], f[:, 3:4] - mu @ f[:, 3], f[:, 4:]
    unit = [part / (mu @ part.square()).mean().sqrt() for part in (vector, scalar, odd)]
    assert_same(y[own], torch.cat([unit[0], 2 * unit[1] + 5, unit[2]], 1))


@pytest.mark.parametrize(("ndim", "group"), [(3, "E3"), (2, "E2")])
@pytest.mark.parametrize(
    ("make", "right", "wrong"),
    [
        (ShapePool, "0o + 1o", "0e + 1o"),
        (ShapeNorm, "0o + 1o", "0e + 1o"),
        (Norm, "0o + 1o", "0e + 1o"),
        (InvariantNorms, "2x0e", "0o + 0e"),
    ],
)
def test_the_tester_passes_them_and_rejects_a_wrong_parity(make, right, wrong, ndim, group):
    layer, args = make("0o + 1o", ndim=ndim).double(), (randn(20, ndim), 1 + randn(20, 1 + ndim))
    call = layer if hasattr(layer, "maps") else lambda pos, x: layer(x)
    specs = {"inputs": (Points(), Features("0o + 1o")), "group": f"{group}+permutations"}
    assert_exact(call, args, output=Features(right), **specs)
    assert not check_equivariance(
        call, args, output=Features(wrong), samples=2, diagnose=False, **specs
    ).passed


class AtFixedPoints(torch.nn.Module):
    """These layers do not depend on the positions, so there is no gradient by them to check."""

    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, x):
        return self.layer(torch.zeros(len(x), 3), x)


def test_contract():
    pos, x = randn(6, 3), randn(6, 4)
    for make in (ShapePool, ShapeNorm):
        assert_contract(lambda make=make: AtFixedPoints(make("0e + 1o")), x)
        layer = make("0e + 1o")
        assert_traces(layer, layer.prepare(pos, batch=torch.arange(6) % 2), x.float())


def test_a_chain_gives_one_value_for_each_shape():
    hidden = "2x0e + 2x1o"
    layers = RadiusConv("0e", hidden, radius=2), ShapeNorm(hidden), PointAttention(hidden, hidden)
    net = Sequential(*layers, InvariantNorms(hidden), ShapePool("4x0e"), Linear("4x0e", "0e"))
    pos, x, weights, batch = randn(40, 3), randn(40, 1), randn(40).exp(), torch.arange(40) % 2
    y = net.double()(pos, x, weights=weights, batch=batch)
    assert_same(net(net.prepare(pos, weights=weights, batch=batch), x), y)
    assert_same(net(pos[1::2], x[1::2], weights=weights[1::2]), y[1:])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ShapePool("0e + 0o", "max"), "not equivariant"),
        (lambda: ShapePool("0e", "median"), "reduce='median'"),
        (lambda: ShapePool("0e")(torch.eye(3), torch.ones(4, 1)), "3 points"),
        (
            lambda: ShapeNorm("0e")(torch.eye(3), torch.ones(3, 1), batch=torch.tensor([0, 0, 2])),
            "Shape 1 has no points",
        ),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
