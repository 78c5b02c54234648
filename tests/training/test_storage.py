import json
import shutil

import pytest
import torch

import eqops
from eqops.data import read
from eqops.training import _storage
from tests.training.stored_runs import FOLDER


@pytest.mark.parametrize("version", range(1, _storage.FORMAT + 1))
@pytest.mark.parametrize("model", ["eqgino", "steerable"])
def test_stored_runs_of_every_format_predict_as_they_did(model, version):
    run = FOLDER / f"format-{version}-{model}"
    expected = read(run / "expected.npz")
    torch.testing.assert_close(eqops.load(run)(expected), expected.fields, rtol=1e-5, atol=1e-2)


def test_newer_and_damaged_runs_are_refused(tmp_path):
    run = shutil.copytree(FOLDER / "format-2-steerable", tmp_path / "run")
    (run / "model.safetensors").write_bytes((run / "model.safetensors").read_bytes()[:-9])
    with pytest.raises(ValueError, match=r"model\.safetensors is damaged"):
        eqops.load(run)
    (run / "run.json").write_text(json.dumps({"format": 99, "eqops": "7.0"}))
    with pytest.raises(ValueError, match=r"format 99.*Upgrade"):
        eqops.load(run)
    with pytest.raises(FileNotFoundError, match="not a run"):
        eqops.load(tmp_path)
