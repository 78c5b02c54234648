import copy
import pickle

import pytest
import sympy
import torch
from sympy import Matrix, cos, sin

from eqops.groups import irreps_to_tensor, tensor_to_irreps
from eqops.spectral import (
    Curl,
    Divergence,
    Gradient,
    InverseLaplacian,
    Laplacian,
    LerayProjection,
    Resample,
)
from tests.spectral.oracle import cube_errors

X = x, y, z = sympy.symbols("x y z")
SCALAR = Matrix([sin(x + 2 * y) * cos(2 * z) + cos(2 * x - 4 * z)])
VECTOR = Matrix([sin(y + 2 * z) * cos(x), cos(2 * x - y), sin(x + y) + sin(4 * z) * cos(y)])
SHAPE, SPACING = (12, 12, 6), torch.pi / 6
OPERATORS = [
    Gradient("0e + 0o + 1o + 1e"),
    Divergence("1o + 1e"),
    Divergence("0e + 1e + 2e"),
    Curl("1o + 1e"),
    Laplacian("0e + 2o"),
    InverseLaplacian("1o"),
    LerayProjection("2x1o"),
    Resample("1o", 4),
    Resample("1o", 7),
]


def sample(expressions, axes=None):
    axes = axes or [torch.arange(n, dtype=torch.float64) * SPACING for n in SHAPE]
    mesh = torch.meshgrid(*axes, indexing="ij")
    values = [sympy.lambdify(X, e, "numpy")(*(m.numpy() for m in mesh)) for e in expressions]
    return torch.stack([torch.as_tensor(v).double().expand_as(mesh[0]) for v in values], -1)[None]


def curl(v):
    d = v.jacobian(X)
    return Matrix([d[2, 1] - d[1, 2], d[0, 2] - d[2, 0], d[1, 0] - d[0, 1]])


def laplacian(v):
    return v.diff(x, 2) + v.diff(y, 2) + v.diff(z, 2)


def assert_equal(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-11, rtol=0)


@pytest.mark.parametrize(
    ("operator", "given", "expected"),
    [
        (Gradient(), SCALAR, SCALAR.jacobian(X)),
        (Divergence(), VECTOR, [VECTOR.jacobian(X).trace()]),
        (Curl(), VECTOR, curl(VECTOR)),
        (Laplacian("1o"), VECTOR, laplacian(VECTOR)),
        (InverseLaplacian(), laplacian(SCALAR) + Matrix([3]), SCALAR),
        (
            LerayProjection(),
            curl(VECTOR) + SCALAR.jacobian(X).T + Matrix([1, 2, 3]),
            curl(VECTOR) + Matrix([1, 2, 3]),
        ),
    ],
)
def test_matches_symbolic_derivatives(operator, given, expected):
    assert_equal(operator(sample(given), spacing=SPACING), sample(expected))


def test_tensors_have_their_derivative_along_the_columns():
    jacobian = sample(VECTOR.jacobian(X)).unflatten(-1, (3, 3))
    assert_equal(irreps_to_tensor(Gradient("1o", spacing=SPACING)(sample(VECTOR))), jacobian)
    divergence = Divergence("0e + 1e + 2e", spacing=SPACING)(tensor_to_irreps(jacobian))
    assert_equal(divergence, sample(laplacian(VECTOR)))
    strain = tensor_to_irreps(jacobian, symmetric=True)
    expected = (laplacian(VECTOR) + Matrix([VECTOR.jacobian(X).trace()]).jacobian(X).T) / 2
    assert_equal(Divergence("0e + 2e", spacing=SPACING)(strain), sample(expected))


def test_longest_side_is_one_by_default():
    assert_equal(Curl()(sample(VECTOR)), 2 * torch.pi * sample(curl(VECTOR)))


def test_identities_hold_for_noise_on_an_even_grid():
    noise = torch.randn(2, 6, 4, 6, 3, dtype=torch.float64)
    gradient, solenoidal = Gradient()(noise[..., :1]), Curl("1e")(noise)
    assert Curl()(gradient).abs().max() < 1e-11
    assert Divergence()(LerayProjection()(noise)).abs().max() < 1e-11
    assert_equal(LerayProjection()(gradient + solenoidal), solenoidal)


@pytest.mark.parametrize("operator", OPERATORS, ids=repr)
class TestEveryOperator:
    @pytest.mark.parametrize("size", [5, 6])
    def test_equivariant_under_the_cubes_symmetries(self, operator, size):
        noise = torch.randn(1, size, size, size, operator.irreps_in.dim, dtype=torch.float64)
        assert cube_errors(operator, noise).max() < 1e-12

    def test_copies_autocast_and_derivatives(self, operator):
        noise = torch.randn(1, 4, 3, 2, operator.irreps_in.dim, dtype=torch.float64)
        expected = operator(noise)
        for other in (copy.deepcopy(operator), pickle.loads(pickle.dumps(operator))):
            assert torch.equal(other(noise), expected)
        with torch.autocast("cpu", torch.bfloat16):
            assert (operator(noise.bfloat16()) - expected).norm() < 0.02 * expected.norm()
        assert torch.autograd.gradcheck(
            operator, noise.requires_grad_(), fast_mode=True, check_batched_grad=True
        )
        assert torch.autograd.gradgradcheck(operator, noise, fast_mode=True)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Curl("3x0e"), "Curl does not apply to the irreps '3x0e'"),
        (lambda: Gradient("2e"), "must be one of"),
        (lambda: Laplacian(spacing=0), "spacing=0"),
        (lambda: Curl()(torch.ones(1, 4, 4, 4, 2)), "width 3"),
        (lambda: Resample("0e", 10**4), "more than"),
        (lambda: Resample("0e", 4)(torch.ones(1, 4, 4, 1)), "3D field"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
