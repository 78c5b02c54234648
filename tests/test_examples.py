import runpy
from pathlib import Path

from eqops.spectral import Divergence

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_a_new_operator_takes_under_thirty_lines():
    path = EXAMPLES / "new_operator.py"
    names = runpy.run_path(str(path))
    force = names["operator"](names["velocity"])
    assert len(path.read_text().splitlines()) < 30
    assert names["report"].error < 1e-12
    assert Divergence()(force).norm() < 1e-10 * force.norm()
