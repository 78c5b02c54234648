"""Composable equivariant operators for PyTorch, on e3nn irreps."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ._compute.process import tune_process

__version__ = "0.2.0"
__all__ = ["load", "tune_process"]

_PACKAGES = "groups testing nn bases spectral graph models data training".split()  # noqa: SIM905

if TYPE_CHECKING:
    from .training import load


def __getattr__(name: str) -> Any:
    # Importing torch takes seconds, which `eqops --help` should not pay.
    if name in _PACKAGES:
        return import_module(f".{name}", __name__)
    if name == "load":
        return import_module(".training", __name__).load
    raise AttributeError(f"module 'eqops' has no attribute {name!r}")
