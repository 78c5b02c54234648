"""The choice between eqops's own point-cloud routines and PyTorch Geometric's."""

from typing import Literal

Backend = Literal["default", "pyg"]


def uses_pyg(backend: Backend) -> bool:
    """Whether ``backend`` names torch-cluster and torch-scatter, which are never chosen unasked."""
    if backend not in ("default", "pyg"):
        raise ValueError(f"backend={backend!r} is unknown. Pass 'default' or 'pyg'.")
    return backend == "pyg"
