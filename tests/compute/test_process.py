"""The library changes nothing in its process unless asked, and needs no private name."""

from unittest.mock import Mock

import pytest
import torch
from torch.autograd import forward_ad

from eqops._compute import matmul, process
from eqops.models import EqGINO
from eqops.nn import MLP


@pytest.fixture
def mallopt(monkeypatch):
    mallopt = Mock()
    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)
    monkeypatch.setattr(process, "tuned", False)
    monkeypatch.setattr(process, "platform", Mock(libc_ver=lambda: ("glibc", "2.36")))
    monkeypatch.setattr(process, "ctypes", Mock(CDLL=lambda _: Mock(mallopt=mallopt)))
    return mallopt


def test_the_allocator_and_the_precision_flag_change_only_on_request(mallopt, monkeypatch):
    flipping = Mock(side_effect=lambda a, b, out=None: a @ b)
    monkeypatch.setattr(matmul, "_keeps_float32", lambda: True)
    monkeypatch.setattr(matmul, "_SETTINGS", Mock(fp32_precision="none"))
    monkeypatch.setattr(matmul, "_by_onednn", flipping)
    network, x = MLP([64, 64, 8]), torch.randn(8192, 64)
    network(x).sum().backward()
    assert not mallopt.called and not flipping.called
    process.tune_process()
    network(x).sum().backward()
    assert mallopt.call_count == 2 and flipping.called


def test_a_users_setting_of_the_allocator_stands(mallopt, monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "1000")
    process.tune_process()
    assert not mallopt.called


@pytest.mark.parametrize("missing", ["functorch", "forward_ad", "onednn", "assertions"])
def test_a_forward_pass_needs_no_private_name(missing, monkeypatch):
    """Only eqops's view of PyTorch loses the name, since PyTorch itself uses some."""
    from eqops import _checks
    from eqops._compute import dense, eager

    class Without:
        def __init__(self, module, name):
            self.module, self.name = module, name

        def __getattr__(self, name):
            if name == self.name:
                raise AttributeError(name)
            return getattr(self.module, name)

    model, pos = EqGINO.build("", "0e", size=16, radius=0.2, width=16, depth=1), torch.randn(99, 3)
    expected = model(pos)
    hidden = {
        "functorch": (eager, "torch", Without(torch, "_C")),
        "forward_ad": (eager, "forward_ad", Without(forward_ad, "_current_level")),
        "onednn": (dense, "_FUSED_LINEAR", None),
        "assertions": (_checks, "torch", Without(torch, "_assert_async")),
    }
    monkeypatch.setattr(*hidden[missing])
    torch.testing.assert_close(model(pos), expected, atol=1e-4, rtol=1e-4)
