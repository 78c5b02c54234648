"""Planes, walls and unequal spacing."""

import pytest
import torch
from torch import pi
from torch.testing import assert_close

from eqops.groups import finite_group, irreps_to_tensor, tensor_to_irreps, transform_grid
from eqops.models import EqFNO
from eqops.spectral import (
    Curl,
    Divergence,
    Gradient,
    InverseLaplacian,
    IsotropicSpectralConv,
    Laplacian,
    LerayProjection,
    Resample,
    SteerableGridConv,
    SteerableSpectralConv,
    orbit_partition,
)
from eqops.testing import Grid, check_equivariance
from tests.nn.contract import assert_traces

CHANNEL = ("periodic", "wall")
ROUNDING = {"atol": 1e-10, "rtol": 0}
IN_A_PLANE = {
    "spectral": lambda **box: SteerableSpectralConv("0o + 1o", "0o + 1o", 3, ndim=2, **box),
    "local": lambda **box: SteerableGridConv("0o + 1o", "0o + 1o", ndim=2, **box),
    "curl": lambda **box: Curl("0o + 1o", ndim=2, **box),
    "resample": lambda **box: Resample("0o + 1o", factor=2, ndim=2, **box),
    "model": lambda **box: EqFNO.build("0o + 1o", "0o + 1o", modes=3, depth=1, ndim=2, **box),
}


def centres(*shape):
    """The coordinates of the cells of a unit box."""
    axes = [(torch.arange(n).double() + 0.5) / n for n in shape]
    return torch.meshgrid(*axes, indexing="ij")


def field(*components):
    return torch.stack(components, -1)[None]


def equivariant(layer, x, group):
    y, errors = layer(x), []
    for g in finite_group(group).matrices[1:3, :2, :2]:  # the generators
        moved = layer(transform_grid(x, layer.irreps_in, g))
        errors.append((moved - transform_grid(y, layer.irreps_out, g)).norm() / y.norm())
    return max(errors) < 1e-12


@pytest.mark.parametrize("name", IN_A_PLANE)
def test_each_layer_has_the_symmetries_of_its_box(name):
    x = torch.randn(1, 6, 6, 3).double()
    walled, channel = (IN_A_PLANE[name](boundary=side).double() for side in ("wall", CHANNEL))
    assert equivariant(walled, x, "D4")
    assert equivariant(channel, x, "D2") and not equivariant(channel, x, "D4")


@pytest.mark.parametrize("name", IN_A_PLANE)
def test_tester_agrees_on_the_layout_in_a_plane(name):
    layer, x = IN_A_PLANE[name]().double(), torch.randn(1, 6, 6, 3).double()
    specs = {"inputs": (Grid("0o + 1o"),), "group": "D4+shifts", "samples": 2, "diagnose": False}
    assert check_equivariance(layer, (x,), output=Grid(str(layer.irreps_out)), **specs).passed
    as_scalar = str(layer.irreps_out).replace("0o", "0e")
    assert not check_equivariance(layer, (x,), output=Grid(as_scalar), **specs).passed


@pytest.mark.parametrize("layer", [SteerableSpectralConv, SteerableGridConv])
@pytest.mark.parametrize("size", [5, 6])
def test_higher_degrees_in_a_plane(layer, size):
    conv = layer("0e + 0o + 1o + 2e", "0o + 2e + 3o", ndim=2).double()
    x = torch.randn(1, size, size, 6).double()
    assert conv(x).std((0, 1, 2)).min() > 0.1
    for g in finite_group("D4").matrices:
        moved = conv(transform_grid(x, conv.irreps_in, g))
        assert_close(moved, transform_grid(conv(x), conv.irreps_out, g), **ROUNDING)


@pytest.mark.parametrize(
    "operator", [Curl("0o", ndim=2), Gradient("1o", ndim=2), LerayProjection(ndim=2)]
)
def test_planar_convolution_holds_the_fixed_operators(operator):
    def radial(k, l):
        return torch.stack([k, (k > 0).double(), (k == 0).double()], 1)

    conv = SteerableSpectralConv(operator.irreps_in, operator.irreps_out, radial=radial).double()
    x, spacing = torch.randn(1, 7, 5, operator.irreps_in.dim).double(), (0.3, 0.7)
    responses = torch.func.jacfwd(
        lambda weights: torch.func.functional_call(conv, weights, x, {"spacing": spacing})
    )(dict(conv.named_parameters()))
    span = torch.cat([r.flatten(0, 3).flatten(1) for r in responses.values()], 1)
    wanted = operator(x, spacing=spacing).flatten()
    assert_close(span @ (span.pinverse(1e-10) @ wanted), wanted, **ROUNDING)


