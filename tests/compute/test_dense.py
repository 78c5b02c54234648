import pytest
import torch
import torch.nn.functional as F

from eqops._compute.dense import join, linear, linear_of_gelu, row_blocks, wide_product


def derivatives(function, x, weight, bias):
    inputs = x.requires_grad_(), weight.requires_grad_(), bias.requires_grad_()
    y = function(*inputs)
    first = torch.autograd.grad(y.sin().sum(), inputs, retain_graph=True)
    (slope,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
    return y, *first, *torch.autograd.grad(slope.square().sum(), inputs)


LAYOUTS = {
    "rows": lambda: torch.randn(4096, 16),
    "columns": lambda: torch.randn(16, 4096).T,
    "many": lambda: torch.randn(2**14 + 5, 16),
    "field": lambda: torch.randn(1, 16, 16, 16, 16),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("outputs", [3, 32])
def test_linear_equals_pytorch_to_second_order(outputs, layout):
    inputs = LAYOUTS[layout](), torch.randn(outputs, 16) / 4, torch.randn(outputs)
    ours = derivatives(lambda *args: linear(*args, gelu=True), *inputs)
    exact = derivatives(lambda *args: F.gelu(F.linear(*args)), *inputs)
    with torch.no_grad():
        fused = linear(*inputs, gelu=True)
    for a, b in zip([fused, *ours], [exact[0], *exact], strict=True):
        assert (a - b).norm() < 1e-5 * b.norm()


def test_a_gelu_that_is_not_kept_has_the_same_derivatives():
    inputs = torch.randn(1024, 16), torch.randn(3, 16) / 4, torch.randn(3)
    ours = derivatives(linear_of_gelu, *inputs)
    plain = derivatives(lambda x, *rest: F.linear(F.gelu(x), *rest), *inputs)
    for a, b in zip(ours, plain, strict=True):
        assert (a - b).norm() < 1e-5 * b.norm()


def test_a_gelu_that_is_not_kept_takes_weights_of_another_dtype():
    x, weight = torch.randn(1024, 16, requires_grad=True), torch.randn(3, 16)
    torch.testing.assert_close(linear_of_gelu(x, weight.double(), None), F.gelu(x) @ weight.T)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_batched_gradients_equal_the_loop(layout):
    weight = torch.randn(8, 16, requires_grad=True)
    y = linear_of_gelu(LAYOUTS[layout]().requires_grad_(), weight, None)
    grads = torch.randn(2, *y.shape)
    (both,) = torch.autograd.grad(y, weight, grads, is_grads_batched=True, retain_graph=True)
    (last,) = torch.autograd.grad(y, weight, grads[1])
    assert (both[1] - last).norm() < 1e-5 * last.norm()


@pytest.mark.parametrize("tracked", [False, True])
def test_a_wide_product_equals_the_plain_one(tracked):
    matrix, x = torch.randn(7, 9).T, torch.randn(7, 20_001, requires_grad=tracked)
    y = wide_product(matrix, x)
    torch.testing.assert_close(y, matrix @ x)
    assert y.requires_grad == tracked
    assert wide_product(matrix[:0], x).shape == (0, 20_001)


def test_linear_works_under_function_transforms():
    x, weight = torch.randn(1024, 16), torch.randn(16, 16)
    _, tangent = torch.func.jvp(lambda x: linear(x, weight), (x,), (x,))
    torch.testing.assert_close(tangent, x @ weight.T)


@pytest.mark.parametrize("rows", [0, 5, 2049, 4096, 10_000])
def test_blocks_keep_every_row(rows):
    x = torch.randn(rows, 2)
    assert torch.equal(join(row_blocks(x, 256)), x)
