import pytest
import torch
from hypothesis import assume, given
from torch.autograd import gradcheck, gradgradcheck

from eqops.bases import pose
from eqops.groups import random_orthogonal
from eqops.testing import strategies
from tests.bases.shapes import TIED, box


def misalignment(axes, moved_axes, matrix):
    """How far the axes are from having rotated with the shape, up to their signs."""
    return ((moved_axes @ matrix @ axes.mT).abs() - torch.eye(3)).abs().max()


def test_known_answer():
    found = pose(box(1, 3, 2, count=2) + 7)
    assert found.centre.tolist() == [[7, 7, 7]]
    assert found.axes[0].abs().round().tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]
    assert found.size.item() == pytest.approx(14**0.5 / 2)
    assert not found.tied


@pytest.mark.parametrize("name", TIED)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 1e-5)])
def test_tied_axes_rotate_with_the_shape(name, dtype, tolerance):
    found = pose(TIED[name])
    assert found.tied
    for matrix in random_orthogonal(20):
        moved = pose((TIED[name] @ matrix.T + 1).to(dtype))
        assert misalignment(found.axes, moved.axes, matrix) < tolerance
        assert moved.axes.det().item() == pytest.approx(1)


@pytest.mark.parametrize(("sides", "tied"), [((1, 3), False), ((2, 2), True)])
def test_in_a_plane(sides, tied):
    pos = torch.cartesian_prod(*(torch.tensor([0.0, side]) for side in sides)).double()
    matrix = torch.tensor([[0.6, 0.8], [0.8, -0.6]], dtype=torch.float64)
    found, moved = pose(pos), pose(pos @ matrix.T + 1)
    assert (found.tied.item(), moved.axes.det().item()) == (tied, pytest.approx(1))
    torch.testing.assert_close(moved.to_local(pos @ matrix.T + 1).abs(), found.to_local(pos).abs())
    assert tied or found.axes[0].abs().tolist() == [[0, 1], [1, 0]]
    assert pose(pos, directions=torch.tensor([0.0, 2])).axes[0].tolist() == [[0, 1], [-1, 0]]


def test_plain_eigenvectors_fail_on_a_cube():
    cube, matrix = TIED["cube"], random_orthogonal()
    axes = [torch.linalg.eigh(x.T @ x).eigenvectors.T for x in (cube, cube @ matrix.T)]
    assert misalignment(*axes, matrix) > 0.01


@given(strategies.clouds(min_points=2), strategies.orthogonal(), strategies.translations())
def test_local_coordinates_are_invariant_up_to_sign(pos, matrix, shift):
    assume(pos.std(0).max() > 0)
    moved = pos @ matrix.T + shift
    found = pose(moved)
    torch.testing.assert_close(found.axes[0] @ found.axes[0].T, torch.eye(3).double())
    error = found.to_local(moved).abs() - pose(pos).to_local(pos).abs()
    assert error.abs().max() < 1e-10


def test_directions_fix_axes_first_unless_they_add_nothing():
    directions = torch.tensor([[0, 0, 0], [0, 0, -2], [0.05, 0, 1], [3, 4, 9], [1, 0, 0]])
    found = pose(TIED["cube"], directions=directions)
    expected = torch.tensor([[0, 0, -1], [0.6, 0.8, 0], [0.8, -0.6, 0]], dtype=torch.float64)
    torch.testing.assert_close(found.axes[0], expected)
    assert not found.tied


def test_weights_act_like_repeats_and_a_weightless_point_breaks_no_tie():
    pos, repeats = torch.randn(20, 3), torch.randint(3, (20,))
    weighted, repeated = pose(pos, weights=repeats.float()), pose(pos.repeat_interleave(repeats, 0))
    torch.testing.assert_close(weighted.centre, repeated.centre)
    assert misalignment(weighted.axes, repeated.axes, torch.eye(3).double()) < 1e-12

    stray = torch.cat([9 * torch.randn(1, 3), TIED["cube"]])
    weights = (torch.arange(len(stray)) > 0).double()
    torch.testing.assert_close(pose(stray, weights=weights).axes, pose(TIED["cube"]).axes)


def test_a_large_cloud_far_from_the_origin():
    pos = torch.randn(50_000, 3).double() * torch.tensor([3, 2, 1])
    near, far = pose(pos), pose(pos + 1e6)
    assert misalignment(near.axes, far.axes, torch.eye(3).double()) < 1e-9
    assert far.size.item() == pytest.approx(pos.var(0, correction=0).sum().sqrt().item())


def test_batch_equals_the_loop():
    pos, batch, directions = torch.randn(40, 3), torch.arange(40) % 3, torch.randn(3, 1, 3)
    found = pose(pos, directions=directions, batch=batch)
    for shape in range(3):
        own = pos[batch == shape]
        alone = pose(own, directions=directions[shape])
        torch.testing.assert_close(found.to_local(pos, batch)[batch == shape], alone.to_local(own))


@pytest.mark.parametrize("sides", [(1, 1, 1), (2, 2, 1), (1, 2, 3)])
def test_derivatives_exist_at_ties(sides):
    def projectors(pos):
        axes = pose(pos).axes[0]
        return axes[:, :, None] * axes[:, None]

    pos = box(*sides, count=2).requires_grad_()
    assert gradcheck(projectors, pos, fast_mode=True)
    assert gradgradcheck(projectors, pos, fast_mode=True)


@pytest.mark.parametrize(
    ("pos", "keywords", "message"),
    [
        (torch.full((7, 3), 0.1), {}, "collapsed"),
        (torch.zeros(1, 3), {}, "collapsed"),
        (torch.eye(3), {"weights": torch.zeros(3)}, "weights of a shape are zero"),
        (torch.eye(3) / 0, {}, "NaN"),
        (torch.eye(3), {"directions": torch.ones(2, 1, 3)}, r"Pass shape \(1, n, 3\)"),
        (torch.eye(3), {"batch": torch.tensor([0, 0, 2])}, "no points to shape 1"),
    ],
)
def test_mistakes_are_named(pos, keywords, message):
    with pytest.raises(ValueError, match=message):
        pose(pos, **keywords)
