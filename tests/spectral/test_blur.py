import math

import torch
from torch.testing import assert_close

from eqops.spectral import GaussianBlur


def test_it_equals_the_sum_over_all_pairs():
    x = torch.randn(2, 3, 4, 5, 6).double()
    nodes = torch.cartesian_prod(*(torch.arange(n).double() for n in (3, 4, 5)))
    expected = [
        (-0.5 * (torch.cdist(nodes, nodes) / s) ** 2).exp() / (2 * math.pi * s * s) ** 1.5 @ group
        for s, group in zip((0.8, 2.0), x.flatten(1, 3).chunk(2, -1), strict=True)
    ]
    assert_close(GaussianBlur("1o", [0.8, 2.0]).double()(x).flatten(1, 3), torch.cat(expected, -1))


def test_a_larger_box_gives_the_same_values():
    blur, x = GaussianBlur("0e", [0.7, 5.0]), torch.randn(1, 4, 9, 6, 2)
    padded = torch.nn.functional.pad(x, (0, 0, 0, 3, 2, 0, 1, 7))
    assert_close(blur(padded)[:, 1:5, 2:, :6], blur(x))
