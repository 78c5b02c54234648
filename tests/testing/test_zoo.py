"""One seed of the zoo, in alternating precision. ``python -m benchmarks.zoo`` runs all of it."""

import pytest
import torch

from eqops.testing._diagnosis.subgroup import Subgroups
from tests.testing.zoo.base import FAULT, score
from tests.testing.zoo.catalogue import MAKERS

DTYPES = list(FAULT)
CASES = [(name, DTYPES[i % 2]) for i, name in enumerate(MAKERS)]
# Each precision takes its own way through the tester for these.
BOTH = "e3nn_network_built_in_float32_with_fault", "fault_behind_a_small_constant"
CASES += [(name, dtype) for name in BOTH for dtype in DTYPES]


@pytest.mark.filterwarnings("ignore:`torch.jit")
@pytest.mark.parametrize(("name", "dtype"), dict.fromkeys(CASES), ids=str)
def test_verdict_and_culprit(name, dtype, monkeypatch):
    if name == "scripted_layer" and not hasattr(torch.jit, "script"):
        pytest.skip("this PyTorch has no TorchScript")
    # The search for an oblique axis affects neither, and has its own tests.
    monkeypatch.setattr(Subgroups, "_spread", lambda self, about: [])
    entry, report, _, _ = score(MAKERS[name], dtype, seed=0)
    assert (report.verdict, report.culprit) == (entry.verdict, entry.culprit), report
