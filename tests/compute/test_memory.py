from unittest.mock import Mock

import pytest

from eqops._compute import memory as _memory

TRIM, MMAP = -1, -3


@pytest.fixture
def settings(monkeypatch):
    """What a glibc that takes blocks of up to ``settings["most"]`` bytes has been told."""
    told = {"most": 2**31}

    def mallopt(name, value):
        accepted = name == TRIM or value <= told["most"]
        told.update({name: value} if accepted else {})
        return int(accepted)

    monkeypatch.delenv("MALLOC_TRIM_THRESHOLD_", raising=False)
    monkeypatch.setattr(_memory, "_reused", 0)
    monkeypatch.setattr(_memory, "platform", Mock(libc_ver=lambda: ("glibc", "2.36")))
    monkeypatch.setattr(_memory, "ctypes", Mock(CDLL=lambda _: Mock(mallopt=mallopt)))
    return told


def test_only_large_fields_lift_the_limit_and_small_ones_do_not_lower_it(settings):
    _memory.reuse_freed_memory(10**6)
    assert (settings[TRIM], settings[MMAP]) == (2**30, 2**25)
    _memory.reuse_freed_memory(10**10)
    _memory.reuse_freed_memory()
    assert (settings[TRIM], settings[MMAP]) == (-1, 2**30)


def test_an_old_glibc_keeps_the_usual_limits(settings):
    settings["most"] = 2**25
    _memory.reuse_freed_memory(10**8)
    assert (settings[TRIM], settings[MMAP]) == (2**30, 2**25)


def test_a_users_setting_stands(settings, monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "1000")
    _memory.reuse_freed_memory(10**8)
    assert list(settings) == ["most"]
