import pytest
import torch

from eqops.groups import FiniteGroup, cube_symmetries, finite_group


@pytest.mark.parametrize(
    ("name", "order", "reflections"),
    [
        ("C1", 1, 0),
        ("C_5", 5, 0),
        ("d6", 12, 6),
        ("C3h", 6, 3),
        ("D4h", 16, 8),
        ("O", 24, 0),
        ("D3 about (1, 1, 1)", 6, 3),
        ("mirror across y", 2, 1),
    ],
)
def test_named_groups_are_closed_and_start_with_the_identity(name, order, reflections):
    matrices = finite_group(name).matrices
    assert (len(matrices), int((matrices.det() < 0).sum())) == (order, reflections)
    assert torch.equal(matrices[0], torch.eye(3, dtype=torch.float64))
    products = (matrices[:, None] @ matrices).flatten(0, 1)
    assert (products[:, None] - matrices).abs().amax((2, 3)).amin(1).max() < 1e-14


@pytest.mark.parametrize("name", ["D4", "D4h about x", "D3 about (1, 1, 1)"])
def test_the_axis_is_kept(name):
    axis = {"D4": [0, 0, 1.0], "D4h about x": [1.0, 0, 0]}.get(name, [1.0, 1, 1])
    axis = torch.tensor(axis, dtype=torch.float64)
    torch.testing.assert_close((finite_group(name).matrices @ axis).abs()[-1], axis)


def test_subgroups_of_the_cube_have_whole_entries():
    for name in ("D4", "D2h", "C4 about y"):
        gaps = (finite_group(name).matrices[:, None] - cube_symmetries()).abs().amax((2, 3))
        assert not gaps.amin(1).any()


def test_a_plane_takes_only_groups_that_keep_it():
    assert [finite_group(name, 2).name for name in ("O", "Oh", "C6")] == ["C4", "D4", "C6"]
    assert len(finite_group([[[0, -1], [1, 0]]], 2).matrices) == 4
    with pytest.raises(ValueError, match="moves the z axis"):
        finite_group(FiniteGroup(-torch.eye(3)), 2)


@pytest.mark.parametrize("name", ["SO3", "C0", "mirror", "C4 about w", "C4 about (0, 0)", "D900"])
def test_bad_names_are_refused(name):
    with pytest.raises(ValueError, match=name[:2]):
        finite_group(name)
