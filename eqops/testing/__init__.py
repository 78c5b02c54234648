"""An equivariance tester for any callable.

Hypothesis strategies are in :mod:`eqops.testing.strategies`.
"""

from importlib import import_module
from typing import Any

from ..groups import FiniteGroup
from ._check import assert_equivariant, check_equivariance, collect_reports
from ._report import Report
from ._specs import (
    Adapter,
    Faces,
    Features,
    Grid,
    Indices,
    Points,
    Representation,
    Scalars,
    Tensors,
    Vectors,
)
from .contract import CONTRACT, assert_contract

__all__ = [
    "CONTRACT",
    "Adapter",
    "Faces",
    "Features",
    "FiniteGroup",
    "Grid",
    "Indices",
    "Points",
    "Report",
    "Representation",
    "Scalars",
    "Tensors",
    "Vectors",
    "assert_contract",
    "assert_equivariant",
    "check_equivariance",
    "collect_reports",
]


def __getattr__(name: str) -> Any:
    # The strategies need Hypothesis, which a core install lacks.
    if name == "strategies":
        return import_module(".strategies", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
