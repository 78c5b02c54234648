import pytest
import torch
from torch.testing import assert_close

from eqops.groups import finite_group, irrep_matrix, move_cells
from eqops.spectral import KernelOrbits, SteerableGridConv
from tests.nn.contract import assert_contract, assert_traces
from tests.spectral.oracle import cube_errors


@pytest.mark.parametrize(
    ("shape", "group"), [((3, 3, 3), "Oh"), ((2, 2, 2), "O"), ((4, 4), "C4"), ((3, 3, 2), "D4")]
)
@pytest.mark.parametrize(("source", "target"), [("0e", "0e"), ("1o", "1e"), ("1o", "2e")])
def test_basis_is_equivariant_orthonormal_and_complete(shape, group, source, target):
    orbits, dims = KernelOrbits(shape, group), tuple(range(1, len(shape) + 1))
    basis, characters = orbits.basis(source, target), 0
    cells = torch.arange(orbits.index.numel()).view(1, *shape)
    for g in orbits.matrices:
        left, right = irrep_matrix(target, g), irrep_matrix(source, g)
        assert_close(left @ move_cells(basis, g, dims) @ right.T, basis)
        characters += (move_cells(cells, g, dims) == cells).sum() * left.trace() * right.trace()
    assert len(basis) == round(float(characters) / len(orbits.matrices))
    assert_close(basis.flatten(1) @ basis.flatten(1).T, torch.eye(len(basis)).double())
    assert source != "0e" or len(basis) == orbits.count


@pytest.mark.parametrize(
    ("kernel", "stride", "size", "cells"),
    [(3, 1, 4, 4), (2, 1, 4, 5), (4, 2, 4, 2), (3, 2, 5, 3), (7, 1, 2, 2)],
)
@pytest.mark.parametrize("boundary", ["periodic", "wall", "dirichlet"])
def test_equivariant_with_any_kernel(kernel, stride, size, cells, boundary):
    conv = SteerableGridConv(
        "1o + 0e + 1o", "0e + 2e + 2x1e", kernel, stride=stride, boundary=boundary
    )
    x = torch.randn(1, size, size, size, 7).double()
    assert conv.double()(x).shape == (1, cells, cells, cells, 12)
    assert cube_errors(conv, x).max() < 1e-12


def test_a_subgroup_keeps_just_its_symmetries():
    conv = SteerableGridConv("0e", "1o", group="D4").double()
    errors = cube_errors(conv, torch.randn(1, 4, 4, 4, 1).double(), finite_group("Oh").matrices)
    upright = finite_group("Oh").matrices[:, 2, 2] == 1
    assert errors[upright].max() < 1e-12 and errors[~upright].min() > 1e-2


def test_holds_the_central_difference():
    conv, x = SteerableGridConv("0e", "1o"), torch.randn(1, 5, 4, 3, 1)
    conv.load_state_dict({"weights.0": torch.tensor([[[-(6**0.5), 0, 0]]])})
    expected = torch.cat([x.roll(-1, dim) - x.roll(1, dim) for dim in (1, 2, 3)], -1)
    assert_close(conv(x), expected)


@pytest.mark.parametrize(
    ("kernel", "stride", "size"), [(3, 1, 7), (3, 1, 8), (4, 2, 10), (3, 2, 7)]
)
@pytest.mark.parametrize("boundary", ["periodic", "wall"])
def test_one_field_gives_what_it_does_in_a_batch(kernel, stride, size, boundary):
    conv = SteerableGridConv("0e", "0e + 1o", kernel, stride=stride, boundary=boundary)
    x = torch.randn(2, size, size - 4, size - 4, 1)
    assert_close(conv(x[:1]), conv(x)[:1])


def test_contract():
    x = torch.randn(1, 3, 4, 3).double()
    assert_contract(lambda: SteerableGridConv("0e + 1o", "0e + 1o", ndim=2), x)
    assert_traces(SteerableGridConv("0e + 1o", "0e + 1o", ndim=2), x.float())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stride": 2}, "does not fit symmetrically"),
        ({"stride": 4}, "would skip cells"),
        ({"kernel_size": 1}, "No kernel"),
        ({"kernel_size": 99}, "at most 15"),
        ({"kernel_size": (3, 3, 1), "group": "Oh"}, "different sizes"),
        ({"group": "C3"}, "onto itself"),
        ({"group": "O", "boundary": ("wall", "wall", "periodic")}, "boundaries"),
    ],
)
def test_bad_layers_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        SteerableGridConv("0e", "1o", **options)(torch.ones(1, 4, 4, 4, 1))
