"""What all general layers on points have in common."""

from functools import partial

import pytest
import torch
from torch.autograd.functional import jacobian
from torch.func import hessian, jacrev, jvp, vmap

from eqops.graph import (
    Lattice,
    PointAttention,
    RadiusConv,
    ShapeNorm,
    ShapePool,
    SteerableGridToPoints,
    SteerablePointsToGrid,
)
from eqops.nn import Sequential
from tests.graph.common import assert_same, randn

IRREPS, LATTICE = "0e + 1o", Lattice.cube(4, 1.5)
READERS = {
    "conv": lambda: RadiusConv(IRREPS, IRREPS, radius=1.2),
    "attention": lambda: PointAttention(IRREPS, IRREPS, irreps_query=""),
    "lattice": lambda: Sequential(
        SteerablePointsToGrid(IRREPS, IRREPS, LATTICE, radius=1.2),
        SteerableGridToPoints(IRREPS, IRREPS, LATTICE, radius=1.2),
    ),
}
LAYERS = READERS | {"norm": lambda: ShapeNorm(IRREPS), "pool": lambda: ShapePool(IRREPS)}


def cloud(count=12):
    return randn(count, 3).tanh(), randn(count, 4), randn(count).exp()


@pytest.mark.parametrize("name", LAYERS)
def test_splitting_points_and_their_weights_changes_nothing(name):
    layer, (pos, x, weights) = LAYERS[name]().double(), cloud()
    rows = torch.cat([torch.arange(12), torch.randint(4, (50,))])
    expected = layer(pos, x, weights=weights)
    denser = layer(pos[rows], x[rows], weights=(weights / rows.bincount())[rows])
    assert_same(denser[:12], expected)
    assert (layer(pos[rows], x[rows], weights=weights[rows])[:12] - expected).norm() > 1e-3


@pytest.mark.parametrize("name", LAYERS)
def test_gradients_by_points_and_weights_are_complete(name):
    layer, leaves = LAYERS[name]().double(), [x.requires_grad_() for x in cloud(6)]
    batch = torch.arange(6) % 2
    assert torch.autograd.gradcheck(
        lambda p, x, w: layer(p, x, weights=w, batch=batch), leaves, fast_mode=True
    )


@pytest.mark.parametrize("name", LAYERS)
def test_transforms_over_states_on_one_geometry(name):
    layer, (pos, x, weights) = LAYERS[name]().double(), cloud()
    f = partial(layer, layer.prepare(pos, weights=weights, batch=torch.arange(12) % 2))
    states, expected = randn(3, 12, 4), jacobian(f, x)
    assert_same(vmap(f)(states), torch.stack([f(state) for state in states]))
    assert_same(vmap(jacrev(f))(torch.stack([states[0], x]))[1], expected)
    assert_same(jvp(f, (x,), (states[0],))[1], expected.flatten(2) @ states[0].flatten())


@pytest.mark.parametrize(
    ("name", "rest"), [*((name, {}) for name in READERS), ("conv", {"cell": torch.eye(3)})]
)
def test_transforms_over_queries(name, rest):
    layer, (pos, x, weights) = READERS[name]().double(), cloud()
    query = torch.cat([1.4 * randn(5, 3).tanh(), pos[:1]])

    def field(points):
        return layer(pos, x, weights=weights, query=points, **rest)

    def at(point):
        return field(point[None])[0]

    slopes = jacobian(lambda q: field(q).sum(0), query).transpose(0, 1)
    assert slopes.abs().max() > 1e-3
    assert_same(vmap(at)(query), field(query))
    assert_same(vmap(vmap(at))(query.view(2, 3, 3)).flatten(0, 1), field(query))
    assert_same(vmap(jacrev(at))(query), slopes)
    assert_same(jvp(field, (query,), (torch.ones_like(query),))[1], slopes.sum(2))
    step = 1e-5 * torch.eye(3).double()
    bends = [vmap(jacrev(at))(query + h) - vmap(jacrev(at))(query - h) for h in step]
    found = vmap(hessian(at))(query)
    torch.testing.assert_close(found, torch.stack(bends, -1) / 2e-5, atol=1e-4, rtol=1e-4)


def test_vmap_over_configurations_and_cells():
    conv, x, batch = READERS["conv"]().double(), randn(6, 4), torch.arange(6) % 2
    states, cells = randn(3, 6, 3), torch.eye(3) + randn(3, 2, 3, 3) / 9

    def energy(pos, cell):
        return conv(pos, x, cell=cell, batch=batch).square().sum()

    forces = torch.func.grad(energy)
    assert_same(vmap(forces)(states, cells), torch.stack(list(map(forces, states, cells))))


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("argument", ["features", "weights", "batch"])
def test_an_array_is_refused_by_name(name, argument):
    pos, x, weights = cloud()
    given = {"features": x, "weights": weights, "batch": torch.arange(12) % 2}
    with pytest.raises(TypeError, match=f"{argument} is of type ndarray"):
        LAYERS[name]()(pos, **given | {argument: given[argument].numpy()})
