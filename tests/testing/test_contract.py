"""The contract passes our models, and each of its checks fails on a twin broken for it."""

import pytest
import torch
from e3nn.o3 import Irreps
from torch import nn

from eqops.graph import RadiusConv, check_cloud
from eqops.models import FACTORIES, Posed
from eqops.nn import Gate, Sequential
from eqops.testing import CONTRACT, assert_contract

SMALL = {"size": 4, "radius": 0.8, "width": 4, "depth": 1}


class Twin(nn.Module):
    """A correct model of one scalar and one vector, unless it has a ``fault``."""

    def __init__(self, irreps_in, irreps_out, *, conditions, directions, fault=None):
        super().__init__()
        self.fault, self.gains = fault, nn.Parameter(torch.zeros(3))
        self.unsaved = torch.rand(()).item() if fault == "unsaved" else 1.0

    def prepare(self, pos, **geometry):
        return (pos * (1 + self.gains[0] * (self.fault == "stale")), geometry)

    def forward(self, pos, features, *, conditions, query=None, **geometry):
        fault = self.fault
        pos, geometry = (pos, geometry) if torch.is_tensor(pos) else pos
        cloud = check_cloud(self, pos, features, conditions=conditions, query=query, **geometry)
        x = cloud.offsets if query is None else query - cloud.at_queries(cloud.centres)
        x = {
            "uncentred": lambda: x + pos.mean(0),
            "leaky": lambda: x * cloud.offsets.square().mean(),
            "ordered": lambda: x * cloud.offsets[0].norm(),
            "by queries": lambda: x * x.square().mean(),
            "detached": lambda: (
                x * cloud.at_queries(cloud.mean(cloud.offsets**2).sum(1, True).detach())
            ),
            "rounded": lambda: x.float().to(x.dtype),
            "overwriting": lambda: x * features.add_(1).mean(),
        }.get(fault, lambda: x)()
        numbers = cloud.mean(cloud.features) + (fault != "unconditioned") * cloud.conditions
        along = (x * cloud.at_queries(cloud.directions[:, 0])).sum(1, keepdim=True)
        gains = self.gains.detach() if fault == "frozen" else self.gains
        scalar = (gains[0] * along + gains[1] * cloud.at_queries(numbers)).sin()
        vector = gains[2] * self.unsaved * (x.tanh() if fault == "cubic" else x)
        y = torch.cat([scalar, 0 * vector if fault == "no vector" else vector], 1)
        return {"zero": 0 * y, "constant": 0 * y + y.new_tensor([1, 0, 0, 0])}.get(fault, y)


def test_the_correct_twin_passes_and_is_left_alone():
    model, state = Twin("", "", conditions=1, directions=""), torch.get_rng_state()
    results = assert_contract(model, "0e", "0e + 1o", conditions=1, directions="1o")
    assert results == dict.fromkeys(CONTRACT, "passed")
    assert torch.equal(state, torch.get_rng_state())
    assert model.training and model.gains.dtype == torch.float32 and not model.gains.any()


@pytest.mark.parametrize(
    "fault, check, message",
    [
        ("unconditioned", "output", "does not depend on conditions"),
        ("overwriting", "output", "overwrote its input features"),
        ("cubic", "equivariance", "FAILED"),
        ("uncentred", "equivariance", "FAILED"),
        ("no vector", "equivariance", "1x1o is the same at every point"),
        ("leaky", "batch", "against the loop"),
        ("ordered", "order", "Reordering"),
        ("by queries", "queries", "Querying some"),
        ("stale", "prepare", "other weights"),
        ("detached", "gradients", "change of pos"),
        ("frozen", "gradients", "change of the parameters"),
        ("rounded", "float64", "lower precision"),
        ("unsaved", "saving", "Loading"),
    ],
)
def test_each_check_fails_on_its_broken_twin(fault, check, message):
    with pytest.raises(AssertionError, match=f"{check}: .*{message}"):
        assert_contract(Twin, options={"fault": fault}, only=check)


@pytest.mark.parametrize("check", CONTRACT)
@pytest.mark.parametrize("fault", ["zero", "constant"])
def test_no_check_passes_a_constant(fault, check):
    with pytest.raises(AssertionError, match="proves nothing"):
        assert_contract(Twin, options={"fault": fault}, only=check)


def test_what_is_no_point_model_is_told_the_signature():
    with pytest.raises(TypeError, match=r"called as model\(pos, features"):
        assert_contract(Gate("1o"))


def test_eqgino_keeps_it():
    factory, published = FACTORIES["eqgino"], SMALL | {"smooth": False}
    assert set(assert_contract(factory, options=SMALL, points=24).values()) == {"passed"}
    results = assert_contract(factory, options=published, points=24, only="gradients")
    assert "pos, weights raises" in results["gradients"]


def test_a_posed_model_and_a_chain_keep_it():
    model = FACTORIES["eqgino"]("0e", "0e + 1o", directions="1o", smooth=True, **SMALL)
    assert_contract(Posed(model), points=24, only=["equivariance", "batch", "queries", "prepare"])
    gate = Gate("2x0e + 1o")
    first, last = (
        RadiusConv("1o", gate.irreps_in, radius=1),
        RadiusConv(gate.irreps_out, "2e", radius=1),
    )
    assert set(assert_contract(Sequential(first, gate, last), points=24).values()) == {"passed"}


def test_steerable_gino_keeps_it():
    options = {"resolution": 3.0, "width": 8, "depth": 1}
    assert_contract(FACTORIES["steerable"], Irreps("0e + 1o"), options=options, points=40)
