"""Training, resuming and prediction on CUDA, against the CPU."""

import pytest
from lightning.pytorch.callbacks import LambdaCallback

import eqops
from eqops.training import relative_l2, train
from tests.training.bodies import SETTINGS, TINY, body, save

BODIES = [body(number, 500) for number in range(3)]


@pytest.mark.parametrize("model", TINY)
def test_a_run_resumes_and_predicts_as_on_the_cpu(model, cuda, driver, tmp_path):
    files = save(tmp_path / "data", BODIES[:2])
    settings = SETTINGS | {"model": model, "options": TINY[model], "steps": 4, "batch": 2}
    expected = train(files, tmp_path / "cpu", **settings, device="cpu")(BODIES[2])

    devices = []

    def interrupt(trainer, module, *_):
        devices.append(next(module.parameters()).device.type)
        if len(devices) == 3:
            raise KeyboardInterrupt

    trainer, run = (
        {"callbacks": [LambdaCallback(on_train_batch_start=interrupt)]},
        tmp_path / "cuda",
    )
    with pytest.raises(KeyboardInterrupt):
        train(files, run, **settings, device="cuda", trainer=trainer)
    train(out=run, resume=True, trainer=trainer)
    assert len(devices) > 3 and set(devices) == {"cuda"}

    surrogate = eqops.load(run, device=cuda)
    assert next(surrogate.model.parameters()).is_cuda
    there, here = surrogate(BODIES[2]), eqops.load(run)(BODIES[2])
    assert relative_l2(there["u"].cpu(), here["u"]) < 1e-3
    assert relative_l2(here["u"], expected["u"]) < 0.05  # Muon works in bfloat16
