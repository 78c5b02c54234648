import pytest
import torch

from eqops.spectral import Resample
from tests.spectral.test_calculus import VECTOR, assert_equal, sample


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize(("old", "new"), [(9, 12), (10, 15), (12, 9), (14, 10)])
def test_resampling_keeps_resolved_waves(old, new, centred):
    def on(n):
        return sample(VECTOR, [(torch.arange(n).double() + centred / 2) * 2 * torch.pi / n] * 3)

    assert_equal(Resample("1o", new, centred=centred)(on(old)), on(new))


@pytest.mark.parametrize("shape", [(6,), (5, 4), (4, 3, 2)])
def test_refining_loses_nothing(shape):
    noise = torch.randn(2, *shape, 1, dtype=torch.float64)
    assert_equal(Resample("0e", shape)(Resample("0e", (8,) * len(shape))(noise)), noise)


@pytest.mark.parametrize("size", [16, 400])
def test_coarsening_keeps_slow_waves_and_does_not_alias(size):
    def wave(n, cycles):
        return torch.cos((torch.arange(n).double() + 0.5) * 2 * torch.pi * cycles / n).view(1, n, 1)

    coarsen = Resample("0e", (8,))
    assert coarsen(wave(size, 5)).abs().max() < 1e-12
    assert_equal(coarsen(wave(size, 2)), wave(8, 2))
