import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from eqops.graph import RadiusConv, farthest_points, radius_pairs, segment_reduce
from eqops.testing import strategies


@pytest.fixture(params=["default", "pyg"], scope="module")
def backend(request):
    if request.param == "pyg":
        pytest.importorskip("torch_cluster")
        pytest.importorskip("torch_scatter")
    return request.param


def brute_force(query, pos, radius, same_shape=True):
    close = (query[:, None] - pos).double().norm(dim=-1) <= radius
    return (close & same_shape).nonzero().T


@given(strategies.clouds(), strategies.clouds(), st.sampled_from([0.3, 1.0, 2.0, 50.0]))
def test_pairs_equal_brute_force(backend, pos, query, radius):
    alone = radius_pairs(pos, radius, backend=backend)
    assert torch.equal(torch.stack(alone), brute_force(pos, pos, radius))
    across = radius_pairs(pos, radius, query=query, backend=backend)
    assert torch.equal(torch.stack(across), brute_force(query, pos, radius))


def test_no_neighbour_is_dropped_and_shapes_stay_apart(backend):
    pos, query = torch.rand(900, 3), torch.rand(50, 3)
    batch, query_batch = torch.randint(3, (900,)), torch.randint(3, (50,))
    found = radius_pairs(
        pos, 0.9, batch=batch, query=query, query_batch=query_batch, backend=backend
    )
    assert found[0].bincount().max() > 256
    assert torch.equal(
        torch.stack(found), brute_force(query, pos, 0.9, query_batch[:, None] == batch)
    )


def test_threads_share_the_queries(monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    pos, query = torch.rand(2, 5000, 3, dtype=torch.float64)
    found = radius_pairs(pos[:40], 0.2, query=query)
    assert torch.equal(torch.stack(found), brute_force(query, pos[:40], 0.2))


def test_farthest_points_follow_the_definition(backend):
    pos, batch = torch.randn(200, 3).double(), torch.arange(200) % 2
    for shape, chosen in enumerate(
        farthest_points(pos, 30, batch=batch, backend=backend).view(2, 30)
    ):
        assert chosen[0] == shape
        gaps = torch.cdist(pos[chosen], pos).cummin(0).values * (batch == shape)
        assert torch.equal(gaps.argmax(1)[:-1], chosen[1:])
    assert farthest_points(pos, 200, backend=backend).sort().values.tolist() == list(range(200))
    with pytest.raises(ValueError, match="only 3 distinct points"):
        farthest_points(torch.eye(3).repeat(2, 1), 4, backend=backend)


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min"])
def test_segments_equal_the_loop(backend, reduce):
    values, index = torch.randn(40, 2, 3), 1 + torch.arange(40) % 3
    function = getattr(torch, {"max": "amax", "min": "amin"}.get(reduce, reduce))
    loop = [torch.zeros(2, 3), *(function(values[index == i], 0) for i in (1, 2, 3))]
    found = segment_reduce(values, index, 4, reduce, backend=backend)
    torch.testing.assert_close(found, torch.stack(loop))


def test_a_convolution_is_the_same_on_either_backend(backend):
    ours, theirs = (
        RadiusConv("0e", "0e + 1o", radius=0.6, backend=b) for b in ("default", backend)
    )
    theirs.load_state_dict(ours.state_dict())
    args = torch.rand(200, 3), torch.randn(200, 1)
    assert torch.equal(theirs(*args), ours(*args))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: radius_pairs(torch.rand(100_000, 3), 5.0), "about 100,000 neighbours"),
        (lambda: radius_pairs(torch.eye(3), 0), "radius=0"),
        (lambda: radius_pairs(torch.eye(3), 1, backend="cluster"), "backend='cluster'"),
        (
            lambda: radius_pairs(torch.eye(3), 1, batch=torch.arange(3), query=torch.eye(3)),
            "query_batch",
        ),
        (lambda: farthest_points(torch.eye(3), 4), "has 3 points"),
        (lambda: segment_reduce(torch.ones(2), torch.tensor([0, 5]), 3), "there are 3 segments"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
