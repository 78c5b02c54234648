import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import grad

from eqops.bases import PolynomialBasis, smooth_cutoff
from eqops.graph import (
    GridToPoints,
    Lattice,
    PointsToGrid,
    RadiusConv,
    SteerableGridToPoints,
    SteerablePointsToGrid,
    lattice_graph,
)
from eqops.graph import _steerable_kernel as kernel_module
from eqops.groups import cube_symmetries, transform_features, transform_grid
from eqops.nn import Norm, Sequential
from eqops.testing import Features, Points, check_equivariance, strategies
from tests.graph.common import assert_same, randn
from tests.nn.contract import assert_contract, assert_exact, assert_traces

QUADRATURES = st.sampled_from(["mean", "sum"])


@given(
    strategies.irreps(lmax=3),
    strategies.irreps(lmax=3),
    strategies.clouds(),
    strategies.clouds(),
    strategies.orthogonal(),
    QUADRATURES,
)
def test_radius_conv_commutes_with_e3_and_reordering(a, b, pos, query, matrix, quadrature):
    a += "0e + 0o"  # so that a path reaches every output
    conv = RadiusConv(a, b, radius=2.0, quadrature=quadrature).double()
    x, weights, order = randn(len(pos), a.dim), randn(len(pos)).abs(), torch.randperm(len(pos))
    moved = conv(
        pos[order] @ matrix.T + 3,
        transform_features(x[order], a, matrix),
        weights=weights[order],
        query=query @ matrix.T + 3,
    )
    assert_same(moved, transform_features(conv(pos, x, weights=weights, query=query), b, matrix))


def test_the_tester_agrees_and_rejects_a_wrong_parity():
    conv, args = RadiusConv("0e + 1o", "1o + 1e", radius=2.0).double(), (randn(20, 3), randn(20, 4))
    specs = {"inputs": (Points(), Features("0e + 1o")), "group": "E3"}
    assert_exact(conv, args, output=Features("1o + 1e"), **specs)
    assert not check_equivariance(
        conv, args, output=Features("2x1o"), samples=2, diagnose=False, **specs
    ).passed


@pytest.mark.parametrize("size", [3, 4])
def test_lattice_layers_commute_with_all_48_symmetries(size):
    lattice, a, b = Lattice.cube(size), "0e + 1e + 2e", "1o + 0o + 3o"
    encoder = SteerablePointsToGrid(a, b, lattice, radius=1.0).double()
    decoder = SteerableGridToPoints(b, a, lattice, radius=1.0).double()
    pos, x = torch.cat([randn(9, 3).tanh(), torch.zeros(1, 3)]), randn(10, 9)
    field = encoder(pos, x)
    y = decoder(field, pos)
    assert y.std(0).min() > 1e-6
    for matrix in cube_symmetries():
        turned = transform_grid(field, b, matrix)
        assert_same(encoder(pos @ matrix.T, transform_features(x, a, matrix)), turned)
        assert_same(decoder(turned, pos @ matrix.T), transform_features(y, a, matrix))


@given(strategies.irreps(), st.integers(3, 5), QUADRATURES)
def test_lattice_layers_are_radius_convs_to_and_from_the_nodes(irreps, size, quadrature):
    lattice, settings = Lattice((size, 3, 4), 0.7), {"radius": 1.1, "quadrature": quadrature}
    conv = RadiusConv(irreps, irreps, **settings).double()
    encoder = SteerablePointsToGrid(irreps, irreps, lattice, **settings)
    decoder = SteerableGridToPoints(irreps, irreps, lattice, **settings)
    encoder.kernel = decoder.kernel = conv.kernel
    pos, x, batch = randn(14, 3).tanh(), randn(14, irreps.dim), torch.arange(14) % 2
    nodes, weights = lattice.positions(torch.float64), randn(14).abs()
    fields = encoder(pos, x, weights=weights, batch=batch)
    y, volumes = decoder(fields, pos, batch=batch), nodes.new_full((len(nodes),), 0.7**3)
    for shape, field in enumerate(fields.flatten(1, 3)):
        own = batch == shape
        assert_same(field, conv(pos[own], x[own], weights=weights[own], query=nodes))
        assert_same(y[own], conv(nodes, field, weights=volumes, query=pos[own]))


