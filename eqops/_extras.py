"""Imports of optional dependencies."""

from importlib import import_module
from typing import Any


def require(module: str, extra: str) -> Any:
    """Import ``module``, or say which extra of eqops brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}, which is not installed. It comes with the [{extra}] "
            f'extra: in a clone of eqops, run pip install ".[{extra}]".',
            name=error.name,
        ) from error
