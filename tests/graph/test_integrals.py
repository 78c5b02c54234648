import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.autograd import gradcheck, gradgradcheck

from eqops.bases import smooth_cutoff
from eqops.graph import DistanceKernel, GridToPoints, Lattice, PointsToGrid, lattice_graph
from eqops.groups import cube_symmetries, transform_features, transform_grid
from eqops.testing import Features, Grid, Points, check_equivariance, strategies

LATTICE, RADIUS = Lattice((5, 4, 6), 0.4), 0.65


class Waves(nn.Module):
    def __init__(self, frequency=1.0):
        super().__init__()
        self.frequencies = nn.Parameter(frequency * torch.tensor([1.0, 2.0]))

    def forward(self, radii, distances):
        return (self.frequencies * (radii + distances)[:, None]).cos()


def cloud(count=30, dtype=torch.float64):
    return 1.2 * torch.rand(count, 3, dtype=dtype) - 0.6


def relative_error(a, b):
    return ((a - b).norm() / b.norm()).item()


@pytest.mark.parametrize("tabulate", [True, False])
@pytest.mark.parametrize("quadrature", ["mean", "sum"])
@pytest.mark.parametrize("cutoff", [None, smooth_cutoff])
def test_both_directions_equal_their_dense_formula(tabulate, quadrature, cutoff):
    settings = {"kernel": Waves(), "cutoff": cutoff, "quadrature": quadrature, "tabulate": tabulate}
    pos, nodes = cloud(), LATTICE.positions(torch.float64)

    def dense(targets, sources, values, mu):
        d = (targets[:, None] - sources).norm(dim=2)
        phi = (d <= RADIUS).double() if cutoff is None else cutoff(d**2, RADIUS)
        a = mu if quadrature == "sum" else (mu * phi / (mu * phi).sum(1, True)).nan_to_num()
        kappa = (torch.tensor([1, 2, 2, 2]) * (targets.norm(dim=1)[:, None] + d)[..., None]).cos()
        return ((a * phi)[..., None] * kappa * values).sum(1)

    f, mu = torch.randn(30, 4).double(), torch.rand(30).double()
    encoder = PointsToGrid("0e + 1o", LATTICE, RADIUS, **settings).double()
    assert relative_error(encoder(pos, f, weights=mu).view(-1, 4), dense(nodes, pos, f, mu)) < 1e-11

    v, share = torch.randn(1, 5, 4, 6, 4).double(), 0.4**3 / (4 / 3 * torch.pi * RADIUS**3)
    decoder = GridToPoints("0e + 1o", LATTICE, RADIUS, **settings).double()
    assert relative_error(decoder(v, pos), dense(pos, nodes, v.view(-1, 4), share)) < 1e-11


@given(irreps=strategies.irreps(), size=st.integers(3, 6))
def test_both_directions_are_equivariant(irreps, size):
    lattice, pos = Lattice.cube(size), cloud(12)
    settings = {"kernel": DistanceKernel(irreps.num_irreps, [8]), "radius": 2.6 / size}
    encoder = PointsToGrid(irreps, lattice, **settings).double()
    decoder = GridToPoints(irreps, lattice, **settings).double()
    f, g = torch.randn(12, irreps.dim).double(), cube_element()
    v = encoder(pos, f)
    moved = encoder(pos @ g.T, transform_features(f, irreps, g))
    assert relative_error(moved, transform_grid(v, irreps, g)) < 1e-10
    expected = transform_features(decoder(v, pos), irreps, g)
    assert relative_error(decoder(moved, pos @ g.T), expected) < 1e-10


def cube_element():
    return cube_symmetries()[torch.randint(1, 48, ())]


@pytest.mark.parametrize("shift, passes", [(0.0, True), (0.05, False)])
def test_a_lattice_off_the_centre_is_not_equivariant(shift, passes):
    encoder = PointsToGrid("1o", Lattice.cube(4), 0.7, kernel=DistanceKernel(1, [8])).double()
    report = check_equivariance(
        lambda pos, f: encoder(pos + shift, f),
        (cloud(), torch.randn(30, 3).double()),
        inputs=(Points(), Features("1o")),
        output=Grid("1o"),
        group="Oh",
        samples=3,
        diagnose=False,
    )
    assert report.passed == passes


@pytest.mark.parametrize("extent, frequency", [(1, 1), (1, 8), (100, 0.1), (1e-3, 1), (1, 1e4)])
def test_the_table_is_accurate_however_the_kernel_oscillates(extent, frequency):
    decoder = GridToPoints("2x0e", Lattice.cube(16, extent), 0.2 * extent, kernel=Waves(frequency))
    exact = copy.deepcopy(decoder)
    exact.tabulate = False
    # The corners and a point beyond them reach the end of the table.
    pos = extent * torch.cat(
        [2 * torch.rand(300, 3) - 1, torch.ones(1, 3), torch.full((1, 3), -1.11)]
    )
    v = torch.randn(1, 16, 16, 16, 2)
    assert relative_error(decoder(v, pos), exact(v, pos)) < 5e-5


