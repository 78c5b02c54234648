"""Without a GPU, run this folder on a stand-in for CUDA.

``EQOPS_SIMULATED_CUDA`` names the folder of its ``fakecuda.py``. It changes PyTorch for good and
must be imported first, hence a process of its own.
"""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch


def test_this_folder_on_the_stand_in():
    folder, here = os.environ.get("EQOPS_SIMULATED_CUDA"), Path(__file__).resolve()
    if not folder or torch.version.cuda:
        pytest.skip("needs EQOPS_SIMULATED_CUDA and a CPU build of PyTorch")
    path = [str(Path(folder).resolve()), *filter(None, [os.environ.get("PYTHONPATH")])]
    command = ["-m", "pytest", "-q", "--tb=short", "-p", "fakecuda", "-p", "no:cacheprovider"]
    done = subprocess.run(
        [sys.executable, *command, "--ignore", here, here.parent],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(path), "PYTEST_ADDOPTS": ""},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr[-5000:]
    assert "skipped" not in done.stdout.splitlines()[-1]
