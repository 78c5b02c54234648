"""Settings shared by the tests and by the examples in docstrings and docs."""

import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    max_examples=12,
    deadline=None,
    derandomize=True,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")
torch.set_num_threads(1)  # the suite is spread over processes instead


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture(autouse=True)
def _examples_run_in_scratch(request, doctest_namespace):
    if isinstance(request.node, pytest.DoctestItem):
        doctest_namespace["torch"] = torch
        request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of real meshes, which is not part of the repository."""
    if not os.environ.get("EQOPS_TEST_DATA"):
        pytest.skip("EQOPS_TEST_DATA is not set")
    return Path(os.environ["EQOPS_TEST_DATA"]).resolve()
