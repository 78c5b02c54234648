import pytest
import torch
from torch.func import hessian, jacrev, jvp, vmap
from torch.testing import assert_close

from .common import EXACT, assert_equivariant, case, prepared, tiny


def along_a_line(model, inputs, count):
    x = torch.linspace(-9, 9, count).double().requires_grad_()  # from far outside, and out again
    y = model(**inputs, query=torch.stack([x, 0.3 * x + 0.13, 0 * x + 0.07], 1))[:, 0]
    return x, y, torch.autograd.grad(y.sum(), x, create_graph=True)[0]


def mismatch(x, values, slopes):
    rise = values[1:] - values[0]
    return (torch.cumulative_trapezoid(slopes, x) - rise).norm() / rise.norm()


def test_the_smooth_form_has_two_continuous_derivatives():
    model, inputs, jumps = tiny(smooth=True, near=0, depth=1), case(200), []
    for count in (1000, 2000):
        x, y, first = along_a_line(model, inputs, count)
        (second,) = torch.autograd.grad(first.sum(), x)
        jumps.append(second.diff().abs().max())
    assert mismatch(x, y, first) < 2e-3
    assert mismatch(x, first, second) < 5e-3
    assert jumps[1] < 0.6 * jumps[0]


def test_the_smooth_form_is_one_equivariant_field():
    model, inputs = tiny(smooth=True), case()
    assert_close(model(**inputs, query=inputs["pos"]), model(**inputs), **EXACT)
    assert_equivariant(model, inputs | {"query": 3 * torch.randn(9, 3).double()})


def test_a_second_derivative_of_the_other_form_raises():
    model, inputs = tiny(depth=1), case()
    x, _, first = along_a_line(model, inputs, 5)
    with pytest.raises(RuntimeError, match="smooth=True"):
        torch.autograd.grad(first.sum(), x, retain_graph=True)
    assert torch.autograd.grad(first.square().sum(), model.embedding.mix)[0].any()
    with pytest.raises(RuntimeError, match="smooth=True"):
        hessian(lambda q: model(**inputs, query=q[None])[0, 0])(torch.zeros(3).double())


@pytest.mark.parametrize("smooth", [False, True])
def test_transforms_over_queries_match_differences(smooth):
    model, inputs, query = tiny(smooth=smooth, depth=1), case(), torch.randn(4, 3).double()
    step = torch.randn(3).double()

    def field(q):
        return model(**inputs, query=q[None])[0]

    ahead, behind = (model(**inputs, query=query + h * step) for h in (1e-6, -1e-6))
    expected = (ahead - behind) / 2e-6
    assert_close(vmap(jacrev(field))(query) @ step, expected, rtol=1e-5, atol=1e-7)
    assert_close(jvp(field, (query[0],), (step,))[1], expected[0], rtol=1e-5, atol=1e-7)


def test_a_prepared_mesh_takes_queries_and_many_states():
    model, inputs, query = tiny(smooth=True, depth=1), case(), torch.randn(2, 3).double()
    geometry, states = prepared(model, inputs), torch.randn(3, 40, 4).double()

    def field(q, x=inputs["features"]):
        return model(geometry, x, conditions=inputs["conditions"], query=q[None])[0, 0]

    expected = torch.autograd.functional.hessian(field, query[1])
    assert_close(vmap(hessian(field))(query)[1], expected, **EXACT)
    looped = torch.stack([field(query[0], x) for x in states])
    assert_close(vmap(field, (None, 0))(query[0], states), looped, **EXACT)
