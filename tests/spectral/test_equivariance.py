"""The tester passes every layer on grids, and fails its broken twins."""

import pytest
import torch

from eqops import spectral
from eqops.models import EqFNO
from eqops.nn import Quadratic
from eqops.testing import Grid, check_equivariance

MIXED = "0e + 1o"
LAYERS = {
    "Curl": spectral.Curl,
    "Divergence": spectral.Divergence,
    "EqFNO": lambda: EqFNO.build("1o", "1o", hidden="0e + 1o + 1e", modes=2, depth=1),
    "FourierBlock": lambda: spectral.FourierBlock(
        spectral.SteerableSpectralConv(MIXED, MIXED), Quadratic(MIXED, MIXED, channels=1)
    ),
    "GaussianBlur": lambda: spectral.GaussianBlur(MIXED, [0.7, 2.0]),
    "Gradient": lambda: spectral.Gradient(MIXED),
    "InverseLaplacian": lambda: spectral.InverseLaplacian(MIXED),
    "IsotropicSpectralConv": lambda: spectral.IsotropicSpectralConv(MIXED, MIXED, 2),
    "Laplacian": lambda: spectral.Laplacian(MIXED),
    "LerayProjection": spectral.LerayProjection,
    "PublishedFourierBlock": lambda: spectral.PublishedFourierBlock(2, spectral.orbit_partition(4)),
    "Resample": lambda: spectral.Resample(MIXED, factor=2),
    "SteerableGridConv": lambda: spectral.SteerableGridConv(MIXED, "1o + 2e"),
    "SteerableSpectralConv": lambda: spectral.SteerableSpectralConv(MIXED, "1e + 2e", 2),
}


def test_no_layer_is_left_out():
    layers = {name for name in spectral.__all__ if hasattr(getattr(spectral, name), "forward")}
    assert layers <= set(LAYERS)


@pytest.mark.parametrize("name", LAYERS)
def test_the_layer_passes_and_its_twins_fail(name):
    layer = LAYERS[name]().double()
    x = torch.randn(1, 4, 4, 4, layer.irreps_in.dim).double()
    group = "Oh" if name == "GaussianBlur" else "Oh+shifts"  # free space has no periodic shifts

    def passes(function, irreps):
        specs = {"inputs": (Grid(layer.irreps_in),), "output": Grid(irreps), "group": group}
        return check_equivariance(function, (x,), samples=2, diagnose=False, **specs).passed

    assert passes(layer, layer.irreps_out)
    assert not passes(lambda x: layer(x).roll(1, 1), layer.irreps_out)
    assert not passes(layer, "+".join(f"{n}x{ir.l}{'oe'[ir.p < 0]}" for n, ir in layer.irreps_out))
