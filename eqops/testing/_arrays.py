"""Arrays of any library, as tensors and back."""

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

Restore = Callable[[Tensor], Any]


def is_array(value: Any) -> bool:
    if isinstance(value, Tensor):
        return True
    if isinstance(value, np.ndarray):
        return value.dtype.kind in "biufc"
    if not isinstance(value, np.generic) and any(
        hasattr(type(value), name) for name in ("__array__", "__dlpack__")
    ):
        with suppress(Exception):  # it may hold text or dates
            return to_tensor(value) is not None
    return False


def is_number(value: Any) -> bool:
    return isinstance(value, int | float | complex | np.number | np.bool_)


def is_real(x: Tensor) -> bool:
    return x.is_floating_point() or x.is_complex()


def to_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    if hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        with suppress(TypeError, ValueError, RuntimeError):  # NumPy takes no GPU arrays
            return torch.from_numpy(np.asarray(value).copy())
        return torch.from_dlpack(value).clone()
    array = np.asarray(value)  # legacy VTK files are big-endian, which PyTorch refuses
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("="), order="C"))


def restorer(value: Any) -> Restore:
    """How to make another array of this one's kind. NumPy stands in if nothing else works."""
    if isinstance(value, Tensor):
        return lambda x: _like(x, value)
    if isinstance(value, np.ndarray):
        return _to_numpy
    if isinstance(value, list | tuple):
        return lambda x: type(value)(x.tolist())
    ways: list[Restore] = [
        lambda x: value.__array_namespace__().asarray(_to_numpy(x)),
        lambda x: value.__array_namespace__().from_dlpack(x),
        lambda x: _with_contents(value, x),
        lambda x: value * 0 + _to_numpy(x),  # keeps the labels of a table
        lambda x: type(value)(_to_numpy(x)),
        lambda x: type(value)(x),
    ]
    x = to_tensor(value)
    other = (x == 0).to(x.dtype)
    for way in ways:
        with suppress(Exception):
            made = way(other.clone())
            if type(made) is type(value) and torch.equal(to_tensor(made), other):
                return way
    return _to_numpy


def _to_numpy(x: Tensor) -> np.ndarray:
    return x.numpy(force=True)


def _like(x: Tensor, original: Tensor) -> Tensor:
    x.requires_grad_(original.requires_grad)
    return x if original.is_leaf else x.clone()


def _with_contents(wrapper: Any, x: Tensor) -> Any:
    """A copy of an object that wraps one array, with its other attributes, such as a unit."""
    ((name, held),) = [item for item in vars(wrapper).items() if is_array(item[1])]
    made = copy.copy(wrapper)
    vars(made)[name] = restorer(held)(x)
    return made
