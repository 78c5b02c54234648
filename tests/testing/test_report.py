import json
import subprocess
import sys

import pytest
import torch
from e3nn import o3
from torch import nn

from eqops.groups import rotation_about
from eqops.testing import Grid, Points, assert_equivariant, check_equivariance
from tests.testing.zoo.base import Apply, Gate, Wire, centred, chain, first_axis, length

VECTORS = {"inputs": "1o", "output": "1o"}


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_error_is_relative_and_the_search_finds_its_maximum(scale):
    """For f(v) = v + e (x . v) x and v = x, the error is at most e, near a quarter turn."""
    v = torch.tensor([[1.0, 0, 0]], dtype=torch.float64)
    report = check_equivariance(lambda v: scale * (v + 1e-4 * first_axis(v)), v, **VECTORS)
    assert 0.99e-4 < report.error < 1e-2


def test_worst_element_reproduces_the_error():
    v = torch.randn(200, 3, dtype=torch.float64)
    report = check_equivariance(torch.tanh, v, **VECTORS, group="SO3")
    turn = report.worst.matrix.T
    error = ((v @ turn).tanh() - v.tanh() @ turn).abs().max() / v.tanh().abs().max()
    assert report.error == pytest.approx(error.item())
    assert max(error for _, error in report.samples) == report.error
    assert "passes Oh, fails SO3" in str(report)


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


def test_blocks_are_judged_separately():
    def fn(v):
        return torch.cat([length(v), v, v.abs()], -1)

    report = check_equivariance(fn, torch.randn(9, 3), inputs="1o", output="0e + 2x1o")
    assert [(block.irreps, block.status) for block in report.blocks] == [
        ("1x0e", "ok"),
        ("2x1o", "FAILS"),
    ]
    assert "FAILS (copy 1)" in str(report)


def test_the_seed_fixes_the_report():
    v = torch.randn(9, 3)
    first, again, other = (check_equivariance(torch.tanh, v, **VECTORS, seed=s) for s in (1, 1, 2))
    assert first.to_json() == again.to_json() != other.to_json()


def test_json_is_strict_when_the_output_is_nan():
    report = check_equivariance(torch.log, torch.randn(9, 3), **VECTORS)
    content = json.loads(report.to_json(), parse_constant=pytest.fail)
    assert (content["verdict"], content["error"]) == ("failed", None)


def test_a_model_that_refuses_the_turned_input_fails_with_its_message():
    specs = {"inputs": Grid("0e"), "output": Grid("0e"), "group": "O"}
    report = check_equivariance(
        lambda f: f * torch.ones(2, 3, 4, 1), torch.randn(1, 2, 3, 4, 1), **specs
    )
    assert report.verdict == "failed" and "RuntimeError" in str(report)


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


def test_tolerance_accepts_a_nearly_equivariant_model():
    def fn(v):
        return v + 1e-3 * v.relu()

    assert_equivariant(fn, torch.randn(9, 3), **VECTORS, tolerance=1e-2)
    with pytest.raises(AssertionError, match="FAILED: equivariance under O3"):
        assert_equivariant(fn, torch.randn(9, 3), **VECTORS, tolerance=1e-4)


def test_a_stated_tolerance_is_a_ceiling_on_rounding_too():
    def fn(v):
        return v.half().float()

    v = torch.randn(9, 3)
    assert check_equivariance(fn, v, **VECTORS, samples=2).passed
    report = check_equivariance(fn, v, **VECTORS, samples=2, tolerance=1e-5)
    assert (report.verdict, report.blocks[0].tolerance) == ("failed", pytest.approx(1e-5))
    assert "Rounding explains" in str(report)


def test_a_second_opinion_that_cannot_run_is_reported():
    def fn(v):
        if v.dtype != torch.float32:
            raise TypeError("float32 only")
        return v + 1e-3 * v.relu()

    report = check_equivariance(fn, torch.randn(9, 3), **VECTORS, samples=2)
    assert any("could not run" in note and "float32 only" in note for note in report.notes)


@pytest.mark.parametrize(
    ("fn", "reason"),
    [
        (torch.relu, "calls no PyTorch modules"),
        (Wire(lambda self, v: self.a(v).relu(), a=Gate()), "outermost function"),
        (Wire(lambda self, v: self.a(v, torch.ones(3)), a=Apply(torch.add)), "fixed direction"),
    ],
)
def test_says_why_there_is_no_culprit(fn, reason):
    report = check_equivariance(fn, torch.randn(9, 3), **VECTORS, samples=2)
    assert report.culprit is None and reason in report.notes[-1]


def test_faults_that_the_given_model_does_not_have_are_noted():
    head = nn.Linear(3, 3, bias=False)
    nn.init.zeros_(head.weight)
    model = Wire(lambda self, v: self.drop(v) + self.head(v), drop=nn.Dropout(), head=head).eval()
    report = check_equivariance(model, torch.randn(9, 3), **VECTORS, samples=2)
    assert report.passed and "training mode it fails at drop" in report.notes[0]
    assert "random_weights=True" in report.notes[1]


def test_rounded_3j_symbols_are_reported_and_not_hidden():
    product = o3.FullTensorProduct("2e", "2e", filter_ir_out=["2e"]).double()
    x = torch.randn(2, 9, 5, dtype=torch.float64)
    report = assert_equivariant(product, tuple(x), inputs=("2e", "2e"), output="2e", samples=2)
    assert 1e-9 < report.error < 1e-6 and "e3nn built in float32" in str(report)


@pytest.mark.parametrize(
    ("fn", "rough", "verdict"),
    [
        (nn.AvgPool3d(3, 1, 1), False, "approximate"),
        (nn.AvgPool3d(3, 1, 1), True, "inconclusive"),
        (lambda f: sum(f.roll(s, d) for d in (2, 3, 4) for s in (-5, 5)), False, "failed"),
    ],
)
def test_resampled_grids_never_pass(fn, rough, verdict):
    cells = torch.cartesian_prod(*[torch.linspace(-1, 1, 20)] * 3).view(1, 1, 20, 20, 20, 3)
    field = (-20 * (cells - torch.tensor([0.1, 0, 0])).square().sum(-1)).exp()
    specs = {"inputs": Grid("0e", 1), "output": Grid("0e", 1), "group": "SO3"}
    report = check_equivariance(
        fn, torch.randn_like(field) if rough else field, **specs, resample=True
    )
    assert (report.verdict, report.passed, report.holds) == (verdict, False, "Oh")
    assert report.blocks[0].resampling > 1e-3 and "resampling" in str(report)


def test_elements_describe_themselves():
    turn = rotation_about(torch.tensor([0, 0, 1]), torch.pi)
    report = check_equivariance(torch.relu, torch.randn(9, 3), **VECTORS, group=[turn])
    assert str(report.worst) == "rotation by 180 degrees about (0, 0, 1)"
    report = check_equivariance(torch.relu, torch.randn(9, 3), **VECTORS, group=[-turn])
    assert str(report.worst) == "mirror across (0, 0, 1)"


def test_a_core_install_is_enough():
    code = (
        "import sys; sys.modules.update(hypothesis=None, matplotlib=None, pytest=None)\n"
        "import torch; from eqops.testing import *\n"
        "print(check_equivariance(torch.relu, torch.randn(9, 3), inputs='1o', output='1o'))\n"
        "from eqops.testing import strategies"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout.startswith("FAILED") and "[testing] extra" in result.stderr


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
    assert "at a tie" in str(report)
