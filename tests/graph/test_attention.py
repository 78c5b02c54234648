import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from eqops.graph import PointAttention, RadiusConv
from eqops.graph import _attention as attention_module
from eqops.testing import Features, Points, check_equivariance
from tests.graph.common import assert_same, randn
from tests.nn.contract import assert_contract, assert_exact, assert_traces


def all_pairs(layer, pos, x, weights, query, query_features):
    """The documented formula, with the whole matrix of scores."""
    shares = weights / weights.sum()
    centre = shares @ pos
    size = (shares @ (pos - centre).square().sum(1)).sqrt()

    def inputs(points, features):
        r = (points - centre) / size
        return torch.cat([features, r, r.square().sum(1, keepdim=True)], 1)

    q = layer.to_queries(inputs(query, query_features)).unflatten(1, (layer.heads, -1))
    k = layer.to_keys(inputs(pos, x)).unflatten(1, (layer.heads, -1))
    v = layer.to_values(inputs(pos, x)).unflatten(1, (layer.heads, -1))
    t = torch.einsum("ihd,jhd->hij", q, k) / q.shape[2] ** 0.5
    scores = (1 + t + t**2 / 2) * weights
    return layer.mix(torch.einsum("hij,jhc->ihc", scores / scores.sum(2, True), v).flatten(1))


@pytest.mark.parametrize("key", [None, "1o", "0e + 1e + 2e"])
def test_it_equals_attention_over_all_pairs(key, monkeypatch):
    monkeypatch.setattr(attention_module, "_PIECE_VALUES", 20_000)
    layer = PointAttention("0e + 1e + 2e", "1o + 4x0e + 2e", heads=3, irreps_key=key).double()
    for parameter in layer.parameters():
        parameter.data.normal_()
    pos, x, weights = 5 + 3 * randn(601, 3), randn(601, 9), randn(601).exp()
    assert_same(layer(pos, x, weights=weights), all_pairs(layer, pos, x, weights, pos, x))
    query, there = randn(7, 3), randn(7, 9)
    found = layer(pos, x, weights=weights, query=query, query_features=there)
    assert_same(found, all_pairs(layer, pos, x, weights, query, there))


@pytest.mark.parametrize(("ndim", "group"), [(3, "E3"), (2, "E2")])
def test_the_tester_passes_it_and_rejects_a_wrong_parity(ndim, group):
    layer = PointAttention("0o + 1o", "0o + 1o", ndim=ndim).double()
    args = randn(20, ndim), randn(20, 1 + ndim)
    specs = {"inputs": (Points(), Features("0o + 1o")), "group": f"{group}+permutations"}
    assert_exact(layer, args, output=Features("0o + 1o"), **specs)
    assert not check_equivariance(
        layer, args, output=Features("0e + 1o"), samples=2, diagnose=False, **specs
    ).passed


@given(st.lists(st.sampled_from([2, 3, 40, 3000]), min_size=2, max_size=4), st.booleans())
def test_an_uneven_batch_equals_the_loop(sizes, shuffled):
    layer = PointAttention("0e + 1o", "0e + 1o", irreps_query="").double()
    batch = torch.repeat_interleave(torch.tensor(sizes))
    batch = batch[torch.randperm(len(batch))] if shuffled else batch
    pos, x, weights = randn(len(batch), 3), randn(len(batch), 4), randn(len(batch)).exp()
    query, query_batch = randn(9, 3), torch.randint(1, len(sizes), (9,))
    y = layer(pos, x, weights=weights, batch=batch)
    there = layer(pos, x, weights=weights, batch=batch, query=query, query_batch=query_batch)
    for shape in range(len(sizes)):
        own, asked = batch == shape, query_batch == shape
        alone = layer(pos[own], x[own], weights=weights[own], query=torch.cat([query, pos[own]]))
        assert_same(torch.cat([there[asked], y[own]]), torch.cat([alone[:9][asked], alone[9:]]))


def test_it_learns_to_fetch_a_vector_from_a_marked_point():
    """The best multiple of the mean over the shape would be off by 0.97."""
    layer = PointAttention("0e + 1o", "1o", heads=1, irreps_key="0e", uses_positions=False)
    geometry = layer.prepare(torch.randn(160, 3), batch=torch.arange(160) // 20)
    marks = (torch.arange(160) % 20 == 0).float()[:, None]
    optimiser = torch.optim.Adam(layer.parameters(), 0.2)
    for _ in range(100):
        vectors = torch.randn(160, 3)
        wanted = vectors[::20].repeat_interleave(20, 0)
        error = (layer(geometry, torch.cat([marks, vectors], 1)) - wanted).norm() / wanted.norm()
        optimiser.zero_grad()
        error.backward()
        optimiser.step()
    assert error < 0.25


def test_contract_and_far_float64_points():
    assert_contract(lambda: PointAttention("0e + 1o", "0e + 1o"), randn(6, 3), randn(6, 4))
    layer, pos = PointAttention("", "1o"), randn(30, 3)
    torch.testing.assert_close(layer(pos + 1e7), layer(pos.float()))
    assert_traces(layer, layer.prepare(pos, batch=torch.arange(30) % 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda f, p, x: f(p, x, query=p), "query_features is missing"),
        (lambda f, p, x: f(p, x, query=p[:2], query_features=x), "2 queries"),
        (lambda f, p, x: f(p, x, query_features=x), "without query"),
        (lambda f, p, x: f(0 * p, x), "collapsed"),
        (lambda f, p, x: f(p, x, weights=0 * x[:, 0]), "none with a weight"),
        (lambda f, p, x: f(f.prepare(p), x, weights=x[:, 0]), "Pass weights to prepare"),
        (lambda f, p, x: f(RadiusConv("0e", "0e", radius=1).prepare(p), x), "its own prepare"),
        (
            lambda f, p, x: f(PointAttention("0e", "0e", uses_positions=False).prepare(p), x),
            "uses_positions",
        ),
        (lambda f, p, x: PointAttention("0e", "2e"), "No path"),
        (lambda f, p, x: PointAttention("0e", "0e", heads=0), "heads=0"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call(PointAttention("0e", "0e"), torch.eye(3), torch.ones(3, 1))
