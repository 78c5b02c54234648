import pytest
import torch
from e3nn import o3

from eqops.bases import GaussianBasis, PolynomialBasis, SinusoidalEmbedding, SolidHarmonics
from tests.nn.contract import assert_contract

BASES = [GaussianBasis, PolynomialBasis]


@pytest.mark.parametrize("basis", BASES)
def test_bases_vanish_at_the_cutoff_with_two_derivatives(basis):
    values = basis(6, cutoff=2.0).double()(2 - torch.tensor([2e-4, 1e-4, 0, -5]).double())
    torch.testing.assert_close(values[0], 8 * values[1], rtol=0.05, atol=1e-20)
    assert values[1].abs().max() > 0
    assert not values[2:].any()


@pytest.mark.parametrize("basis", BASES)
def test_bases_fit_a_smooth_profile(basis):
    r = torch.linspace(0, 1, 200).double()
    design, target = basis(8, cutoff=1.0).double()(r), (5 * r).cos() * (1 - r**2) ** 3
    fitted = design @ torch.linalg.lstsq(design, target).solution
    assert (fitted - target).abs().max() < 0.05


def test_the_published_embedding():
    t = torch.tensor([0.3, 170.0], dtype=torch.float64)
    columns = [f(t * 10000.0**-j) for j in range(32) for f in (torch.sin, torch.cos)]
    assert (SinusoidalEmbedding().double()(t) - torch.stack(columns, 1)).abs().max() < 1e-15


def test_solid_harmonics_equal_e3nn():
    x = torch.randn(4, 5, 3, dtype=torch.float64)
    expected = o3.spherical_harmonics(list(range(6)), x, False, "component")
    torch.testing.assert_close(SolidHarmonics(5).double()(x), expected, atol=1e-12, rtol=1e-12)


@pytest.mark.parametrize(
    "make",
    [
        lambda: GaussianBasis(4, 1.0),
        lambda: PolynomialBasis(4, 1.0),
        SinusoidalEmbedding,
        lambda: SolidHarmonics(3),
    ],
)
def test_contract_also_at_zero(make):
    assert_contract(make, torch.tensor([[0, 0, 0], [0.2, 0.5, 1.3]], dtype=torch.float64))
