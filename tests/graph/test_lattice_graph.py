import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from eqops.graph import Lattice, lattice_graph
from eqops.groups import cube_symmetries


def distance_matrix(graph):
    """Each point's distance to each node of the batch, or -1 if they are no pair."""
    blocks = []
    for pairs, distances in graph.pieces:
        block = distances.new_full((pairs.shape[0], graph.slots.numel()), -1)
        blocks.append(block.index_put((pairs.rows, graph.nodes[pairs.columns]), distances))
    return torch.cat(blocks)


@given(
    shape=st.tuples(*[st.integers(1, 7)] * 3),
    reach=st.sampled_from([1.05, 1.55, 2.0, 3.3, 20.0]),
    pairs_per_piece=st.sampled_from([100, 10**6]),
    lazy=st.booleans(),
)
def test_finds_exactly_the_pairs_within_the_radius(shape, reach, pairs_per_piece, lazy):
    lattice, radius = Lattice(shape, 0.3), 0.3 * reach
    pos = (torch.rand(40, 3, dtype=torch.float64) - 0.5) * torch.tensor(shape) * 0.3
    batch = torch.arange(40) % 2
    graph = lattice_graph(
        pos, lattice, radius, batch=batch, pairs_per_piece=pairs_per_piece, lazy=lazy
    )

    distances = (pos[:, None] - lattice.positions(pos.dtype)).norm(dim=2)
    expected = torch.full((40, 2, lattice.count), -1, dtype=pos.dtype)
    expected[torch.arange(40), batch] = distances.where(distances <= radius, -1)
    torch.testing.assert_close(distance_matrix(graph), expected.flatten(1))


@pytest.mark.parametrize("radius, count", [(0.1, 7), (0.2, 33), (0.3, 123)])
def test_nodes_at_exactly_the_radius_count(radius, count):
    pos = torch.tensor([[0.1, -0.2, 0.3]], dtype=torch.float64)
    for g in cube_symmetries()[::5]:
        (piece,) = lattice_graph(pos @ g.T, Lattice.cube(21), radius).pieces
        assert len(piece.distances) == count


def test_refuses_a_point_out_of_reach():
    pos = torch.tensor([[0.0, 0, 0], [0, 0, 1e30]])
    with pytest.raises(ValueError, match=r"does not cover the point \(0, 0, 1e\+30\)"):
        lattice_graph(pos, Lattice.cube(5), 0.5)


def test_refuses_too_many_pairs_or_nodes():
    with pytest.raises(ValueError, match="smaller radius"):
        lattice_graph(torch.zeros(20_000, 3), Lattice.cube(32), 10.0)
    with pytest.raises(ValueError, match="256 a side"):
        Lattice.cube(5000)


def test_lattice_numbers_its_nodes_in_order():
    lattice = Lattice((2, 3, 4), 0.5)
    index = lattice.coordinates(lattice.positions()).long()
    assert lattice.number(*index.T).tolist() == list(range(24))
