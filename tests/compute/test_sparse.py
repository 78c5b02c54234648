from functools import partial

import pytest
import torch
from torch.autograd import gradcheck, gradgradcheck

from eqops.graph import Pairs, sparse_product


def random_matrix(rows=6, columns=5, dtype=torch.float64):
    dense = torch.randn(rows, columns, dtype=dtype) * (torch.rand(rows, columns) < 0.5)
    dense[1], dense[-1], dense[:, 0] = 0, 0, 0
    i, j = dense.nonzero().T
    return dense, Pairs.from_sorted(i, j, dense.shape), dense[i, j]


class Both(torch.nn.Module):
    def forward(self, pairs, weights, x):
        return sparse_product(pairs, weights, sparse_product(pairs, weights, x), transpose=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("tail", [(), (3,), (2, 4), (0,)])
def test_equals_the_dense_product(dtype, tail):
    dense, pairs, weights = random_matrix(dtype=dtype)
    for transpose, matrix in [(False, dense), (True, dense.T)]:
        x = torch.randn(matrix.shape[1], *tail, dtype=dtype)
        out = sparse_product(pairs, weights, x, transpose=transpose)
        torch.testing.assert_close(out, torch.einsum("ij,j...->i...", matrix, x))


@pytest.mark.parametrize("width", [2**15, 2**15 + 1, 2**16 + 1])
def test_the_last_column_of_a_wide_matrix_stays_last(width):
    pairs = Pairs.from_sorted(torch.tensor([0, 1]), torch.tensor([width - 1, 1]), (2, width))
    out = sparse_product(pairs, None, torch.tensor([2.0, 3.0]), transpose=True)
    assert (out[1], out[-1], out.sum()) == (3, 2, 5)


def test_has_first_and_second_derivatives():
    _, pairs, weights = random_matrix()
    inputs = weights.requires_grad_(), torch.randn(5, 2, dtype=torch.float64, requires_grad=True)
    assert gradcheck(lambda *args: Both()(pairs, *args), inputs)
    assert gradgradcheck(lambda *args: Both()(pairs, *args), inputs)


@pytest.mark.filterwarnings("ignore:There is a performance drop")
@pytest.mark.parametrize("jacobian", [torch.func.jacfwd, torch.func.jacrev])
def test_works_under_function_transforms(jacobian):
    _, pairs, weights = random_matrix()
    product, x = partial(Both(), pairs), torch.randn(5, 2, dtype=torch.float64)
    expected = torch.autograd.functional.jacobian(product, (weights, x))
    torch.testing.assert_close(jacobian(product, (0, 1))(weights, x), expected)


def test_no_pairs_give_zero():
    none = torch.zeros(0, dtype=torch.long)
    x = torch.ones(3, 2, requires_grad=True)
    out = sparse_product(Pairs.from_sorted(none, none, (4, 3)), torch.zeros(0), x)
    out.sum().backward()
    assert out.shape == (4, 2) and not out.any() and not x.grad.any()


def test_sums_in_float32_under_autocast():
    dense, pairs, weights = random_matrix(dtype=torch.float32)
    x = torch.randn(5, 4).bfloat16()
    with torch.autocast("cpu"):
        out = sparse_product(pairs, weights, x)
    torch.testing.assert_close(out, dense @ x.float())


def test_compiles_with_gradients():
    compiled = torch.compile(Both(), fullgraph=True, dynamic=True, backend="aot_eager")
    _, pairs, weights = random_matrix(9, 7, torch.float32)
    inputs = weights.requires_grad_(), torch.randn(7, 3, requires_grad=True)
    grads = [torch.autograd.grad(f(pairs, *inputs).sum(), inputs) for f in (compiled, Both())]
    torch.testing.assert_close(*grads)


@pytest.mark.parametrize("rows, columns", [([1, 0], [0, 0]), ([0, 2], [0, 0]), ([0, 1], [0, 2])])
def test_refuses_unsorted_or_outlying_pairs(rows, columns):
    with pytest.raises(ValueError, match="ascending"):
        Pairs.from_sorted(torch.tensor(rows), torch.tensor(columns), (2, 2))
