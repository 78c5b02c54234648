import pytest
import torch

from eqops.training._rotations import rotations


@pytest.mark.parametrize(("kind", "count"), [("axis", 10), ("any-axis", 8)])
def test_the_authors_rotations_each_keep_a_coordinate_axis(kind, count):
    matrices = rotations(kind, torch.Generator().manual_seed(0))
    assert len(matrices.round(decimals=6).unique(dim=0)) == count
    torch.testing.assert_close(matrices.det(), torch.ones(count, dtype=torch.float64))
    assert (matrices.diagonal(0, 1, 2).amax(1) > 1 - 1e-12).all()
