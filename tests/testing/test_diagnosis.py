"""The subgroup that holds, and why there may be no culprit. The zoo tests the culprits."""

import math

import pytest
import torch
from e3nn import o3
from torch import nn

from eqops.testing import (
    Grid,
    Points,
    check_equivariance,
)
from tests.testing.zoo.base import Apply, Gate, Wire, centred, chain, length

VECTORS = {"inputs": "1o", "output": "1o"}


@pytest.mark.parametrize(
    ("fn", "holds"),
    [
        (lambda p: p, "O3"),
        (lambda p: torch.linalg.cross(centred(p), centred(p).roll(1, 0)), "SE3"),
        (lambda p: torch.linalg.cross(p, p.roll(1, 0)) ** 3, "O"),
        (lambda p: centred(p).relu(), "D3 about (1, 1, 1) + translations"),
        (lambda p: centred(p).relu().cumsum(1), "translations"),
        (lambda p: p.relu().cumsum(1), None),
    ],
)
def test_largest_group_that_holds(fn, holds):
    report = check_equivariance(fn, torch.randn(9, 3), inputs=Points(), output="1o", group="E3")
    assert (report.passed, report.holds) == (False, holds)


def _in_frame(fn, axis):
    """``fn`` of coordinates whose z is along ``axis``."""
    frame = torch.linalg.qr(torch.tensor([axis, [0.3, 1, 0], [1, 0.1, 0.7]]).T).Q.roll(-1, 1)
    return lambda p: fn(*(centred(p) @ frame.to(p)).T), frame[:, 2].double()


def _petals(n):
    return lambda x, y, z: (torch.atan2(y, x) * n + z).sin() * (x**2 + y**2) + z


@pytest.mark.parametrize("axis", [[0, 1.0, 0], [1.0, 2, 3], [0.52, -0.31, math.e / 4]], ids=str)
@pytest.mark.parametrize(
    ("fn", "holds"),
    [
        (lambda x, y, z: z + (x**2 + y**2).sin(), "O2 about"),
        (lambda x, y, z: (z**2).sum(), "O2 about"),
        (lambda x, y, z: z + x * y.roll(1) - y * x.roll(1), "SO2 about"),
        (lambda x, y, z: x + y**2 + x * y + z**2 / 2, "mirror across"),
        (_petals(3), "C3 about"),
    ],
)
def test_the_axis_of_the_group_that_holds(fn, holds, axis):
    fn, axis = _in_frame(fn, axis)
    specs = {"args": torch.randn(12, 3), "inputs": Points(), "output": "0e", "samples": 4}
    report = check_equivariance(fn, **specs, group="E3")
    assert report.holds.startswith(holds) and report.holds.endswith("+ translations"), report
    assert abs(report.axis @ axis) == pytest.approx(1, abs=1e-6)
    assert check_equivariance(fn, **specs, group=report.holds, tolerance=1e-4).passed


def test_a_grid_keeps_the_symmetries_about_gravity():
    def buoyant(f):
        return f + length(f) * torch.tensor([0, 1.0, 0])

    specs = {"inputs": Grid("1o"), "output": Grid("1o"), "group": "Oh"}
    assert check_equivariance(buoyant, torch.randn(1, 4, 4, 4, 3), **specs).holds == "D4 about y"


@pytest.mark.parametrize("declared", [False, True])
def test_says_whether_the_culprit_is_inferred(declared, tmp_path):
    model = chain(gate=Gate(), act=Apply(torch.relu))
    if declared:
        model.act.irreps_in = model.act.irreps_out = o3.Irreps("1o")
    report = check_equivariance(model, torch.randn(20, 3), **VECTORS)
    assert (report.culprit, report.inferred) == ("act", not declared)
    assert ("inferred" in str(report)) != declared
    errors = {layer.name: layer.error for layer in report.layers}
    assert errors["gate.net.2"] < 1e-6 < 0.01 < errors["act"]
    if declared:
        figure = report.plot(tmp_path / "plot.png")
        assert len(figure.axes) == 2 and (tmp_path / "plot.png").stat().st_size


@pytest.mark.parametrize(
    ("fn", "reason"),
    [
        (torch.relu, "no PyTorch module is called"),
        (Wire(lambda self, v: self.a(v).relu(), a=Gate()), "outermost function"),
        (Wire(lambda self, v: self.a(v, torch.ones(3)), a=Apply(torch.add)), "fixed direction"),
    ],
)
def test_says_why_there_is_no_culprit(fn, reason):
    report = check_equivariance(fn, torch.randn(9, 3), **VECTORS, samples=2)
    assert report.culprit is None and reason in report.notes[-1]


def test_chaos_has_no_culprit():
    def step(v):
        return v / length(v) * (1.5 + (5 * length(v)).sin() / 2)

    report = check_equivariance(nn.Sequential(*[Apply(step)] * 70), torch.randn(40, 3), **VECTORS)
    assert not report.passed and report.culprit is None


def test_a_near_tie_fails_although_float64_resolves_it():
    def main_axis(pos):
        axis = torch.linalg.eigh(pos.T @ pos).eigenvectors[:, -1:]
        return (pos @ axis).abs()

    angles = torch.arange(7) * 2 * torch.pi / 7
    ring = torch.stack([angles.cos(), angles.sin(), 0 * angles], 1)
    model = chain(gate=Gate(), pose=Apply(main_axis))
    report = check_equivariance(model, ring, inputs="1o", output="0e", tolerance=1e-3)
    assert (report.verdict, report.culprit) == ("failed", "pose")
    assert "breaks a tie" in str(report)
