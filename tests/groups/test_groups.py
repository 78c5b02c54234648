import pytest
import torch
from e3nn import o3
from torch.testing import assert_close

from eqops import groups

EXACT = {"rtol": 0, "atol": 1e-13}


def test_cube_groups_are_closed_and_distinct():
    for group, order in [(groups.cube_rotations(), 24), (groups.cube_symmetries(), 48)]:
        products = (group[:, None] @ group).flatten(0, 1).long()
        assert len(group) == order
        assert torch.equal(products.unique(dim=0), group.long().unique(dim=0))
        assert len(products.unique(dim=0)) == order
        assert torch.equal(group[0], torch.eye(3).double())


def test_random_elements_are_uniform():
    rotations, orthogonal = groups.random_rotation(4000), groups.random_orthogonal(4000)
    assert_close(rotations.det(), torch.ones(4000).double())
    assert orthogonal.det().mean().abs() < 0.06
    assert groups.wigner_d("1o + 2e", rotations).mean(0).abs().max() < 0.04


@pytest.mark.parametrize("l", range(6))
def test_wigner_d_rotates_e3nn_harmonics(l):
    x, g = torch.randn(20, 3).double(), -groups.random_rotation()
    y = o3.spherical_harmonics(l, x, True)
    turned = groups.transform_features(y, o3.Irreps([(1, (l, (-1) ** l))]), g)
    assert_close(turned, o3.spherical_harmonics(l, x @ g.T, True), **EXACT)


def test_wigner_d_is_a_batched_representation():
    irreps = "2x0o + 2x1e + 2o + 3e"
    a, b = groups.random_orthogonal(2, 9)
    d = groups.wigner_d(irreps, a)
    assert_close(d @ groups.wigner_d(irreps, b), groups.wigner_d(irreps, a @ b), **EXACT)
    assert_close(d, o3.Irreps(irreps).D_from_matrix(a), rtol=0, atol=1e-5)


def test_wigner_d_keeps_small_angles_and_their_gradient():
    def d(angle):
        return groups.wigner_d("2e", groups.rotation_about(torch.tensor([0, 1, 0]), angle))

    assert d(1e-9)[0, 4].abs().item() == pytest.approx(2e-9, rel=1e-5)
    assert torch.autograd.gradcheck(d, torch.zeros((), dtype=torch.float64, requires_grad=True))


def test_the_position_field_of_a_box_is_invariant():
    def positions(shape):
        axes = [torch.arange(n).double() - (n - 1) / 2 for n in shape]
        return torch.stack(torch.meshgrid(*axes, indexing="ij"), -1)[None]

    for g in groups.cube_symmetries():
        turned = groups.transform_grid(positions((3, 4, 5)), "1o", g)
        assert torch.equal(turned, positions(turned.shape[1:4]))


def test_grids_refuse_other_rotations():
    with pytest.raises(ValueError, match="onto itself"):
        groups.transform_grid(torch.ones(1, 4, 4, 4, 1), "0e", groups.random_rotation())


@pytest.mark.parametrize(("symmetric", "irreps"), [(False, "0e + 1e + 2e"), (True, "0e + 2e")])
def test_cartesian_tensors_rotate_as_their_irreps(symmetric, irreps):
    t, g = torch.randn(5, 3, 3).double(), -groups.random_rotation()
    t = t + t.mT if symmetric else t
    x = groups.tensor_to_irreps(t, symmetric=symmetric)
    turned = groups.irreps_to_tensor(groups.transform_features(x, irreps, g))
    assert_close(turned, g @ t @ g.T, **EXACT)


@pytest.mark.parametrize(("order", "xy"), [("vtk", 3), ("voigt", 5)])
def test_pure_shear(order, xy):
    six = torch.eye(6)[xy]
    stress = groups.six_to_tensor(six, order)
    assert stress[0, 1] == stress[1, 0] == 1
    assert torch.equal(groups.tensor_to_six(stress, order), six)
    assert groups.von_mises(stress + 7 * torch.eye(3)).item() == pytest.approx(3**0.5)


@pytest.mark.parametrize(
    ("order", "components"),
    [
        ("vtk", [11, 22, 33, 12, 23, 13]),
        ("voigt", [11, 22, 33, 23, 13, 12]),
        ("abaqus", [11, 22, 33, 12, 13, 23]),
        ("openfoam", [11, 12, 13, 22, 23, 33]),
    ],
)
def test_component_orders(order, components):
    tensor = torch.tensor([[11.0, 12, 13], [12, 22, 23], [13, 23, 33]])
    assert groups.tensor_to_six(tensor, order).tolist() == components
    assert torch.equal(groups.six_to_tensor(torch.tensor(components).float(), order), tensor)
