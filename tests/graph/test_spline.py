import math

import pytest
import torch
from hypothesis import given
from torch.testing import assert_close

from eqops.graph import Deflection, Lattice, interpolation, spline_stencil
from eqops.groups import transform_grid
from eqops.testing import Features, Grid, Points, check_equivariance, strategies


def inside(count):
    return torch.rand(count, 3, dtype=torch.float64) - 0.5


def test_linear_fields_are_read_exactly_and_mass_is_kept():
    lattice, pos, slope = Lattice((7, 8, 9), 0.25), inside(50), torch.randn(3, 2).double()
    stencil, field = spline_stencil(pos, lattice), lattice.positions(torch.float64) @ slope
    assert_close(stencil.read(field), pos @ slope)
    assert_close(stencil.gradient(field), slope.expand(50, 3, 2))
    assert_close(stencil.spread(pos).sum(0), pos.sum(0))


def test_values_and_gradients_are_second_order():
    pos = inside(2000)

    def errors(size):
        lattice = Lattice.cube(size)
        stencil, field = spline_stencil(pos, lattice), lattice.positions(torch.float64)[:, 0].sin()
        value, slope = stencil.read(field), stencil.gradient(field)[:, 0]
        return (value - pos[:, 0].sin()).norm(), (slope - pos[:, 0].cos()).norm()

    for coarse, fine in zip(errors(9), errors(17), strict=True):
        assert math.log2(coarse / fine) == pytest.approx(2, abs=0.1)


@given(strategies.cube_symmetries())
def test_spreading_commutes_with_the_cube(g):
    def spread(pos, vectors):
        return spline_stencil(pos, Lattice.cube(6)).spread(vectors).view(1, 6, 6, 6, 3)

    pos, vectors = inside(20), inside(20)
    assert_close(spread(pos @ g.T, vectors @ g.T), transform_grid(spread(pos, vectors), "1o", g))


def test_a_batch_equals_the_loop():
    lattice, pos, batch = Lattice.cube(6), inside(20), torch.arange(20) % 2
    looped = [spline_stencil(pos[batch == i], lattice).spread(pos[batch == i]) for i in (0, 1)]
    assert_close(spline_stencil(pos, lattice, batch=batch).spread(pos), torch.cat(looped))


def test_points_at_the_edge_are_refused():
    with pytest.raises(ValueError, match="does not cover 1 points"):
        spline_stencil(torch.tensor([[0.0, 0, 0], [0.9, 0, 0]]), Lattice.cube(6))


def test_a_sphere_speeds_the_flow_by_half():
    radius, lattice = 10.0, Lattice((25, 25, 25), 1.0)
    height = torch.linspace(-1, 1, 20001).double()[1::2]
    turn = torch.arange(10000) * math.pi * (3 - 5**0.5)
    ring = (1 - height**2).sqrt()
    normals = torch.stack([ring * turn.cos(), ring * turn.sin(), height], 1)
    stencil = spline_stencil(radius * normals, lattice)
    spread = stencil.spread(normals * 4 * math.pi * radius**2 / 10000).view(25, 25, 25, 3)
    potential = Deflection().double()(spread, torch.eye(3)[2:].double())
    flow = 1 - stencil.gradient(potential.flatten())[height.abs() < 0.05, 2]
    assert flow.mean().item() == pytest.approx(1.5, abs=0.1)


def test_deflection_commutes_with_the_cube():
    def check(normals):
        arguments = torch.randn(1, 4, 5, 6, 3).double(), torch.eye(3)[:1].double()
        return check_equivariance(
            lambda x, d: Deflection(2).double()(x[0], d)[None],
            arguments,
            inputs=(Grid(normals), Features("1o")),
            output=Grid("0e"),
            group="Oh",
        )

    assert check("1o").passed
    assert not check("3x0e").passed


def test_interpolation_is_exact_under_e3_at_ties():
    side = torch.arange(4.0).double()
    pos = torch.cartesian_prod(side, side, side)
    query = torch.cat([pos[:9] + 0.5, pos[:9], pos[:9] + torch.tensor([0.5, 0, 0])])
    assert_close(interpolation(pos, query).of(pos)[[0, 9, 10]], query[[0, 9, 10]])
    values = torch.randn(64, 1).double()
    report = check_equivariance(
        lambda pos, query: interpolation(pos, query).of(values),
        (pos, query),
        inputs=(Points(), Points()),
        output=Features("0e"),
        group="E3",
    )
    assert report.passed, report
