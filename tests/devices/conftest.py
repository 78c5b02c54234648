"""The CUDA device of these tests: a real one, or the stand-in that ``test_stand_in`` loads."""

import sys
from contextlib import contextmanager

import pytest
import torch

STAND_IN = sys.modules.get("fakecuda")


@pytest.fixture
def cuda():
    if STAND_IN is None and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    yield torch.device("cuda", 0)
    torch.set_default_device(None)


@pytest.fixture
def stand_in():
    """The stand-in's module, whose OPS and SYNC count launches and waits for the host."""
    if STAND_IN is None:
        pytest.skip("only the stand-in for CUDA counts its work")
    return STAND_IN


@pytest.fixture
def tf32(cuda):
    """A context in which float32 matrix products keep only TF32's ten bits."""

    @contextmanager
    def rounding():
        before = torch.backends.cuda.matmul.allow_tf32
        torch.backends.cuda.matmul.allow_tf32 = True
        rounded = set() if STAND_IN is None else STAND_IN.TF32
        rounded.update({"mm", "bmm", "addmm", "baddbmm", "convolution"})
        try:
            yield
        finally:
            torch.backends.cuda.matmul.allow_tf32 = before
            rounded.clear()

    return rounding


@pytest.fixture
def driver(cuda, monkeypatch):
    """The stand-in has no driver, so answer what Lightning and the optimisers ask of one."""
    if STAND_IN is None:
        return
    answers = {
        "is_available": True,
        "device_count": 1,
        "current_device": 0,
        "get_device_capability": (7, 5),
        "get_device_name": "stand-in",
        "is_current_stream_capturing": False,
        "get_rng_state": torch.zeros(16, dtype=torch.uint8),
        "mem_get_info": (2**33, 2**33),
    }
    silent = ["set_device", "set_rng_state", "manual_seed", "synchronize", "empty_cache"]
    for name, answer in (answers | dict.fromkeys(silent)).items():
        monkeypatch.setattr(torch.cuda, name, lambda *args, answer=answer, **keywords: answer)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda self, *args: self)
