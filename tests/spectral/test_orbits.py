from itertools import product

import pytest
import sympy
import torch
from sympy.matrices.normalforms import smith_normal_form

from eqops.groups import cube_rotations, cube_symmetries, finite_group
from eqops.spectral import IsotropicSpectralConv, orbit_partition
from tests.spectral.oracle import cube_errors

GROUPS = {"O": cube_rotations(), "Oh": cube_symmetries()}


def burnside(matrices, size):
    """The mean number of modes that an element fixes, from the Smith normal form of g - 1."""
    fixed = 0
    for matrix in matrices.long().tolist():
        diagonal = smith_normal_form(sympy.Matrix(matrix) - sympy.eye(3)).diagonal()
        fixed += sympy.prod(sympy.gcd(entry, size) for entry in diagonal)
    return sympy.Rational(fixed, len(matrices))


@pytest.mark.parametrize("kind", GROUPS)
@pytest.mark.parametrize("size", [1, 2, 7, 8, 32])
def test_orbits_are_those_of_the_group(kind, size):
    partition = orbit_partition(size, kind)
    assert partition.count == burnside(GROUPS[kind], size)
    modes = torch.cartesian_prod(*[torch.arange(size)] * 3)
    for matrix in GROUPS[kind].long():
        moved = (modes @ matrix.T % size).unbind(1)
        assert torch.equal(partition.index[moved], partition.index.flatten())


@pytest.mark.parametrize(("size", "count"), [(32, 464), (40, 727)])
def test_shells_rank_the_squared_radii(size, count):
    squares = torch.fft.fftfreq(size, 1 / size).round().long() ** 2
    radii, rank = (squares[:, None, None] + squares[:, None] + squares).unique(return_inverse=True)
    partition = orbit_partition(size)
    assert partition.count == count
    assert torch.equal(partition.index, rank)
    torch.testing.assert_close(partition.radii, radii.double().sqrt())


@pytest.mark.parametrize("width", [0.7, 1, 2])
def test_rounded_shells_hold_the_radii_near_a_multiple_of_the_width(width):
    partition, exact = orbit_partition(12, "rounded", bin_width=width), orbit_partition(12)
    bins = (exact.radii[exact.index] / width + 0.5 + 1e-9).floor()
    assert torch.equal(partition.index, bins.unique(return_inverse=True)[1])


@pytest.mark.parametrize("kind", ["shells", "Oh", "O"])
def test_orbits_do_not_depend_on_the_unit_of_length(kind):
    assert torch.equal(
        orbit_partition(14, kind, spacing=0.37).index, orbit_partition(14, kind).index
    )


def test_truncation_keeps_a_ball():
    partition = orbit_partition(10, modes=3)
    inside = sum(a * a + b * b + c * c < 9 for a, b, c in product(range(-3, 4), repeat=3))
    assert partition.sizes.sum() == (partition.index >= 0).sum() == inside
    assert partition.index[3, 0, 0] == partition.index[2, 2, 1] == -1


@pytest.mark.parametrize("kind", ["shells", "Oh"])
def test_a_long_box_shares_weights_by_physical_wavenumber(kind):
    index = orbit_partition((12, 6, 4), kind).index
    assert index[6, 0, 0] == index[0, 3, 0] == index[0, 0, 2]
    assert index[1, 0, 0] != index[0, 1, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shape": 0}, "positive integers"),
        ({"shape": (2, 2, 2, 2)}, "one to three"),
        ({"shape": 4, "kind": "cube"}, "'cube' is unknown"),
        ({"shape": 4, "bin_width": 0}, "bin_width=0"),
        ({"shape": 4, "bin_width": 2}, "no effect"),
        ({"shape": 4, "kind": "C6"}, "onto itself"),
        ({"shape": 8, "modes": 5}, "needs 9 points"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        orbit_partition(**arguments)


@pytest.mark.parametrize("group", ["C4", "D4h", "C3 about (1, 1, 1)", [-torch.eye(3)]])
@pytest.mark.parametrize("size", [5, 6])
def test_any_subgroup_gives_a_layer_with_just_its_symmetries(group, size):
    orbits, matrices = orbit_partition(size, group), finite_group(group).matrices
    assert orbits.count == burnside(matrices, size)
    conv = IsotropicSpectralConv("1o", "1o", radial=orbits).double()
    errors = cube_errors(conv, torch.randn(1, size, size, size, 3).double(), cube_symmetries())
    inside = (cube_symmetries()[:, None] == matrices).flatten(2).all(2).any(1)
    assert errors[inside].max() < 1e-12 and errors[~inside].min() > 1e-2