@pytest.mark.parametrize(("side", "sign"), [("dirichlet", -1), ("neumann", 1)])
@pytest.mark.parametrize("size", [5, 100])  # by a matrix, and by an FFT
def test_a_wall_is_a_mirror_image(side, sign, size, route):
    x, options = torch.randn(1, 4, size, 3).double(), {"ndim": 2, "spacing": (0.3, 0.2)}
    doubled = torch.cat([x, sign * x.flip(2)], 2)
    for layer, more in ((SteerableSpectralConv, options), (SteerableGridConv, {"ndim": 2})):
        periodic = layer("0e + 1o", "0o + 1o", **more).double()
        walled = layer("0e + 1o", "0o + 1o", boundary=("periodic", side), **more).double()
        walled.load_state_dict(periodic.state_dict())
        assert_close(walled(x), periodic(doubled)[:, :, :size], **ROUNDING)


def test_gradients_pass_through_the_fft_of_a_long_axis():
    conv = SteerableSpectralConv("0e", "1o", boundary="wall", ndim=2).double()
    x = torch.randn(1, 100, 2, 1).double().requires_grad_()
    assert torch.autograd.gradcheck(conv, x, fast_mode=True, check_batched_grad=True)


def test_orbits_without_mirror_symmetry_apply_between_walls():
    x, box = torch.randn(1, 4, 3, 1).double(), {"spacing": 0.25}
    radial = orbit_partition((4, 6), "none", **box)
    periodic, walled = (
        IsotropicSpectralConv("0e", "0e", radial=radial, boundary=("periodic", side), **box)
        for side in ("periodic", "dirichlet")
    )
    walled.load_state_dict(periodic.state_dict())
    assert_close(walled(x), periodic(torch.cat([x, -x.flip(2)], 2))[:, :, :3], **ROUNDING)


def test_a_free_wall_sums_the_even_and_odd_responses(route):
    wall, even, odd = (
        SteerableSpectralConv("2x0e", "1o", 2, boundary=("periodic", side, side)).double()
        for side in ("wall", "neumann", "dirichlet")
    )
    wall.load_state_dict({f"weights.{i}": w for i, w in enumerate([*even.weights, *odd.weights])})
    x = torch.randn(2, 4, 5, 3, 2).double()
    assert_close(wall(x), even(x) + odd(x), **ROUNDING)


def test_a_wall_reflects_vectors_as_the_projection_does(route):
    def radial(k, l):
        return torch.ones_like(k)[:, None]

    conv = SteerableSpectralConv("1o", "1o", radial=radial, boundary="wall", ndim=2).double()
    values = torch.tensor([0.5, 0.5, 0, 0], dtype=torch.float64).view(4, 1, 1, 1, 1)
    conv.load_state_dict({f"weights.{i}": w for i, w in enumerate(values)})
    x, y = centres(6, 6)
    v = field((pi * x).sin() * (2 * pi * y).cos(), 0 * y)
    assert_close(conv(v), LerayProjection(boundary="wall", ndim=2)(v), **ROUNDING)


def test_calculus_in_a_plane_with_unequal_spacing():
    x, y = (2 * pi * c for c in centres(8, 12))
    box = {"spacing": (2 * pi / 8, 2 * pi / 12), "ndim": 2}
    psi, dx, dy = x.sin() * (2 * y).cos(), x.cos() * (2 * y).cos(), -2 * x.sin() * (2 * y).sin()
    assert_close(Gradient(**box)(field(psi)), field(dx, dy), **ROUNDING)
    assert_close(Curl("0o", **box)(field(psi)), field(dy, -dx), **ROUNDING)
    assert_close(Curl(**box)(field(dy, -dx)), field(5 * psi), **ROUNDING)
    assert_close(LerayProjection(**box)(field(dy + dx, dy - dx)), field(dy, -dx), **ROUNDING)
    jacobian = irreps_to_tensor(Gradient("1o", **box)(field(psi, 0 * psi)), ndim=2)
    assert_close(jacobian[..., 0, :], field(dx, dy), **ROUNDING)
    divergence = Divergence("0e + 1e + 2e", **box)(tensor_to_irreps(jacobian))
    assert_close(divergence, field(-5 * psi, 0 * psi), **ROUNDING)


@pytest.mark.parametrize("cells", [4, 12, 30])
def test_derivatives_in_a_channel_assume_no_condition(cells):
    x, y = centres(8, cells)
    box = {"spacing": (1 / 8, 1 / cells), "boundary": CHANNEL, "ndim": 2}
    wave, slope, profile = (2 * pi * x).sin(), 2 * pi * (2 * pi * x).cos(), 1 + y + y**3
    f = field(wave * profile)
    assert_close(Gradient(**box)(f), field(slope * profile, wave * (1 + 3 * y**2)), **ROUNDING)
    assert_close(Laplacian(**box)(f), field(6 * y * wave) - 4 * pi**2 * f, **ROUNDING)


