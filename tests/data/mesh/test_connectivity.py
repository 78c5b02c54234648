import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from eqops.data.mesh._connectivity import _singles_and_pairs, components, occurs_once

RNG = np.random.default_rng(0)
PATH = RNG.permutation(5000)
GRAPHS = {
    "sparse": RNG.integers(5000, size=(2, 2600)),
    "path": np.stack([PATH[1:], PATH[:-1]]),
    "star": np.stack([np.arange(5000), np.full(5000, 4999)]),
    "no edges": np.empty((2, 0), int),
}


@pytest.mark.parametrize("edges", GRAPHS.values(), ids=GRAPHS)
def test_components_are_scipys(edges):
    graph = coo_array((np.ones(edges.shape[1]), tuple(edges)), (5000, 5000))
    assert (components(*edges, 5000) == connected_components(graph, directed=False)[1]).all()


@pytest.mark.parametrize("largest", [2**20, 2**63])
def test_keys_that_occur_once_or_twice(largest):
    keys = RNG.choice(RNG.integers(largest, size=300), 500)
    counts = (keys == keys[:, None]).sum(1)
    once, (first, second) = _singles_and_pairs(keys)
    assert (occurs_once(keys.astype(np.uint64)) == (counts == 1)).all()
    assert set(once) == set(np.flatnonzero(counts == 1))
    assert {*first, *second} == set(np.flatnonzero(counts == 2))
    assert (keys[first] == keys[second]).all()
