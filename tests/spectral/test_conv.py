import copy
import pickle

import pytest
import torch
from e3nn.o3 import Irreps
from hypothesis import given, settings
from hypothesis import strategies as st

from eqops.groups import cube_symmetries
from eqops.spectral import (
    GaussianProfile,
    IsotropicSpectralConv,
    SplineProfile,
    SteerableSpectralConv,
    orbit_partition,
)
from eqops.testing import strategies
from tests.spectral.oracle import complex_convolution, cube_errors

KINDS = ["shells", "rounded", "Oh", "O", "none"]
LAYERS = {
    "isotropic": lambda: IsotropicSpectralConv("2x0e + 2x1o", "2x1o + 4x0e", modes=2, groups=2),
    "steerable": lambda: SteerableSpectralConv("2x0e + 2x1o", "1o + 1e"),
    "depthwise": lambda: SteerableSpectralConv("2x0e + 2x1o", "2x1o", groups="depthwise"),
}


def field(conv, shape, batch=2):
    return torch.randn(batch, *shape, conv.irreps_in.dim, dtype=torch.float64)


def assert_matches_formula(conv, shape):
    x = field(conv.double(), shape)
    expected = complex_convolution(conv, x)
    assert expected.real.std() > 0.01
    torch.testing.assert_close(conv(x) + 0j, expected, atol=1e-12, rtol=0)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("shape", [(8, 8, 8), (7, 6, 4), (3, 16, 16), (6, 5), (9,), (400,)])
def test_real_path_equals_the_full_complex_fft(kind, shape):
    orbits = orbit_partition(shape, kind)
    conv = IsotropicSpectralConv("4x0e + 2x1o", "2x1o + 6x0e", radial=orbits, groups=2)
    assert_matches_formula(conv, shape)


def test_two_real_convolutions_equal_one_with_complex_weights():
    orbits, x = orbit_partition(8), torch.randn(1, 8, 8, 8, 3, dtype=torch.float64)
    weight = torch.randn(orbits.count, 3, 3, dtype=torch.complex128)
    spectrum = torch.fft.fftn(x, dim=(1, 2, 3))[..., None, :] @ weight[orbits.index]
    z = torch.fft.ifftn(spectrum[..., 0, :], dim=(1, 2, 3))
    conv = IsotropicSpectralConv("3x0e", "6x0e", radial=orbits).double()
    conv.load_state_dict({"weights.0": torch.cat([weight.real, weight.imag], 2)[:, None]})
    torch.testing.assert_close(conv(x), torch.cat([z.real, z.imag], -1), atol=1e-12, rtol=0)


@pytest.mark.parametrize(
    ("irreps", "options", "shape"),
    [
        (("2x0e + 1o + 2e + 3e", "2x1o + 1e + 3o + 0o"), {}, (6, 5, 4)),
        (("0x0e + 1o + 1o", "0e + 0x2e + 1e"), {"modes": 3}, (5, 5, 2)),
        (("4x0e + 2x1o", "2x1o + 4x2e"), {"groups": 2, "modes": 3}, (6, 6, 6)),
        (("2x0e + 2x1o + 1e", "2x1o + 1e"), {"groups": "depthwise"}, (4, 4, 1)),
        (("32x0e + 1o", "11x1o"), {}, (2, 16, 16)),  # the spectrum has spare slots
        (("1o", "1o + 1e"), {"radial": orbit_partition(6, "Oh")}, (6, 6, 6)),
        (("0e", "2e"), {"radial": GaussianProfile([0.5, 1]), "spacing": 0.7}, (4, 6, 5)),
    ],
)
def test_steerable_layer_follows_its_formula(irreps, options, shape, route):
    assert_matches_formula(SteerableSpectralConv(*irreps, **options), shape)


