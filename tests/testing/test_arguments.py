"""The ways to pass arguments and their specs, and the errors for wrong ones."""

from collections import namedtuple
from dataclasses import dataclass

import pytest
import torch

from eqops.testing import (
    Features,
    Grid,
    Points,
    Tensors,
    assert_equivariant,
    check_equivariance,
)

VECTOR = Features("1o")
SPECS = Points(), Features("0e + 1o")


def model(pos, x, fault=0):
    return (pos - pos.mean(0)) * x[:, :1] + x[:, 1:] + fault * x[:, 1:].relu()


@dataclass(frozen=True)
class Cloud:
    pos: object
    x: object


def graph(x, pos):
    if not hasattr(torch.jit, "script"):
        pytest.skip("PyTorch Geometric needs TorchScript, which this PyTorch lacks")
    from torch_geometric.data import Data

    return Data(x, pos=pos)


Pair = namedtuple("Pair", "pos x")
BY_NAME = dict(zip(Pair._fields, SPECS, strict=True))
SPELLINGS = {
    "tuple": lambda f, p, x: {"fn": f, "args": (p, x), "inputs": SPECS},
    "list": lambda f, p, x: {"fn": f, "args": [p, x], "inputs": list(SPECS)},
    "by name": lambda f, p, x: {"fn": f, "args": {"pos": p, "x": x}, "inputs": BY_NAME},
    "keyword": lambda f, p, x: {"fn": f, "args": p, "kwargs": {"x": x}, "inputs": BY_NAME},
    "dict": lambda f, p, x: {"fn": lambda d: f(**d), "args": {"pos": p, "x": x}, "inputs": BY_NAME},
    "namedtuple": lambda f, p, x: {
        "fn": lambda d: f(*d),
        "args": Pair(p, x),
        "inputs": Pair(*SPECS),
    },
    "dataclass": lambda f, p, x: {
        "fn": lambda d: f(d.pos, d.x),
        "args": Cloud(p, x),
        "inputs": Cloud(*SPECS),
    },
    "graph": lambda f, p, x: {
        "fn": lambda d: f(d.pos, d.x),
        "args": graph(x, pos=p),
        "inputs": BY_NAME,
    },
    "numpy": lambda f, p, x: {
        "fn": lambda a, b: f(torch.tensor(a), b).numpy(),
        "args": (p.numpy(), x),
        "inputs": SPECS,
    },
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("fault", [0, 1e-3])
def test_spellings(spelling, fault):
    call = SPELLINGS[spelling](
        lambda pos, x: model(pos, x, fault), torch.randn(9, 3), torch.randn(9, 4)
    )
    report = check_equivariance(**call, output=VECTOR, group="SE(3)", samples=2, diagnose=False)
    assert report.passed == (not fault)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": (Points(),)}, r"args\[1\] is a floating-point tensor .* no spec"),
        ({"inputs": Points()}, r"args\[1\] .* no spec"),
        ({"kwargs": {"fault": torch.zeros(())}}, r"kwargs\['fault'\] .* no spec"),
        ({"inputs": (*SPECS, None)}, "length 2, but its specs have length 3"),
        ({"inputs": (Points(), VECTOR)}, r"args\[1\] has shape \(9, 4\), but irreps 1x1o"),
        ({"output": Features("0e + 1o")}, r"output has shape \(9, 3\), but irreps 1x0e\+1x1o"),
        ({"output": Tensors()}, r"output has shape \(9, 3\)"),
        ({"inputs": (Points(), Grid("0e + 1o"))}, "not a 2D or 3D field"),
        ({"group": "SU2"}, "group='SU2' is unknown"),
        ({"group": "shifts"}, "No element of shifts"),
        ({"group": []}, "is unknown"),
        ({"samples": 0}, "samples=0"),
        ({"tolerance": float("inf")}, "tolerance=inf"),
        ({"args": (torch.ones(9, 3), torch.ones(9, 4).to_sparse())}, r"args\[1\] is sparse"),
        ({"args": (torch.full((9, 3), torch.nan), torch.ones(9, 4))}, r"args\[0\] has 27 NaN"),
        ({"args": (torch.ones(9, 3).long(), torch.ones(9, 4))}, "Pass it as floating point"),
    ],
)
def test_refusals(options, message):
    call = {"args": (torch.randn(9, 3), torch.randn(9, 4)), "inputs": SPECS, "output": VECTOR}
    with pytest.raises(ValueError, match=message):
        check_equivariance(model, **call | options)


def test_a_spec_class_is_not_a_spec():
    with pytest.raises(TypeError, match=r"Pass Points\(\)"):
        check_equivariance(torch.neg, torch.randn(4, 3), inputs=Points, output=VECTOR)


def test_a_module_class_is_not_a_model():
    with pytest.raises(TypeError, match="an instance of a module"):
        check_equivariance(torch.nn.Tanh, torch.randn(4, 3), inputs=VECTOR, output=VECTOR)


def test_none_passes_an_argument_through():
    v, axis = torch.randn(9, 3), torch.tensor([0.0, 0, 1])
    specs = {"inputs": (VECTOR, None), "output": "0e"}
    assert check_equivariance(torch.matmul, (v, axis), **specs, group="SO2").passed
    report = check_equivariance(torch.matmul, (v, axis), **specs, group="SO3")
    assert not report.passed and "Passed through unchanged: args[1]" in str(report)


def test_none_leaves_one_of_several_outputs_unchecked():
    v = torch.randn(9, 3)
    report = assert_equivariant(lambda v: (v, v.relu()), v, inputs=VECTOR, output=(VECTOR, None))
    assert "Not checked, since they have no spec: output[1]" in str(report)
    assert not check_equivariance(torch.relu, v, inputs=VECTOR, output=None).passed
