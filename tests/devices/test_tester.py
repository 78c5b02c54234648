"""The tester reaches the same verdicts on CUDA."""

import pytest
import torch

from eqops.spectral import SteerableGridConv
from eqops.testing import Features, Grid, Points, check_equivariance
from tests.devices.catalogue import FIELD, IRREPS, POS, X, conv, moved

SUBJECTS = {
    "points": (
        conv,
        (POS[:12], X[:12]),
        (Points(), Features(IRREPS)),
        Features,
        "C2+translations+permutations",
    ),
    "grid": (
        lambda: SteerableGridConv(IRREPS, IRREPS),
        (FIELD,),
        (Grid(IRREPS),),
        Grid,
        "D4+shifts",
    ),
}


@pytest.mark.parametrize("by_default", [False, True], ids=["moved", "default device"])
@pytest.mark.parametrize("name", SUBJECTS)
def test_it_passes_a_sound_layer_and_fails_a_broken_one(name, by_default, cuda):
    make, args, inputs, output, group = SUBJECTS[name]
    layer, args = make().double().to(cuda), moved(tuple(x.double() for x in args), cuda)
    if by_default:
        torch.set_default_device(cuda)
    specs = {"inputs": inputs, "output": output(IRREPS), "group": group, "samples": 1}
    specs["diagnose"] = name == "grid"  # on points the search for the cause takes a hundred calls
    report = check_equivariance(layer, args, **specs)
    assert report.passed, report
    broken = check_equivariance(lambda *given: layer(*given).relu(), args, **specs)
    assert broken.verdict == "failed" and broken.error > 0.1 and str(broken)
