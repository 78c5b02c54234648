import itertools

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.autograd import grad, gradcheck, gradgradcheck

from eqops.graph import RadiusConv, periodic_pairs, radius_pairs
from eqops.nn import Sequential
from eqops.testing import Features, Points, Vectors, check_equivariance
from tests.graph.common import assert_same, randn
from tests.nn.contract import assert_exact

TRICLINIC = torch.tensor([[1.0, 0.1, 0], [0.45, 0.9, -0.2], [-0.3, 0.2, 1.2]], dtype=torch.float64)
AXES = st.tuples(st.booleans(), st.booleans(), st.booleans())


def tiled(pos, cell, periodic, reach=6):
    """Many images of the points: their positions, rows and shifts."""
    ranges = [range(-reach, reach + 1) if repeats else [0] for repeats in periodic]
    shifts = torch.tensor(list(itertools.product(*ranges))).repeat(len(pos), 1)
    rows = torch.arange(len(pos)).repeat_interleave(len(shifts) // len(pos))
    return pos[rows] + shifts.double() @ cell, rows, shifts


def as_rows(*columns):
    return sorted(torch.column_stack([torch.as_tensor(x) for x in columns]).tolist())


@given(AXES, st.sampled_from([0.3, 1.0, 2.1]), st.sampled_from([2, 3]))
def test_pairs_equal_brute_force(periodic, radius, ndim):
    cell, periodic = TRICLINIC[:ndim, :ndim], periodic[:ndim]
    pos, query = (3 * torch.rand(2, 5, ndim).double() - 1) @ cell
    images, rows, shifts = tiled(pos, cell, periodic)
    i, j = ((query[:, None] - images).norm(dim=2) <= radius).nonzero().T
    found = periodic_pairs(pos, radius, cell, periodic=periodic, query=query)
    assert as_rows(*found) == as_rows(i, rows[j], shifts[j])


def test_points_on_the_faces_of_cells_find_each_other_as_queries_do():
    pos = torch.tensor([[-1e-17, 0, 0], [1, 1, 1], [1 - 1e-16, 0.5, 0]], dtype=torch.float64)
    pos, batch = pos.repeat(2, 1), torch.arange(6) // 3
    cells = torch.stack([torch.eye(3).double(), TRICLINIC])
    alone = periodic_pairs(pos, 1.1, cells, batch=batch)
    across = periodic_pairs(pos, 1.1, cells, batch=batch, query=pos, query_batch=batch)
    assert len(alone[0]) > 50 and all(map(torch.equal, alone, across))


@given(AXES, st.sampled_from([0.4, 1.7]), st.sampled_from([0, 3]))
def test_pairs_equal_ases(periodic, radius, shear):
    neighbours = pytest.importorskip("ase.neighborlist")
    cell, pos = TRICLINIC.clone(), 3 * randn(6, 3)
    cell[1] += shear * cell[0]
    expected = neighbours.primitive_neighbor_list(
        "ijS", periodic, cell.numpy(), pos.numpy(), radius, self_interaction=True
    )
    assert as_rows(*periodic_pairs(pos, radius, cell, periodic=periodic)) == as_rows(*expected)


def test_the_shells_of_a_crystal_in_any_basis():
    """An atom of a face-centred cubic crystal has 12, 6 and 24 neighbours, ties included."""
    cell = (1 - torch.eye(3).double()) / 2
    skewed = torch.tensor([[1.0, 0, 0], [4000, 1, 0], [-77, 31, 1]]).double() @ cell
    for vectors, (squared, count) in itertools.product(
        (cell, skewed), [(0.5, 13), (1, 19), (1.5, 43)]
    ):
        shifts = periodic_pairs(torch.zeros(1, 3), squared**0.5, vectors)[2]
        assert len(shifts) == count
        assert (shifts.double() @ vectors).square().sum(1).max() == squared


@pytest.mark.parametrize("quadrature", ["mean", "sum"])
def test_a_batch_of_cells_equals_each_tiled(quadrature):
    conv = RadiusConv("0e + 1o", "0e + 1e + 2e", radius=1.3, quadrature=quadrature).double()
    periodic = torch.tensor([[1, 1, 1], [1, 0, 1], [0, 0, 0]]).bool()
    cells = torch.stack([TRICLINIC, 0.7 * TRICLINIC.T, TRICLINIC])
    pos, x, weights, batch = (
        randn(12, 3).tanh(),
        randn(12, 4),
        randn(12).exp(),
        torch.arange(12) % 3,
    )
    y = conv(pos, x, weights=weights, batch=batch, cell=cells, periodic=periodic)
    assert_same(conv(pos, x, weights=weights, batch=batch, cell=cells * periodic[..., None]), y)
    for shape in range(3):
        own = batch == shape
        images, rows, _ = tiled(pos[own], cells[shape], periodic[shape])
        assert_same(y[own], conv(images, x[own][rows], weights=weights[own][rows], query=pos[own]))


def test_float32_points_may_lie_many_cells_away():
    conv, cell = RadiusConv("0e", "0e + 1o", radius=0.7), torch.eye(3) * 0.75
    pos, x = torch.randint(48, (20, 3)) / 64, torch.randn(20, 1)
    away = pos + torch.randint(-9999, 9999, (20, 3)) * 0.75
    torch.testing.assert_close(conv(away, x, cell=cell), conv(pos, x, cell=cell))


@pytest.mark.parametrize(("ndim", "group"), [(3, "E3"), (2, "E2")])
def test_the_tester_passes_it_unless_the_cell_stays_behind(ndim, group):
    conv = RadiusConv("0o + 1o", "0e + 0o + 1o", radius=0.8, ndim=ndim).double()
    cell, args = TRICLINIC[:ndim, :ndim], (randn(5, ndim), randn(5, 1 + ndim))
    inputs, rest = (Points(), Features("0o + 1o")), {"output": Features("0e + 0o + 1o")}
    moved = (*inputs, Vectors(per_point=False))
    assert_exact(
        lambda p, x, c: conv(p, x, cell=c), (*args, cell), inputs=moved, group=group, **rest
    )
    assert not check_equivariance(
        lambda p, x: conv(p, x, cell=cell),
        args,
        inputs=inputs,
        group="O" if ndim == 3 else "C4",
        samples=2,
        diagnose=False,
        **rest,
    ).passed


def test_forces_and_stress_match_finite_differences():
    layers = [RadiusConv(a, b, radius=1.1) for a, b in [("0e", "0e + 1o"), ("0e + 1o", "0e")]]
    net, x, batch = Sequential(*layers).double(), randn(4, 1), torch.arange(4) % 2

    def energy(pos, cells):
        return net(pos, x, cell=cells, batch=batch).square().sum()

    pos = (2 * randn(4, 3)).requires_grad_()
    cells = torch.stack([TRICLINIC, 0.8 * TRICLINIC]).requires_grad_()
    assert gradcheck(energy, (pos, cells), fast_mode=True)
    assert gradgradcheck(energy, (pos, cells), fast_mode=True)
    by_pos, by_cell = grad(energy(pos, cells), (pos, cells))
    virial = pos.T @ by_pos + (cells.mT @ by_cell).sum(0)
    assert by_pos.sum(0).abs().max() < 1e-12 < 1e-3 < by_pos.abs().max()
    assert_same(virial, virial.T)


def test_own_edges_and_offsets_equal_the_search():
    conv = RadiusConv("0e + 1o", "0e + 1o + 1e", radius=1.0).double()
    pos, x, weights, query = randn(30, 3), randn(30, 4), randn(30).exp(), randn(5, 3)
    i, j, shifts = periodic_pairs(pos, 1.2, TRICLINIC)  # with a margin, and in any order
    order = torch.randperm(len(i))
    edges, offsets = torch.stack([j, i]), pos[i] - pos[j] - shifts.double() @ TRICLINIC
    found = conv(pos, x, weights=weights, edges=edges[:, order], offsets=offsets[order])
    assert_same(found, conv(pos, x, weights=weights, cell=TRICLINIC))
    edges = torch.stack(radius_pairs(pos, 1.0, query=query)[::-1])
    assert_same(conv(pos, x, query=query, edges=edges), conv(pos, x, query=query))


def test_only_the_listed_edges_count():
    conv = RadiusConv("0e", "1o", radius=9.0, quadrature="sum").double()
    pos, x, edges = randn(3, 3), randn(3, 1), torch.tensor([[0], [2]])
    expected = torch.zeros(3, 3).double()
    expected[2] = conv.kernel(pos[2] - pos[0]) @ x[0]
    assert_same(conv(pos, x, edges=edges), expected)
    assert gradcheck(lambda d: conv(pos, x, edges=edges, offsets=d), randn(1, 3).requires_grad_())
    nothing = conv(pos.requires_grad_(), x, edges=edges[:, :0])
    assert not nothing.any() and not grad(nothing.sum(), pos)[0].any()


EDGE = torch.tensor([[0], [1]])


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"cell": torch.ones(3)}, "torch.diag"),
        ({"cell": torch.eye(3).expand(2, 3, 3)}, "pass batch="),
        ({"cell": torch.ones(3, 3)}, "is flat"),
        ({"cell": torch.eye(3) / 0}, "NaN"),
        ({"cell": torch.eye(3) * 1e-10}, "units of the cell"),
        ({"cell": torch.eye(3), "periodic": [0, 1]}, "True or False"),
        ({"cell": torch.zeros(3, 3), "periodic": True}, "row of cell that is zero"),
        ({"periodic": [True] * 3}, "without cell"),
        ({"cell": torch.eye(3), "edges": EDGE}, "either cell="),
        ({"offsets": torch.ones(1, 3)}, "either cell="),
        ({"edges": EDGE.T}, r"must be \(2, edges\)"),
        ({"edges": EDGE + 2}, "3 sources"),
        ({"edges": EDGE, "batch": torch.arange(3)}, "different shapes"),
        ({"edges": EDGE, "offsets": torch.ones(2, 3)}, r"must be \(1, 3\)"),
        ({"edges": EDGE, "offsets": 9 * torch.ones(1, 3)}, "zero beyond radius=2"),
        ({"edges": EDGE, "offsets": torch.tensor([[1.0, -1, 0]])}, "Pass -offsets"),
        (
            {"edges": EDGE, "offsets": torch.ones(1, 3), "query": torch.eye(3).requires_grad_()},
            "would miss this layer",
        ),
    ],
)
def test_mistakes_are_named(keywords, message):
    with pytest.raises(ValueError, match=message):
        RadiusConv("0e", "0e", radius=2)(torch.eye(3), torch.ones(3, 1), **keywords)
