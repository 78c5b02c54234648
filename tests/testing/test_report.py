import importlib
import json
import sys

import pytest
import torch
from e3nn import o3
from torch import nn

import eqops
from eqops.groups import rotation_about
from eqops.testing import Grid, Points, assert_equivariant, check_equivariance
from tests.testing.zoo.base import Wire, centred, first_axis, length

VECTORS = {"inputs": "1o", "output": "1o"}


@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_error_is_relative_and_the_search_finds_its_maximum(scale):
    """For f(v) = v + e (x . v) x and v = x, the error is at most e, near 90 degrees."""
    v = torch.tensor([[1.0, 0, 0]], dtype=torch.float64)
    report = check_equivariance(lambda v: scale * (v + 1e-4 * first_axis(v)), v, **VECTORS)
    assert 0.99e-4 < report.error < 1e-2


def test_worst_element_reproduces_the_error():
    v = torch.randn(200, 3, dtype=torch.float64)
    report = check_equivariance(torch.tanh, v, **VECTORS, group="SO3")
    rotation = report.worst.matrix.T
    error = ((v @ rotation).tanh() - v.tanh() @ rotation).abs().max() / v.tanh().abs().max()
    assert report.error == pytest.approx(error.item())
    assert max(error for _, error in report.samples) == report.error
    assert "passes Oh, fails SO3" in str(report)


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


def test_a_model_that_refuses_the_rotated_input_fails_with_its_message():
    specs = {"inputs": Grid("0e"), "output": Grid("0e"), "group": "O"}
    report = check_equivariance(
        lambda f: f * torch.ones(2, 3, 4, 1), torch.randn(1, 2, 3, 4, 1), **specs
    )
    assert report.verdict == "failed" and "RuntimeError" in str(report)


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


def test_a_model_that_cannot_run_in_float64_is_reported():
    def fn(v):
        if v.dtype != torch.float32:
            raise TypeError("float32 only")
        return v + 1e-3 * v.relu()

    report = check_equivariance(fn, torch.randn(9, 3), **VECTORS, samples=2)
    assert any("not be repeated" in note and "float32 only" in note for note in report.notes)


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


def test_elements_describe_themselves():
    rotation = rotation_about(torch.tensor([0, 0, 1]), torch.pi)
    report = check_equivariance(torch.relu, torch.randn(9, 3), **VECTORS, group=[rotation])
    assert str(report.worst) == "rotation by 180 degrees about (0, 0, 1)"
    report = check_equivariance(torch.relu, torch.randn(9, 3), **VECTORS, group=[-rotation])
    assert str(report.worst) == "reflection in the plane normal to (0, 0, 1)"


@pytest.mark.parametrize(
    ("fn", "note"),
    [
        (lambda p: torch.linalg.cross(centred(p), centred(p).roll(1, 0)), "Only reflections fail"),
        (lambda p: p, "Only translations fail"),
        (lambda p: centred(p).tanh(), ""),
    ],
)
def test_the_usual_mistakes_in_specs_are_pointed_out(fn, note):
    specs = {"inputs": Points(), "output": "1o", "group": "E3", "samples": 4, "diagnose": False}
    report = check_equivariance(fn, torch.randn(9, 3), **specs)
    assert not report.passed and "".join(report.notes).partition(":")[0] == note


def test_a_core_install_is_enough(monkeypatch):
    monkeypatch.setattr(eqops, "testing", eqops.testing)  # importing it again replaces this
    for name in list(sys.modules):
        if name.startswith("eqops.testing"):
            monkeypatch.delitem(sys.modules, name)
        elif name.partition(".")[0] in ("hypothesis", "matplotlib", "pytest"):
            monkeypatch.setitem(sys.modules, name, None)
    testing = importlib.import_module("eqops.testing")
    assert testing.check_equivariance(torch.neg, torch.randn(9, 3), **VECTORS, samples=2)
    with pytest.raises(ModuleNotFoundError, match=r"\[testing\] extra"):
        _ = testing.strategies
