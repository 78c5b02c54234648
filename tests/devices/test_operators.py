"""Every public operator and model gives on CUDA what it gives on the CPU."""

import inspect
from functools import partial

import pytest
import torch

import eqops
from eqops import graph
from tests.devices import catalogue
from tests.devices.catalogue import CASES, IRREPS, LATTICE, assert_agree, moved, tensors


def results(call, args, keywords):
    """The outputs, and their gradient by all weights as one vector."""
    outputs = call(*args, **keywords)
    weights = list(call.parameters()) if isinstance(call, torch.nn.Module) else []
    if not weights:
        return outputs
    gradients = torch.autograd.grad(outputs.square().sum(), weights, materialize_grads=True)
    return outputs, torch.cat([gradient.flatten() for gradient in gradients])


def built(case):
    """With random weights, since a layer that starts at zero would hide those before it."""
    call = case.make()
    if isinstance(call, torch.nn.Module):
        with torch.no_grad():
            for weight in call.parameters():
                weight += 0.02 * torch.randn_like(weight)
    return call


@pytest.mark.parametrize("by_default", [False, True], ids=["moved", "default device"])
@pytest.mark.parametrize("name", CASES)
def test_values_and_gradients_match_the_cpus(name, by_default, cuda, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    case = CASES[name]
    call = built(case)
    expected = results(call, case.args, case.keywords)
    if by_default:
        torch.set_default_device(cuda)
    if isinstance(call, torch.nn.Module) and by_default:
        state, call = call.state_dict(), case.make()
        call.load_state_dict(state)
    elif isinstance(call, torch.nn.Module):
        call.to(cuda)
    assert_agree(results(call, *moved(case[1:], cuda)), expected, 1e-3)


def test_the_catalogue_holds_every_public_layer():
    calls = [case.make() for case in CASES.values()]
    parts = {type(m) for f in calls if isinstance(f, torch.nn.Module) for m in f.modules()}
    packages = eqops.nn, eqops.bases, eqops.spectral, eqops.graph, eqops.models
    public = [getattr(package, name) for package in packages for name in package.__all__]
    layers = [x for x in public if inspect.isclass(x) and issubclass(x, torch.nn.Module)]
    assert not [x.__name__ for x in layers if not any(issubclass(part, x) for part in parts)]


PREPARED = {
    "RadiusConv": catalogue.conv,
    "PointAttention": partial(graph.PointAttention, IRREPS, IRREPS),
    "ShapeNorm": partial(graph.ShapeNorm, IRREPS),
    "ShapePool": partial(graph.ShapePool, IRREPS),
    "SteerablePointsToGrid": partial(
        graph.SteerablePointsToGrid, IRREPS, IRREPS, LATTICE, radius=0.7
    ),
    "EqGINO": catalogue.eqgino,
    "SteerableGINO": catalogue.steerable,
}


def setup_of(name, shapes, device):
    """A layer, what its ``prepare`` takes, and the features and keywords of its call."""
    layer, cloud = PREPARED[name]().to(device), moved(catalogue.ellipsoids(shapes), device)
    is_model = name.endswith("GINO")
    if not getattr(layer, "uses_normals", False):
        del cloud["normals"]
    if not is_model:
        del cloud["directions"]
    features = torch.randn(len(cloud["pos"]), layer.irreps_in.dim).to(device)
    keywords = {"conditions": torch.ones(shapes, 1).to(device)} if is_model else {}
    return layer, cloud, features, keywords


@pytest.mark.parametrize("name", PREPARED)
def test_geometry_keeps_its_digits_under_tf32(name, cuda, tf32):
    layer, cloud, _, _ = setup_of(name, 2, cuda)
    expected = moved(tensors(layer.prepare(**cloud)), "cpu")
    with tf32():
        found = layer.prepare(**cloud)
    assert_agree(found, expected, 1e-6)


@pytest.mark.parametrize("name", PREPARED)
def test_geometry_prepared_on_the_cpu_can_move(name, cuda):
    layer, cloud, features, keywords = setup_of(name, 2, "cpu")
    args = layer.prepare(**cloud), features
    with torch.no_grad():
        expected = layer(*args, **keywords)
        assert_agree(layer.to(cuda)(*moved(args, cuda), **moved(keywords, cuda)), expected, 1e-3)


@pytest.mark.parametrize("name", PREPARED)
def test_a_batch_is_one_pass(name, cuda, stand_in):
    def launches_and_waits(shapes):
        layer, cloud, features, keywords = setup_of(name, shapes, cuda)
        geometry = layer.prepare(**cloud)
        for _ in range(2):  # the first call may fill caches
            stand_in.reset()
            layer(geometry, features.requires_grad_(), **keywords).square().sum().backward()
        return stand_in.OPS.total(), stand_in.SYNC.copy()

    (one, _), (eight, waits) = launches_and_waits(1), launches_and_waits(8)
    assert eight <= 1.3 * one
    assert waits.total() <= 3, waits
