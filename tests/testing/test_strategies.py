import pytest
import torch
from e3nn.o3 import Irreps
from hypothesis import find, given, settings

from eqops.testing import strategies


def simplest(strategy, condition):
    return find(strategy, condition, settings=settings(max_examples=300))


@pytest.mark.parametrize("group", ["O", "Oh", "SO3", "O3"])
def test_elements_are_orthogonal_and_shrink_to_the_identity(group):
    @given(strategies.elements(group))
    def check(matrix):
        torch.testing.assert_close(matrix @ matrix.T, torch.eye(3).double(), atol=1e-14, rtol=0)
        assert group in ("Oh", "O3") or matrix.det() > 0

    check()
    assert torch.equal(simplest(strategies.elements(group), lambda _: True), torch.eye(3).double())


def test_a_fault_under_mirrors_shrinks_to_the_inversion():
    assert torch.equal(
        simplest(strategies.orthogonal(), lambda g: g.det() < 0), -torch.eye(3).double()
    )


def test_irreps_shrink_to_one_block():
    assert simplest(strategies.irreps(), lambda irreps: irreps.lmax > 0) == Irreps("1e")


def test_clouds_hold_ties_and_shrink_to_whole_numbers():
    def has_tie(pos):
        distances = torch.pdist(pos)
        return distances.any() and len(distances.unique()) < len(distances)

    pos = simplest(strategies.clouds(), has_tie)
    assert len(pos) == 3 and torch.equal(pos, pos.round())


@given(strategies.clouds(min_points=5, max_points=9, degenerate=False, dtype=torch.float32))
def test_generic_clouds_have_full_rank(pos):
    assert 5 <= len(pos) <= 9 and pos.dtype == torch.float32
    assert torch.linalg.matrix_rank(pos - pos.mean(0)) == 3


def test_fields_shrink_to_one_cell():
    def breaks_relu(field):
        return not torch.equal((-field).relu(), -field.relu())

    field = simplest(strategies.fields("1o", cubic=False), breaks_relu)
    assert field.shape == (1, 2, 2, 2, 3) and field.count_nonzero() == 1
