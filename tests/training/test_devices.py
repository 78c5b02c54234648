import pickle

import pytest
import torch

import eqops
from eqops.training import Config, _devices, train
from eqops.training.fitting._dataset import TrainingData
from tests.training.bodies import body, same_weights, save
from tests.training.own_model import OWN

BODIES = [body(n, 100) for n in range(2)]
without_gpu = pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine with no GPU")


@without_gpu
@pytest.mark.parametrize("device", ["auto", "cpu", "mps"])
def test_a_gpu_that_is_listed_but_unusable_leaves_the_cpu(device, tmp_path, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert train(BODIES, tmp_path, device=device, **OWN).network.device.type == "cpu"
    assert torch.cuda.is_available()


@without_gpu
@pytest.mark.parametrize(("device", "message"), [("cuda", "--device cpu"), ("gpu", "must be auto")])
def test_a_missing_device_is_refused(device, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        eqops.load(tmp_path, device)
    assert _devices.choose_device("auto").type == "cpu"


def test_one_device_ignores_the_tasks_that_slurm_allots(tmp_path, monkeypatch):
    alone = train(BODIES, tmp_path / "alone", **OWN)
    for name, value in {"NTASKS": "4", "JOB_NAME": "job", "PROCID": "0", "LOCALID": "0"}.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    assert same_weights(train(BODIES, tmp_path / "job", **OWN), alone)


def test_workers_are_sent_no_cached_case_and_give_the_same_weights(tmp_path):
    files = save(tmp_path / "data", BODIES)
    data = TrainingData(Config(data=[files], targets=["p"], check_symmetry=False))
    assert data.cache.values and len(pickle.dumps(data)) < 4000
    alone, helped = (train(files, tmp_path / f"{n}", workers=n, **OWN) for n in (0, 1))
    assert same_weights(alone, helped)
