import pytest
import torch
from hypothesis import assume, given

from eqops.bases import estimate_curvature, estimate_normals, estimate_weights, principal_direction
from eqops.groups import random_orthogonal
from eqops.testing import strategies
from tests.bases.shapes import box, sphere


def cells(*counts):
    """The centres of a grid of cells in a unit segment, square or cube."""
    return torch.cartesian_prod(*[(torch.arange(n).double() + 0.5) / n for n in counts])


def torus(count=60):
    """Points, normals, and the curvatures around the tube (radius 1) and the hole (radius 3)."""
    u, v, _ = (2 * torch.pi * cells(3 * count, count, 1)).T
    outward = torch.stack([u.cos(), u.sin(), 0 * u], 1)
    normals = v.cos()[:, None] * outward + v.sin()[:, None] * torch.tensor([0, 0, 1])
    return 3 * outward + normals, normals, torch.stack([v**0, v.cos() / (3 + v.cos())], 1)


@given(strategies.clouds(min_points=2, max_points=60), strategies.orthogonal())
def test_weights_ignore_motion_and_order(pos, matrix):
    assume(pos.std(0).max() > 0)
    order = torch.randperm(len(pos))
    moved = estimate_weights(pos[order] @ matrix.T + 1)
    torch.testing.assert_close(moved, estimate_weights(pos)[order], rtol=1e-10, atol=0)


@pytest.mark.parametrize("counts", [(200, 1, 1), (40, 40, 1), (15, 15, 15)])
def test_weights_are_the_cells_of_a_grid_of_any_dimension(counts):
    pos = cells(*counts) @ random_orthogonal()
    assert estimate_weights(pos).median() == pytest.approx(1 / len(pos), rel=0.2)


def test_weights_in_a_plane_are_areas():
    assert estimate_weights(cells(40, 40)).median() == pytest.approx(1 / 1600, rel=0.2)
    with pytest.raises(ValueError, match="not from 1 to 2"):
        estimate_weights(cells(4, 4), dimension=3)


def test_weights_undo_uneven_sampling():
    pos = torch.nn.functional.normalize(torch.randn(6000, 3) + torch.tensor([0, 0, 1]))
    weights = estimate_weights(pos)
    assert weights.sum() == pytest.approx(4 * torch.pi, rel=0.07)
    assert (weights @ pos / weights.sum()).norm() < 0.03 < 0.4 < pos.mean(0).norm()


@pytest.mark.parametrize("noise", [0, 1e-9])
def test_copies_of_a_point_share_its_weight(noise):
    pos = box(1, 2, 3)
    repeats = torch.randint(1, 40, (len(pos),))
    copies = pos.repeat_interleave(repeats, 0)
    weights = estimate_weights(copies + noise * torch.randn_like(copies), dimension=2)
    expected = (estimate_weights(pos, dimension=2) / repeats).repeat_interleave(repeats)
    torch.testing.assert_close(weights, expected)


def test_batch_equals_the_loop():
    clouds = [sphere(), cells(5, 5, 5)]
    batch = torch.arange(2).repeat_interleave(torch.tensor([300, 125]))
    loop = torch.cat([estimate_weights(pos) for pos in clouds])
    torch.testing.assert_close(estimate_weights(torch.cat(clouds), batch=batch), loop)


def test_normals_and_curvatures_of_a_torus():
    pos, normals, principal = torus()
    assert (estimate_normals(pos) * normals).sum(1).abs().min() > 0.999
    curvature = estimate_curvature(pos, normals)
    expected = torch.cat([principal, 0 * principal[:, :1]], 1).sort().values
    assert (torch.linalg.eigvalsh(curvature) - expected).abs().max() < 0.04

    up = torch.tensor([0.0, 0, 1]).double()
    around_tube = (up - normals[:, 2:] * normals) * -principal.diff()
    assert (principal_direction(curvature, normals, up) - around_tube).abs().max() < 0.05


def test_normals_and_curvature_turn_with_a_grid_full_of_ties():
    (pos, normals, _), matrix = torus(12), random_orthogonal()
    turned = estimate_normals(pos @ matrix) * (estimate_normals(pos) @ matrix)
    assert (turned.sum(1).abs() - 1).abs().max() < 1e-12
    expected = matrix.T @ estimate_curvature(pos, normals) @ matrix
    assert (estimate_curvature(pos @ matrix, normals @ matrix) - expected).abs().max() < 1e-10


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="collapsed"):
        estimate_weights(torch.ones(5, 3))
    with pytest.raises(ValueError, match="one normal for each point"):
        estimate_curvature(sphere(), torch.ones(3))


ESTIMATES = {
    "weights": estimate_weights,
    "normals": estimate_normals,
    "curvature": lambda pos: estimate_curvature(pos, torch.nn.functional.normalize(pos)),
}


@pytest.mark.parametrize("name", ESTIMATES)
@pytest.mark.parametrize("mirrored", [False, True])
def test_gradients_agree_with_differences(name, mirrored):
    pos = torch.randn(80, 3, dtype=torch.float64)
    if mirrored:  # the points in the mirror have pairs of neighbours that tie
        pos[:20, 1] = 0
        pos = torch.cat([pos, pos[20:] * torch.tensor([1, -1, 1])])
    pos = torch.nn.functional.normalize(pos) * torch.tensor([1, 0.7, 0.5])
    assert torch.autograd.gradcheck(
        ESTIMATES[name], pos.requires_grad_(), fast_mode=True, check_forward_ad=True, rtol=1e-4
    )


def test_a_regular_grid_has_weights_but_no_gradient():
    pos = cells(6, 6, 6).requires_grad_()
    weights = estimate_weights(pos)
    torch.testing.assert_close(weights.detach(), estimate_weights(pos.detach()))
    with pytest.raises(ValueError, match="regular grid"):
        weights.sum().backward()