def test_the_sum_equals_the_kernel_applied_to_every_pair():
    conv = RadiusConv("1o + 0e + 2x1o", "2e + 0e + 1e + 0e", radius=1.0, quadrature="sum").double()
    pos, x, weights = randn(250, 3) ** 3, randn(250, 10), randn(250).abs()
    query = torch.cat([pos[:6], 99 + pos[:1]])
    expected = torch.einsum("qjoi,ji,j->qo", conv.kernel(query[:, None] - pos), x, weights)
    assert_same(conv(pos, x, weights=weights, query=query), expected)
    assert len(conv.prepare(pos / 3).blocks) > 1
    assert_same(conv(pos / 3, x)[:7], conv(pos / 3, x, query=pos[:7] / 3))


def test_the_same_layer_from_e3nn_agrees():
    from benchmarks.speed._point_peers import E3nnConv

    conv = RadiusConv("2x0e + 3x1o + 2e", "0e + 2x1o + 2x2e", radius=0.5, quadrature="sum")
    args = torch.rand(60, 3), torch.randn(60, 16)
    expected = E3nnConv(conv, "uvw")(*args, edges=torch.cartesian_prod(*[torch.arange(60)] * 2).T)
    torch.testing.assert_close(conv(*args), expected, atol=1e-4, rtol=1e-4)


def test_a_mean_keeps_a_constant_and_fades_at_the_edge():
    conv = RadiusConv("0e", "0e", basis=PolynomialBasis(1, cutoff=1.0)).double()
    conv.kernel.weights[0].data.fill_(1)
    ones = torch.ones(50, 1).double()
    assert_same(conv(randn(50, 3), 7 * ones, weights=randn(50).exp()), 7 * ones)
    query = torch.tensor([[0.5, 0, 0], [1 - 1e-6, 0, 0], [2, 0, 0]]).double()
    y = conv(0 * query[:1], ones[:1], query=query)
    assert y.flatten().tolist() == pytest.approx([1, 0, 0], abs=1e-9)


def test_the_lattice_sum_converges_at_fourth_order():
    """Against the integral of the kernel d (1 - |d|^2)^3 times a linear field, its gradient."""
    slope, pos = randn(3), randn(40, 3).tanh() / 4

    def error(size):
        lattice, basis = Lattice.cube(size, 1.3), PolynomialBasis(1, cutoff=1.0)
        layer = SteerableGridToPoints("0e", "1o", lattice, basis=basis, quadrature="sum").double()
        layer.kernel.weights[0].data.fill_(1)
        field = (lattice.positions(torch.float64) @ slope).view(1, size, size, size, 1)
        exact = -(3**0.5) * 64 * math.pi / 3465 * slope
        return (layer(field, pos) - exact).norm().item()

    assert math.log2(error(11) / error(41)) / 2 > 4


def test_pieces_change_neither_values_nor_two_derivatives(monkeypatch):
    conv = RadiusConv("0e + 1o", "1o", radius=1.5).double()
    leaves = [randn(30, 3).requires_grad_(), randn(30, 4).requires_grad_(), *conv.parameters()]

    def results():
        y = conv(*leaves[:2])
        first = grad(y.square().sum(), leaves, create_graph=True)
        return [y, *first, *grad(sum(g.square().sum() for g in first), leaves)]

    whole = results()
    monkeypatch.setattr(kernel_module, "_PIECE_VALUES", 5000)
    monkeypatch.setattr(kernel_module, "_KEPT_VALUES", 10_000)
    for found, expected in zip(results(), whole, strict=True):
        assert_same(found, expected)


