import pytest
import torch

from eqops.nn import Linear, Quadratic
from eqops.spectral import FourierBlock, Laplacian, SteerableSpectralConv


def test_both_parts_add_to_their_input():
    conv, pointwise = Laplacian("0e + 1o"), Quadratic("0e + 1o", "0e + 1o")
    x = torch.randn(2, 4, 4, 4, 4)
    h = x + conv(x, spacing=3.0)
    torch.testing.assert_close(FourierBlock(conv, pointwise)(x, spacing=3.0), h + pointwise(h))


def test_parts_must_keep_the_irreps():
    with pytest.raises(ValueError, match="conv maps 1x1o to 1x1e"):
        FourierBlock(SteerableSpectralConv("1o", "1e"), Linear("1o", "1o"))
    with pytest.raises(ValueError, match="pointwise maps 3x0e to 3x0e"):
        FourierBlock(SteerableSpectralConv("1o", "1o"), Linear("3x0e", "3x0e"))
