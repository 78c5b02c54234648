import copy

import pytest
import torch

from eqops.spectral import PublishedFourierBlock, orbit_partition


@pytest.mark.parametrize("shapes, size, width", [(1, 24, 64), (2, 21, 32)])
def test_the_fast_float32_routes_equal_float64(shapes, size, width):
    block = PublishedFourierBlock(width, orbit_partition(size), groups=2)
    v, results = torch.randn(shapes, size, size, size, width), []
    for model, x in [(block, v), (copy.deepcopy(block).double(), v.double())]:
        with torch.no_grad():
            plain = model(x)
        out = model(x.requires_grad_())
        results.append(
            [plain, out, *torch.autograd.grad(out.sin().sum(), [x, *model.parameters()])]
        )
    for single, double in zip(*results, strict=True):
        assert (single - double).norm() < 1e-4 * double.norm()


def test_finishing_some_cells_equals_selecting_them():
    block = PublishedFourierBlock(4, orbit_partition(5))
    v, at = torch.randn(2, 5, 5, 5, 4), torch.tensor([3, 31, 32, 140, 249])
    torch.testing.assert_close(block(v, at=at), block(v).view(-1, 4)[at])
