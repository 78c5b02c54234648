import copy
import pickle
from itertools import product

import pytest
import torch
from torch.testing import assert_close

from eqops import groups
from eqops.nn import Conditioning, Gate, Linear, Norm, Quadratic, Sequential
from eqops.testing import Features, check_equivariance

IRREPS = groups.as_irreps("0e + 0o + 1o + 2e + 3o", ndim=2)
ROTATION = groups.rotation_about(torch.tensor([0, 0, 1]), 0.7)[:2, :2]
ELEMENTS = [ROTATION, ROTATION.flip(0)]


def test_planar_irreps_stay_planar():
    kept = [IRREPS, IRREPS.regroup(), copy.deepcopy(IRREPS), pickle.loads(pickle.dumps(IRREPS))]
    assert [irreps.dim for irreps in kept] == [8] * 4
    assert groups.as_irreps(IRREPS + "1o + 1e").dim == 11
    assert groups.as_irreps(IRREPS, ndim=3).dim == 17
    with pytest.raises(ValueError, match="2o does not exist in a plane"):
        groups.as_irreps("2o", ndim=2)
    with pytest.raises(ValueError, match="tilts"):
        groups.wigner_d(IRREPS, groups.random_rotation())


@pytest.mark.parametrize("g", ELEMENTS)
def test_products_are_equivariant_and_complete(g):
    for (_, a), (_, b) in product(IRREPS, repeat=2):
        assert sum(c.dim for c in a * b) == a.dim * b.dim
        for c in a * b:
            table, d = (
                groups.clebsch_gordan(a, b, c),
                [groups.irrep_matrix(i, g) for i in (a, b, c)],
            )
            assert_close(torch.einsum("ia,jb,kc,abc->ijk", *d, table), table)


@pytest.mark.parametrize("g", ELEMENTS)
def test_harmonics_and_tensors_rotate_as_their_irreps(g):
    x, t = torch.randn(5, 2).double(), torch.randn(5, 2, 2).double()
    for l in range(4):
        moved = groups.transform_features(groups.harmonics(l, x), groups.harmonic_irrep(l), g)
        assert_close(moved, groups.harmonics(l, x @ g.T))
    moved = groups.transform_features(groups.tensor_to_irreps(t), "0e + 1e + 2e", g)
    assert_close(groups.irreps_to_tensor(moved, ndim=2), g @ t @ g.T)


@pytest.mark.parametrize(("output", "passes"), [("0o + 1o", True), ("0e + 1o", False)])
def test_pointwise_layers_follow_the_testers_convention(output, passes):
    gate = Gate("2x0e + 2x0o + 2x1o + 2e", ndim=2)
    net = Sequential(
        Quadratic("2x1o + 1e", gate.irreps_in),
        gate,
        Norm(gate.irreps_out),
        Conditioning(gate.irreps_out, 1),
        Linear(gate.irreps_out, "0o + 1o"),
    ).double()
    report = check_equivariance(
        lambda x: net(x, conditions=torch.ones(1)),
        (torch.randn(6, 5).double(),),
        inputs=(Features("2x1o + 1e"),),
        output=Features(output),
        group="O2",
        samples=2,
    )
    assert report.passed == passes
