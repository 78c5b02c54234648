from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

from eqops._compute import matmul as _matmul
from eqops._compute.matmul import matmul


@pytest.fixture(autouse=True)
def _tuned(monkeypatch):
    monkeypatch.setattr(_matmul.process, "tuned", True)


def error(a, b):
    exact = a.double() @ b.double()
    return (matmul(a, b) - exact).norm() / exact.norm()


@pytest.mark.parametrize("sizes", [(1, 32, 32, 8192), (256, 33, 32, 64), (8, 3, 4096, 256)])
def test_products_keep_the_digits_of_float32(sizes):
    batch, rows, inner, columns = sizes
    a, b = torch.randn(batch, rows, inner), torch.randn(batch, inner, columns)
    assert error(a, b) < 1e-5
    assert error(a[:1].expand_as(a), b.mT.contiguous().mT) < 1e-5
    assert (matmul(a.bfloat16(), b.bfloat16()) - a @ b).norm() > 1e-4 * (a @ b).norm()


def test_a_processor_that_rounds_to_bfloat16_is_found_out(monkeypatch):
    monkeypatch.setattr(torch.backends.cpu, "get_cpu_capability", lambda: "AVX512")
    monkeypatch.setattr(torch.cpu, "_is_amx_tile_supported", lambda: False)
    monkeypatch.setattr(_matmul, "_by_onednn", lambda a, b: a @ b)
    assert _matmul._keeps_float32.__wrapped__()
    monkeypatch.setattr(_matmul, "_by_onednn", lambda a, b: a.bfloat16().float() @ b)
    assert not _matmul._keeps_float32.__wrapped__()


def test_pytorchs_setting_is_left_as_it_was():
    settings, x = torch.backends.mkldnn.matmul, torch.randn(256, 256)
    with ThreadPoolExecutor(4) as threads:
        assert max(threads.map(error, [x] * 100, [x] * 100)) < 1e-5
    with pytest.raises(RuntimeError):
        matmul(x, x[1:])
    assert settings.fp32_precision == "none"
    try:
        settings.fp32_precision = "ieee"
        matmul(x, x)
        assert settings.fp32_precision == "ieee"
    finally:
        settings.fp32_precision = "none"
