"""A derivative by the points is the field's own, or it raises."""

import pytest
import torch
from torch.func import hessian, jacrev, jvp, vmap

from eqops.models import EqGINO

FLOW = torch.tensor([1.0, 0, 0], dtype=torch.float64)


def field(dtype=torch.float64, **options):
    """A model on a cloud about the origin, as a function of the queries."""
    settings = {"size": 5, "radius": 0.7, "width": 4, "depth": 1, "rescale": False} | options
    model = EqGINO.build("", "0e + 1o", **settings).to(dtype)
    pos = torch.rand(20, 3, dtype=dtype) - 0.5
    return lambda query: model(torch.cat([pos, -pos]), directions=FLOW, query=query)


def along_a_line(f, start, dtype=torch.float64):
    """The errors of the integrated first and second derivatives."""
    x = torch.linspace(-0.8, 0.8, 1601, dtype=dtype).requires_grad_()
    values = [f(x[:, None] * FLOW.to(dtype) + x.new_tensor(start)).sum(1)]
    for _ in range(2):
        values += torch.autograd.grad(values[-1].sum(), x, create_graph=True)
    pairs = [
        (torch.cumulative_trapezoid(values[i + 1], x), values[i][1:] - values[i][0]) for i in (0, 1)
    ]
    return [((a - b).norm() / b.norm()).item() for a, b in pairs]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("start", [(0, 0, 0), (0, 0.13, 0.07)])
def test_two_derivatives_integrate_to_the_field_also_through_nodes(start, dtype):
    assert max(along_a_line(field(dtype, twice_differentiable=True), start, dtype)) < 1e-3


def test_a_taper_alone_leaves_kinks_at_the_nodes():
    assert max(along_a_line(field(smooth=True), (0, 0.13, 0.07))) < 1e-3
    assert max(along_a_line(field(smooth=True), (0, 0, 0))) > 1e-2


@pytest.mark.parametrize("tabulate", [True, False])
def test_a_staircase_has_no_derivative(tabulate):
    f, query = field(tabulate=tabulate), torch.rand(3, 3).double()
    torch.testing.assert_close(vmap(f)(query[:, None])[:, 0], f(query))
    model = EqGINO.build("", "0e", size=4, radius=0.8, width=4, depth=1, tabulate=tabulate)
    for ask in [
        lambda: f(query.clone().requires_grad_()).sum().backward(),
        lambda: jacrev(f)(query),
        lambda: jvp(f, (query,), (query,)),
        lambda: vmap(jacrev(f))(query[:, None]),
        lambda: model(query.clone().requires_grad_()).sum().backward(),
    ]:
        with pytest.raises(RuntimeError, match="twice_differentiable=True"):
            ask()
    y = model(query.requires_grad_())  # the weights still have theirs
    assert all(g.isfinite().all() for g in torch.autograd.grad(y.sum(), list(model.parameters())))


@pytest.mark.parametrize("options", [{}, {"tabulate": False, "quadrature": "sum"}])
def test_function_transforms_agree_with_autograd_over_queries(options):
    f, query = field(twice_differentiable=True, **options), torch.rand(3, 3).double() - 0.5
    query[0] = 0  # on a node, and at the centre
    expected = torch.autograd.functional.jacobian(f, query)
    each = expected.diagonal(dim1=0, dim2=2).permute(2, 0, 1)
    torch.testing.assert_close(jacrev(f)(query), expected)
    torch.testing.assert_close(
        jvp(f, (query,), (query + 1,))[1], (each * (query + 1)[:, None]).sum(2)
    )

    def one(point):
        return f(point[None])[0]

    torch.testing.assert_close(vmap(one)(query), f(query))
    torch.testing.assert_close(vmap(jacrev(one))(query), each)
    step = 1e-5 * FLOW
    slopes = [vmap(jacrev(one))(query + sign * step) for sign in (1, -1)]
    curvature = vmap(hessian(one))(query)
    torch.testing.assert_close(
        curvature[..., 0], (slopes[0] - slopes[1]) / 2e-5, atol=1e-3, rtol=1e-3
    )
    torch.testing.assert_close(hessian(one)(query[0]), curvature[0])


def test_function_transforms_work_over_states_on_one_mesh():
    model = EqGINO.build("2x0e", "0e", conditions=1, size=4, radius=0.8, width=4, depth=2).double()
    geometry = model.prepare(torch.randn(9, 3))
    states, c = torch.randn(3, 9, 2).double(), torch.randn(3, 1).double()

    def f(x, c):
        return model(geometry, x, conditions=c)

    torch.testing.assert_close(vmap(f)(states, c), torch.stack(list(map(f, states, c))))
    expected = torch.autograd.functional.jacobian(lambda x: f(x, c[0]), states[0])
    torch.testing.assert_close(vmap(jacrev(f))(states, c)[0], expected)
    change = jvp(lambda x: f(x, c[0]), (states[0],), (states[1],))[1]
    torch.testing.assert_close(change, (expected * states[1]).sum((2, 3)))
    with pytest.raises(ValueError, match="features has 18 NaN"):
        vmap(f)(states.index_fill(0, torch.tensor([1]), torch.nan), c)


@pytest.mark.parametrize("form, complete", [("twice_differentiable", True), ("smooth", False)])
def test_shape_gradients_hold_where_the_farthest_points_tie(form, complete):
    model = EqGINO.build("", "0e", size=5, radius=0.7, width=4, depth=1, **{form: True}).double()
    box = torch.cartesian_prod(*(torch.linspace(-a, a, 3).double() for a in (1, 0.7, 0.4)))
    probe, along = torch.randn(27, 1).double(), torch.randn(27, 3).double()
    slope = jvp(lambda pos: (probe * model(pos)).sum(), (box,), (along,))[1]
    expected = (probe * (model(box + 1e-7 * along) - model(box - 1e-7 * along))).sum() / 2e-7
    assert torch.isclose(slope, expected, rtol=1e-4) == complete