@pytest.mark.parametrize("operator", [Gradient, Laplacian])
@pytest.mark.parametrize("side", ["periodic", "wall", "dirichlet", "neumann"])
def test_the_backward_pass_is_the_transpose(operator, side):
    layer, x = operator(boundary=("wall", side), ndim=2), torch.randn(2, 23, 22, 1).double()
    y = layer(x.requires_grad_())
    grad = torch.randn_like(y)
    assert_close(torch.autograd.grad(y, x, grad), torch.func.vjp(layer, x)[1](grad))


def test_differences_compile():
    assert_traces(Gradient(boundary=CHANNEL, ndim=2), torch.randn(1, 4, 22, 1))


def test_poisson_and_projection_between_walls():
    x, y = centres(6, 6)
    u = field((pi * x).sin() * (2 * pi * y).cos())
    solve = InverseLaplacian(boundary=("dirichlet", "neumann"), ndim=2)
    assert_close(solve(-5 * pi**2 * u), u, **ROUNDING)
    finer = field((pi * centres(9, 9)[0]).sin() * (2 * pi * centres(9, 9)[1]).cos())
    assert_close(Resample("0e", factor=1.5, boundary=solve.boundary, ndim=2)(u), finer, **ROUNDING)
    along, through = field(y * (1 - y), 0 * y), field(0 * y, 1 + y)
    assert_close(LerayProjection(boundary=CHANNEL, ndim=2)(along + through), along, **ROUNDING)


def test_isotropic_layers_take_two_or_three_components_on_a_plane():
    x = torch.randn(1, 6, 6, 3)
    for layer in (IsotropicSpectralConv("1o", "1o", 3, ndim=2), Resample("1o", (8, 8))):
        assert_close(layer(x[..., :2]), layer(x)[..., :2])


@pytest.mark.parametrize("name", IN_A_PLANE)
def test_torch_func_and_dtypes(name):
    layer = IN_A_PLANE[name](boundary=CHANNEL)
    x, v = torch.randn(2, 2, 6, 4, 3).double()
    assert layer(x).dtype == torch.float64
    slope = (layer(x + 1e-6 * v) - layer(x - 1e-6 * v)) / 2e-6
    assert_close(torch.func.jvp(layer, (x,), (v,))[1], slope, atol=1e-6, rtol=0)
    with torch.autograd.forward_ad.dual_level():
        y = layer(torch.autograd.forward_ad.make_dual(x, v))
        assert_close(torch.autograd.forward_ad.unpack_dual(y).tangent, slope, atol=1e-6, rtol=0)
    assert_close(torch.func.vmap(layer)(x[:, None])[:, 0], layer(x))
    assert_close(torch.func.jacfwd(layer)(x[:1]), torch.func.jacrev(layer)(x[:1]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: SteerableSpectralConv("0e", "0e", 6)(x, spacing=0.01), "only the mean"),
        (lambda x: EqFNO.build("0e", "0e", modes=2, spacing=0.01)(x), "only the mean"),
        (lambda x: SteerableSpectralConv("0e", "0e", padding=1e9)(x), "more than 2\\^25"),
        (lambda x: IsotropicSpectralConv("0e", "0e", 250), "more than 2\\^25"),
        (lambda x: EqFNO.build("0o", "0o", modes=2)(x[:, :, :, :1]), "one cell thick"),
        (lambda x: SteerableSpectralConv("0e", "0e", boundary="wall", padding=1), "Pad only"),
        (lambda x: Gradient(spacing=(1, 1)), "2 entries"),
        (lambda x: Gradient()(x, spacing=(1, 1, -1)), "spacing=-1"),
        (lambda x: Gradient(boundary="open"), "'open' is unknown"),
        (lambda x: Gradient("0o", ndim=2), "Curl"),
        (lambda x: Laplacian(boundary="wall")(x[:, :2]), "needs 3 cells"),
        (lambda x: InverseLaplacian(boundary="wall"), "'dirichlet'"),
        (lambda x: LerayProjection(boundary="dirichlet"), "'wall'"),
        (lambda x: Resample("0e", factor=0.3)(x), "whole numbers"),
        (lambda x: Resample("0e", factor=1e4)(x), "512"),
        (lambda x: Resample("0e", 4, factor=2), "Pass one"),
    ],
)
def test_what_would_be_misread_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call(torch.ones(1, 4, 4, 4, 1))
