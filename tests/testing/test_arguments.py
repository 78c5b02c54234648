"""Specs, containers, groups, and the errors for wrong ones."""

from collections import namedtuple
from dataclasses import dataclass

import pytest
import torch
from torch_geometric.data import Data

from eqops.testing import (
    Features,
    FiniteGroup,
    Grid,
    Indices,
    Points,
    Scalars,
    Tensors,
    Vectors,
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
        "args": Data(x, pos=p),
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
        ({"inputs": (*SPECS, None)}, "2 entries, but there are 3 specs"),
        ({"inputs": (Points(), VECTOR)}, r"args\[1\] has shape \(9, 4\), but irreps 1x1o"),
        ({"output": Features("0e + 1o")}, r"output has shape \(9, 3\), but irreps 1x0e\+1x1o"),
        ({"output": Tensors()}, r"output has shape \(9, 3\)"),
        ({"inputs": (Points(), Grid("0e + 1o"))}, "not a 2D field"),
        ({"group": "SU2"}, "group='SU2' is unknown"),
        ({"group": "shifts"}, "No element of shifts"),
        ({"samples": 0}, "samples=0"),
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


def test_none_passes_an_argument_through():
    v, axis = torch.randn(9, 3), torch.tensor([0.0, 0, 1])
    specs = {"inputs": (VECTOR, None), "output": "0e"}
    assert check_equivariance(torch.matmul, (v, axis), **specs, group="SO2").passed
    report = check_equivariance(torch.matmul, (v, axis), **specs, group="SO3")
    assert not report.passed and "Passed through unchanged: args[1]" in str(report)


def test_none_leaves_one_of_several_outputs_unchecked():
    v = torch.randn(9, 3)
    report = assert_equivariant(lambda v: (v, v.relu()), v, inputs=VECTOR, output=(VECTOR, None))
    assert "Not checked, for want of a spec: output[1]" in str(report)
    assert not check_equivariance(torch.relu, v, inputs=VECTOR, output=None).passed


@pytest.mark.parametrize("axial", [False, True])
def test_cartesian_tensors(axial):
    args, specs = (torch.randn(5, 3, 3), torch.randn(5, 3)), (Tensors(axial=axial), Vectors())

    def apply(tensor, v):
        return (tensor @ v[..., None])[..., 0]

    assert_equivariant(apply, args, inputs=specs, output=Vectors(axial=axial))
    assert not check_equivariance(apply, args, inputs=specs, output=Vectors(axial=not axial))


@pytest.mark.parametrize(("edges", "passes"), [(Indices(), True), (None, False)])
def test_permutations_relabel_indices(edges, passes):
    def degree_weighted(pos, edges, labels):
        return pos.index_add(0, edges[0], pos[edges[1]]) * labels[:, None]

    args = torch.randn(7, 3), torch.randint(7, (2, 15)), torch.arange(7)
    specs = {"inputs": (Points(), edges, Scalars()), "output": VECTOR, "group": "permutations"}
    assert check_equivariance(degree_weighted, args, **specs).passed == passes


def test_permutations_keep_a_batch_sorted():
    def fn(pos, batch):
        assert torch.equal(batch, batch.sort().values)
        return pos

    args = {"pos": torch.randn(8, 3), "batch": torch.arange(8) // 4}
    assert_equivariant(fn, args, inputs={"pos": Points()}, output=Points(), group="permutations")


@pytest.mark.parametrize(("output", "passes"), [("1e", True), ("0e", False)])
def test_curl_in_a_plane(output, passes):
    def curl(v):
        vx, vy = v.split(1, 1)
        return vy.roll(-1, 2) - vy.roll(1, 2) - vx.roll(-1, 3) + vx.roll(1, 3)

    specs = {"inputs": Grid("1o", 1), "output": Grid(output, 1), "group": "Oh"}
    report = check_equivariance(curl, torch.randn(2, 2, 5, 6), **specs)
    assert (report.group, report.passed, report.holds) == ("D4", passes, None if passes else "C4")


@pytest.mark.parametrize("channel_dim", [-1, 1])
@pytest.mark.parametrize("side", [3, 20])
def test_grids_turn_like_their_coordinates(channel_dim, side):
    """Independent of the library's actions: x times a scalar field is a vector field."""
    axis = torch.arange(side) - (side - 1) / 2
    place = torch.stack(torch.meshgrid(axis, axis, axis, indexing="ij"), -1).expand(
        3, -1, -1, -1, -1
    )
    place = place.movedim(-1, channel_dim)
    field = torch.randn(3, side, side, side, 1).movedim(-1, channel_dim)
    specs = {"inputs": Grid("0e", channel_dim), "output": Grid("1o", channel_dim), "group": "Oh"}
    assert_equivariant(lambda f: f * place, field, **specs)
    assert not check_equivariance(lambda f: f * place.roll(1, channel_dim), field, **specs)


def test_generators_close_into_the_icosahedral_group():
    golden = (1 + 5**0.5) / 2
    fivefold = [[1, -golden, 1 / golden], [golden, 1 / golden, -1], [1 / golden, 1, golden]]
    generators = [torch.tensor(fivefold, dtype=torch.float64) / 2, torch.eye(3).roll(1, 0)]
    assert len(FiniteGroup(generators).matrices) == 60


@pytest.mark.parametrize(
    ("generator", "message"),
    [([[1, 1], [0, 1]], "not an orthogonal"), ([[0.6, -0.8], [0.8, 0.6]], "probably infinite")],
)
def test_bad_generators(generator, message):
    with pytest.raises(ValueError, match=message):
        FiniteGroup([generator])
