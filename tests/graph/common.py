import torch


def randn(*shape):
    return torch.randn(shape, dtype=torch.float64)


def assert_same(found, expected):
    assert found.shape == expected.shape
    assert (found - expected).abs().max() <= 1e-12 * max(1, expected.abs().max())