def test_the_table_follows_the_weights_and_ignores_the_batch():
    decoder = GridToPoints("2x0e", LATTICE, RADIUS, kernel=Waves(0.1))
    v, pos = torch.randn(1, 5, 4, 6, 2), cloud(dtype=torch.float32)
    decoder(v, pos)
    decoder.kernel.frequencies.data *= 50
    out = decoder(v, pos)
    assert torch.equal(decoder(v, pos[:3]), out[:3])
    decoder.tabulate = False
    assert 0 < relative_error(out, decoder(v, pos)) < 5e-5


def test_the_table_gives_the_kernels_own_gradients():
    decoder = GridToPoints(
        "2x0e", LATTICE, RADIUS, kernel=DistanceKernel(2, [16]), cutoff=smooth_cutoff
    )
    v, pos, grads = torch.randn(1, 5, 4, 6, 2), cloud(dtype=torch.float32).requires_grad_(), []
    for decoder.tabulate in (True, False):
        grads.append(
            torch.autograd.grad(decoder(v, pos).square().sum(), [pos, *decoder.parameters()])
        )
    assert max(map(relative_error, *grads)) < 1e-3


def test_has_first_and_second_derivatives():
    settings = {"kernel": Waves(), "cutoff": smooth_cutoff}
    encoder = PointsToGrid("2x0e", LATTICE, RADIUS, **settings).double()
    decoder = GridToPoints("2x0e", LATTICE, RADIUS, **settings).double()
    inputs = [x.double().requires_grad_() for x in (cloud(4), torch.randn(4, 2), 1 + torch.rand(4))]

    def round_trip(pos, f, mu):
        return decoder(encoder(pos, f, weights=mu), pos)

    assert gradcheck(round_trip, inputs, fast_mode=True)
    assert gradgradcheck(round_trip, inputs, fast_mode=True)


def test_derivatives_are_finite_on_a_node_and_at_the_origin():
    decoder = GridToPoints("2x0e", Lattice.cube(5), 0.7, kernel=Waves(), cutoff=smooth_cutoff)
    pos = torch.tensor([[0.0, 0, 0], [0.5, 0, 0]], requires_grad=True)
    (first,) = torch.autograd.grad(
        decoder(torch.randn(1, 5, 5, 5, 2), pos).sum(), pos, create_graph=True
    )
    assert first.isfinite().all() and torch.autograd.grad(first.sum(), pos)[0].isfinite().all()


@pytest.mark.parametrize("cutoff, continuous", [(smooth_cutoff, True), (None, False)])
def test_a_smooth_cutoff_removes_the_jump(cutoff, continuous):
    encoder = PointsToGrid("2x0e", Lattice.cube(3), 0.7, kernel=Waves(), cutoff=cutoff)
    inside, outside = (
        encoder(torch.tensor([[x, 0, 0]]), torch.ones(1, 2)) for x in (0.6999, 0.7001)
    )
    assert ((inside - outside).abs().max() < 1e-2) == continuous


def test_refuses_bad_input():
    with pytest.raises(ValueError, match="one channel for each irrep"):
        PointsToGrid("3x0e", LATTICE, RADIUS, kernel=Waves())(cloud(), torch.ones(30, 3))
    with pytest.raises(ValueError, match=r"needs \(shapes, 5, 4, 6, 1\)"):
        GridToPoints("0e", LATTICE, RADIUS)(torch.ones(1, 4, 4, 4, 1), cloud())
    graph = lattice_graph(cloud().float(), LATTICE, 1.0)
    for lattice, radius in [(LATTICE, 0.5), (LATTICE, 1.5), (Lattice((5, 4, 6), 0.5), 1.0)]:
        with pytest.raises(ValueError, match="Call its own prepare"):
            PointsToGrid("0e", lattice, radius)(graph, torch.ones(30, 1))
    for pos, message in [(cloud(), "There are 2 fields"), (graph, "1 shapes in the graph")]:
        with pytest.raises(ValueError, match=message):
            GridToPoints("0e", LATTICE, 1.0)(pos, torch.ones(2, 5, 4, 6, 1))
    with pytest.raises(ValueError, match="only 1 shapes"):
        GridToPoints("0e", LATTICE, RADIUS)(
            torch.ones(1, 5, 4, 6, 1), cloud(2), batch=torch.arange(2)
        )
