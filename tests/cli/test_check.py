import json
import sys

import pytest
import typer
from typer.testing import CliRunner

from eqops.cli._check import check

CHECKS = """
import torch
from eqops.testing import assert_equivariant, check_equivariance

def _case(fn):
    return dict(fn=fn, args=torch.randn(8, 3), inputs="1o", output="1o", group="O")

def good(): print("chatter"); return _case(torch.neg)
def bad(): return _case(torch.relu)
def zero(): return _case(torch.zeros_like)
def both(): return [good(), bad()]
def report(): return check_equivariance(**good())
def forgotten(): check_equivariance(**bad())
def asserts(): assert_equivariant(**bad())
def nothing(): pass
def crashes(): assert_equivariant(**good()); assert False, "unrelated"
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    (tmp_path / "my_checks.py").write_text(CHECKS)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    app = typer.Typer()
    app.command()(check)
    yield lambda *arguments: CliRunner().invoke(app, arguments)
    sys.modules.pop("my_checks", None)


@pytest.mark.parametrize(
    ("target", "status", "text"),
    [
        ("my_checks:good", 0, "PASSED"),
        ("my_checks.py:good", 0, "PASSED"),
        ("my_checks:report", 0, "PASSED"),
        ("my_checks:bad", 1, "FAILED"),
        ("my_checks:zero", 1, "INCONCLUSIVE"),
        ("my_checks:forgotten", 1, "FAILED"),
        ("my_checks:asserts", 1, "FAILED"),
        ("my_checks:nothing", 2, "ran no check"),
        ("my_checks:crashes", 2, "unrelated"),
        ("my_checks:absent", 2, "Cannot load"),
        ("absent:good", 2, "Cannot load"),
        ("my_checks", 2, "package.module:function"),
    ],
)
def test_exit_status(run, target, status, text):
    result = run(target)
    assert result.exit_code == status and text in result.output


def test_json_holds_every_report_and_nothing_else(run):
    result = run("my_checks:both", "my_checks:good", "--json")
    assert [entry["passed"] for entry in json.loads(result.stdout)] == [True, False, True]
    assert result.exit_code == 1