def test_what_is_kept_for_the_backward_pass_is_not_pairs_times_channels(monkeypatch):
    monkeypatch.setattr(kernel_module, "_KEPT_VALUES", 0)
    conv, pos = RadiusConv("16x1o", "16x1o", radius=2.0), torch.rand(100, 3)
    x, kept = torch.randn(100, 48, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
        conv(pos, x)
    assert sum(t.numel() for t in kept) < 100 * 100 * 8


def test_contract_also_at_zero_distance():
    lattice = Lattice.cube(3)
    pos, x = torch.cat([randn(4, 3).tanh(), torch.zeros(2, 3)]), randn(6, 4)
    assert_contract(lambda: RadiusConv("0e + 1o", "0e + 1e + 2e", radius=1.3), pos, x)
    assert_contract(lambda: SteerablePointsToGrid("0e + 1o", "1o", lattice, radius=1.3), pos, x)
    field = randn(1, 3, 3, 3, 1)
    assert_contract(lambda: SteerableGridToPoints("0e", "2e", lattice, radius=1.3), field, pos)


def test_batches_prepared_geometry_and_far_float64_points():
    conv = RadiusConv("0e + 1o", "1o", radius=1.5)
    pos, x, batch = randn(40, 3), torch.randn(40, 4), torch.arange(40) % 2
    y = conv(pos + 1e6, x, batch=batch)
    torch.testing.assert_close(y[1::2], conv(pos[1::2].float(), x[1::2]))
    geometry = conv.prepare(pos, batch=batch)
    torch.testing.assert_close(Sequential(conv, Norm("1o"))(x, pos=geometry), Norm("1o")(y))
    assert_traces(conv, geometry, x)
    with pytest.raises(ValueError, match=r"prepared for a mean within 1\.5"):
        RadiusConv("0e + 1o", "1o", radius=1.0)(geometry, x)
    with pytest.raises(ValueError, match="already holds"):
        conv(geometry, x, batch=batch)


def test_in_a_plane_it_commutes_with_e2_and_finds_the_vorticity():
    irreps, matrix = "0e + 0o + 1o + 2e + 3o", torch.tensor([[3, 4], [4, -3]]).double() / 5
    conv, pos, x = RadiusConv(irreps, irreps, radius=2, ndim=2).double(), randn(20, 2), randn(20, 8)
    for g in (matrix, matrix.flip(0)):
        moved = conv(pos @ g.T + 3, transform_features(x, conv.irreps_in, g))
        assert_same(moved, transform_features(conv(pos, x), conv.irreps_out, g))

    curl = RadiusConv("1o", "0o", basis=PolynomialBasis(1, 1.0), quadrature="sum", ndim=2).double()
    curl.kernel.weights[0].data.fill_(1)
    axis, gradient = torch.arange(-1, 1, 0.02, dtype=torch.float64), randn(2, 2)
    grid = torch.cartesian_prod(axis, axis)
    found = curl(grid, grid @ gradient.T, query=0 * grid[:1]) * 0.02**2
    vorticity = (gradient[1, 0] - gradient[0, 1]).item()
    assert abs(found.item() / vorticity) == pytest.approx(math.pi / 40, rel=1e-4)


@pytest.mark.parametrize("settings", [{}, {"pairs_per_piece": 50, "lazy": True}])
def test_one_graph_serves_both_families_of_lattice_layers(settings):
    lattice, pos, x, weights = Lattice.cube(4), randn(30, 3).tanh(), randn(30, 1), randn(30).exp()
    pairs = [
        (PointsToGrid("0e", lattice, 0.9), GridToPoints("0e", lattice, 0.9)),
        [
            f("0e", "0e", lattice, radius=0.9)
            for f in (SteerablePointsToGrid, SteerableGridToPoints)
        ],
    ]
    pairs = [[layer.double() for layer in pair] for pair in pairs]
    plain = lattice_graph(pos, lattice, 0.9, weights=weights, **settings)
    for encoder, decoder in pairs:
        field = encoder(pos, x, weights=weights)
        for graph in (plain, pairs[1][0].prepare(pos, weights=weights)):
            assert_same(encoder(graph, x), field)
            assert_same(decoder(graph, field), decoder(pos, field))


def test_both_families_divide_a_mean_by_the_same_mass():
    lattice, pos, weights = Lattice.cube(3, 0.3), randn(40, 3).tanh() / 2, randn(40).exp()
    mass = smooth_cutoff(torch.cdist(lattice.positions(torch.float64), pos) ** 2, 1.0) @ weights
    x, settings = randn(40, 1), {"basis": PolynomialBasis(1, 1.0)}
    mean, total = (
        SteerablePointsToGrid("0e", "0e", lattice, quadrature=rule, **settings).double()
        for rule in ("mean", "sum")
    )
    total.kernel = mean.kernel
    assert_same(
        mean(pos, x, weights=weights).flatten() * mass, total(pos, x, weights=weights).flatten()
    )

    class SameKernel(torch.nn.Module):
        def forward(self, radii, distances):
            return mean.kernel(distances[:, None] * torch.eye(3)[0])[:, 0]

    plain = PointsToGrid("0e", lattice, 1.0, kernel=SameKernel(), tabulate=False)
    inside = (torch.cdist(lattice.positions(torch.float64), pos) <= 1).double() @ weights
    assert_same(
        plain(pos, x, weights=weights).flatten() * inside, total(pos, x, weights=weights).flatten()
    )


def test_geometry_made_for_something_else_is_refused():
    lattice, pos, x = Lattice.cube(3), torch.rand(27, 3), torch.ones(27, 1)
    conv, field = RadiusConv("0e", "0e", radius=1), torch.ones(1, 3, 3, 3, 1)
    decoder = SteerableGridToPoints("0e", "0e", lattice, radius=1)
    for layer, geometry, values, message in [
        (conv, decoder.prepare(pos), x, "its own prepare"),
        (conv, RadiusConv("0e", "0e", radius=1, ndim=2).prepare(pos[:, :2]), x, "in 2D"),
        (conv, RadiusConv("0e", "0e", radius=1, quadrature="sum").prepare(pos), x, "for a sum"),
        (decoder, conv.prepare(pos), field, "its own prepare"),
        (decoder, lattice_graph(pos, Lattice.cube(3, 0.9), 1), field, "spacing=0.9"),
        (decoder, lattice_graph(pos, lattice, 0.9), field, "radius=0.9"),
        (decoder, decoder.prepare(pos), field.expand(2, -1, -1, -1, -1), "2 fields"),
        (decoder, pos, field.expand(2, -1, -1, -1, -1), "2 fields"),
    ]:
        with pytest.raises(ValueError, match=message):
            layer(geometry, values)
    with pytest.raises(ValueError, match="with queries"):
        Sequential(conv, conv)(conv.prepare(pos, query=pos.flip(0)), x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: RadiusConv("0e", "1e", radius=1), "No path leads from 1x0e to the output 1e"),
        (lambda: RadiusConv("0e", "2e", radius=1, lmax=1), "raise lmax"),
        (lambda: RadiusConv("0e", "0e"), "Pass either radius="),
        (lambda: RadiusConv("0e", "0e", radius=1)(torch.eye(3), torch.ones(4, 1)), "3 points"),
        (lambda: RadiusConv("0e", "0e", radius=1)(torch.eye(3), torch.ones(3, 1) / 0), "NaN"),
        (
            lambda: SteerablePointsToGrid("0e", "0e", Lattice.cube(3), radius=1)(
                9 * torch.eye(3), torch.ones(3, 1)
            ),
            "does not cover",
        ),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
