import re
import runpy
from pathlib import Path

import pytest
import pyvista

from eqops.cli import main
from eqops.data import potential_flow, write
from eqops.spectral import Divergence

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_a_new_operator_takes_under_thirty_lines():
    path = EXAMPLES / "new_operator.py"
    names = runpy.run_path(str(path))
    force = names["operator"](names["velocity"])
    assert len(path.read_text().splitlines()) < 30
    assert names["report"].error < 1e-12
    assert Divergence()(force).norm() < 1e-10 * force.norm()


def test_the_tutorials_attention_trains_by_the_command_line(tmp_path, monkeypatch):
    page = (EXAMPLES.parent / "docs/tutorial-build.md").read_text()
    code, commands = (re.search(f"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("python", "sh"))
    assert (EXAMPLES / "attention.py").read_text().endswith(code)
    assert len([line for line in code.splitlines() if line]) <= 30
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("attention.py").write_text(code)
    for i, body in enumerate(potential_flow(4, cache=False)):
        write(body, f"cases/{body.name}.vtp" if i else "new.vtp")
    for command in commands.replace("\\\n", "").replace("500", "120").splitlines():
        with pytest.raises(SystemExit, match="0"):
            main(command.split()[1:])
    mesh = pyvista.read("out/new.vtp")
    assert (mesh["pressure_pred"] - mesh["pressure"]).std() < 0.5 * mesh["pressure"].std()
