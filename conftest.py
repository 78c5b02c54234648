"""Settings shared by the tests and by the examples in docstrings and docs."""

import os
import secrets
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

_ALWAYS = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=12, derandomize=True, **_ALWAYS)
# pytest -m hypothesis --hypothesis-profile=thorough
settings.register_profile("thorough", max_examples=300, derandomize=False, **_ALWAYS)
settings.load_profile("quick")
torch.set_num_threads(1)  # the suite is spread over processes instead


@pytest.fixture(autouse=True)
def _seeded():
    """Fresh examples get fresh tensors too. A failure prints the seed, for EQOPS_TEST_SEED."""
    fresh = 0 if settings().derandomize else secrets.randbits(31)
    seed = int(os.environ.get("EQOPS_TEST_SEED", fresh))
    torch.manual_seed(seed)
    if seed:
        print(f"EQOPS_TEST_SEED={seed}")


@pytest.fixture(autouse=True)
def _examples_run_in_scratch(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace["torch"] = torch
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))


@pytest.fixture(autouse=True)
def _compiling_needs_torch_2_13(monkeypatch):
    """Older versions of Dynamo cannot trace the named tuples that hold prepared geometry."""
    if torch.__version__ < "2.13":
        monkeypatch.setattr(torch, "compile", lambda *_, **__: pytest.skip("needs PyTorch 2.13"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of real meshes, which is not part of the repository."""
    if not os.environ.get("EQOPS_TEST_DATA"):
        pytest.skip("EQOPS_TEST_DATA is not set")
    return Path(os.environ["EQOPS_TEST_DATA"]).resolve()