@settings(max_examples=settings().max_examples * 2 // 3)
@given(
    st.sampled_from([IsotropicSpectralConv, SteerableSpectralConv]),
    strategies.irreps(lmax=3, max_blocks=1),
    strategies.irreps(lmax=3, max_blocks=2),
    st.sampled_from([(5, 5, 5), (6, 6, 6), (4, 4, 5)]),
    st.sampled_from([None, 2.5]),
    st.sampled_from([0, 0.3]),
)
def test_equivariant_under_the_cubes_symmetries(layer, extra, irreps_out, shape, modes, padding):
    conv = layer(extra + irreps_out, irreps_out, modes, padding=padding).double()
    assert cube_errors(conv, field(conv, shape, 1)).max() < 1e-12


@pytest.mark.parametrize("size", [7, 8])
@pytest.mark.parametrize(("kind", "symmetries"), list(zip(KINDS, [48, 48, 48, 24, 1], strict=True)))
def test_each_partition_has_just_its_symmetries(kind, symmetries, size):
    conv = IsotropicSpectralConv("0e + 1o", "0e + 1o", radial=orbit_partition(size, kind)).double()
    errors = cube_errors(conv, field(conv, (size,) * 3, 1), cube_symmetries())
    assert (errors[:symmetries] < 1e-12).all() and (errors[symmetries:] > 1e-2).all()


@pytest.mark.parametrize("layer", [IsotropicSpectralConv, SteerableSpectralConv])
def test_a_box_gives_the_same_result_as_the_cube_that_it_tiles(layer):
    conv = layer("0e + 1o", "1o", modes=4).double()
    x = field(conv, (12, 6, 4))
    torch.testing.assert_close(conv(x).repeat(1, 1, 2, 3, 1), conv(x.repeat(1, 1, 2, 3, 1)))


def test_spacing_sets_the_physical_wavenumber():
    conv = SteerableSpectralConv("0e + 1o", "1o", modes=0.9, spacing=0.5).double()
    x = field(conv, (4, 5, 6))
    torch.testing.assert_close(conv(x).repeat(1, 1, 1, 2, 1), conv(x.repeat(1, 1, 1, 2, 1)))
    assert not torch.allclose(conv(x, spacing=0.4), conv(x))


def test_padded_gaussian_layer_is_the_free_space_convolution():
    sigma, shape = 2.0, (7, 6, 5)
    conv = SteerableSpectralConv(
        "0e", "1o", radial=GaussianProfile([sigma]), spacing=1, padding=6 * sigma
    ).double()
    conv.load_state_dict({"weights.0": torch.full((1, 1, 1, 1), 3**-0.5 / sigma)})
    x = field(conv, shape, 1)
    cells = torch.cartesian_prod(*map(torch.arange, shape)).double()
    offset = (cells[:, None] - cells) / sigma
    gaussian = torch.exp(-offset.square().sum(-1) / 2) / (2 * torch.pi * sigma**2) ** 1.5
    gradient = torch.einsum("ij,ijc,j->ic", gaussian, -offset / sigma, x.flatten())
    assert (conv(x).view(-1, 3) - gradient).norm() < 1e-6 * gradient.norm()


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("name", LAYERS)
class TestModule:
    def test_copies_agree(self, name):
        conv, fresh = LAYERS[name](), LAYERS[name]()
        x = field(conv, (4, 4, 3)).float()
        fresh.load_state_dict(conv.state_dict())
        assert list(conv.state_dict()) == [key for key, _ in conv.named_parameters()]
        for other in (fresh, copy.deepcopy(conv), pickle.loads(pickle.dumps(conv))):
            assert torch.equal(other(x), conv(x))

    def test_batch_equals_loop(self, name):
        conv = LAYERS[name]()
        x = field(conv, (4, 4, 3), 3)
        torch.testing.assert_close(conv(x), torch.cat([conv(one[None]) for one in x]))

    def test_channels_may_come_first_in_memory(self, name):
        conv = LAYERS[name]()
        x = field(conv, (4, 4, 3)).requires_grad_()
        y, other = conv(x), conv(x.movedim(-1, 0).contiguous().movedim(0, -1))
        assert y.is_contiguous() and other.movedim(-1, 0).is_contiguous()
        grads = [torch.autograd.grad(each.sin_().sum(), x) for each in (y, other)]
        torch.testing.assert_close((y, grads[0]), (other, grads[1]))

    def test_autocast(self, name):
        conv = LAYERS[name]()
        x = field(conv, (6, 6, 6)).float()
        with torch.autocast("cpu", torch.bfloat16):
            y = conv(x)
        y.float().square().sum().backward()
        assert (y - conv(x)).norm() < 0.03 * y.norm()
        assert all(weight.grad.isfinite().all() for weight in conv.weights)

    def test_two_derivatives(self, name):
        conv = LAYERS[name]().double()
        names, weights = zip(*conv.named_parameters(), strict=True)

        def call(x, *weights):
            return torch.func.functional_call(conv, dict(zip(names, weights, strict=True)), (x,))

        inputs = field(conv, (4, 3, 2), 1).requires_grad_(), *weights
        assert torch.autograd.gradcheck(call, inputs, fast_mode=True, check_batched_grad=True)
        assert torch.autograd.gradgradcheck(call, inputs, fast_mode=True)


@pytest.mark.parametrize("shape", [(6, 5, 4), (4, 16, 16), (200, 3)])
def test_cells_select_part_of_the_result(shape, route):
    conv = IsotropicSpectralConv("0e", "2x0e", ndim=len(shape), padding=0.1)
    x, cells = field(conv, shape), [torch.randperm(n)[: n // 2] for n in shape]
    expected = conv(x)[:, *torch.meshgrid(*cells, indexing="ij")]
    torch.testing.assert_close(conv(x, cells=cells), expected)


def test_wide_layers_give_the_same_result_without_gradients():
    irreps = "64x0e + 64x1o"
    conv = IsotropicSpectralConv(irreps, irreps, radial=orbit_partition(6), groups=2)
    x = field(conv, (6, 6, 6)).float()
    expected = conv(x)
    with torch.no_grad():
        torch.testing.assert_close(conv(x), expected)


def test_trains_after_a_first_call_in_inference_mode():
    conv = SteerableSpectralConv("1o", "1e", modes=1.7)
    x = field(conv, (4, 4, 4))
    with torch.inference_mode():
        conv(x)
    conv(x).square().sum().backward()
    assert conv.weights[0].grad.any()


def test_compiles_and_exports_without_mixing_up_layers_or_grids():
    first, second = (SteerableSpectralConv("0e", "1o", modes) for modes in (1.2, 1.9))
    x = torch.randn(2, 4, 4, 4, 1)
    torch.testing.assert_close(torch.export.export(first, (x,)).module()(x), first(x))
    for conv, y, spacing in [(first, x, 0.22), (second, x, 0.22), (second, x[:, :3], 0.25)]:
        compiled = torch.compile(conv, fullgraph=True, backend="eager")
        torch.testing.assert_close(compiled(y, spacing=spacing), conv(y, spacing=spacing))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: IsotropicSpectralConv("0e", "1o", 2), "No path .* to 1x1o"),
        (lambda: SteerableSpectralConv("0e", "0e + 1e", 2), "No path .* to 1x1e"),
        (lambda: SteerableSpectralConv("2x0e", "3x1o", groups="depthwise"), "add 3x1o"),
        (lambda: SteerableSpectralConv("0e", Irreps("")), "irreps_out is empty"),
        (lambda: IsotropicSpectralConv("4x0e", "3x0e", groups=2), "groups=2 does not divide the 3"),
        (lambda: IsotropicSpectralConv("0e", "0e", groups=0), "groups=0"),
        (lambda: IsotropicSpectralConv("0e", "0e", 0), "modes=0"),
        (lambda: IsotropicSpectralConv("0e", "0e", ndim=4), "ndim=4"),
        (lambda: SteerableSpectralConv("0e", "0e", padding=-1), "padding=-1"),
        (lambda: SteerableSpectralConv("0e", "0e", radial="shells"), "not a radial profile"),
        (lambda: SteerableSpectralConv("0e", "0e", radial=orbit_partition(4, "O")), "mirror"),
        (lambda: SteerableSpectralConv("0e", "0e", radial=orbit_partition((4, 4))), "is 3D"),
        (lambda: SplineProfile(3), "size=3"),
        (lambda: GaussianProfile([0.1, 0]), "sigma=0"),
    ],
)
def test_bad_layers_are_refused(build, message):
    with pytest.raises(ValueError, match=message):
        build()


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [
        ({"modes": 4}, torch.ones(1, 6, 6, 6, 3), "needs 7 points .* modes<=3"),
        ({}, torch.ones(1, 3, 6, 6, 6), "last axis of width 3"),
        ({}, torch.ones(6, 6, 6, 3), "batch, X, Y, Z"),
        ({}, torch.ones(1, 6, 6, 6, 3).long(), "dtype torch.int64"),
        ({"radial": orbit_partition(4)}, torch.ones(1, 6, 6, 6, 3), "has no weight"),
        ({"radial": orbit_partition(6, "Oh")}, torch.ones(1, 6, 6, 5, 3), "has no weight"),
    ],
)
def test_bad_fields_are_refused(options, x, message):
    with pytest.raises(ValueError, match=message):
        IsotropicSpectralConv("1o", "1o", **options)(x)
