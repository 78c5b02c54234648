"""What containers and plain objects hold, and copies of them that hold something else."""

import copy
import dataclasses
import inspect
from collections.abc import Iterator, Mapping, MutableMapping
from enum import Enum
from functools import cached_property
from pathlib import PurePath
from typing import Any

import numpy as np
import torch
from e3nn.o3 import Irrep, Irreps
from torch import Tensor, nn

from .._arrays import is_array, is_number

Route = tuple[Any, ...]  # the keys and attribute names that lead to a value
_SETTINGS = (str, bytes, type, range, slice, Enum, PurePath, Irreps, Irrep, np.dtype, nn.Module)


def is_setting(value: Any) -> bool:
    """Whether this is plainly no data: a name, a dtype, a function."""
    plain = value is None or isinstance(value, (*_SETTINGS, torch.dtype, torch.device))
    return plain or inspect.isroutine(value) or inspect.ismodule(value)


def items_of(value: Any) -> dict[Any, Any] | None:
    """What a container holds, or None for anything else."""
    if isinstance(value, Tensor | int | float | Irreps | Irrep | type | nn.Module):
        return None
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "_asdict"):
        return value._asdict()
    if isinstance(value, tuple | list):
        return dict(enumerate(value))
    if _is_graph(value):
        return value.to_dict()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return None


def attributes_of(value: Any) -> dict[str, Any]:
    """What a plain object stores, without the values of its cached properties."""
    if is_setting(value) or is_number(value):
        return {}
    state = object.__getstate__(value)  # its __dict__, or that and its __slots__
    parts = state if isinstance(state, tuple) else (state,)
    stored = {name: item for part in parts for name, item in (part or {}).items()}
    return {name: item for name, item in stored.items() if not _is_cached(value, name)}


def contents(value: Any, depth: int, *, private: bool = False) -> Iterator[tuple[Route, Any]]:
    """Everything that ``value`` holds, through at most ``depth`` plain objects.

    Objects in private attributes are opened only if ``private``.
    """
    yield (), value
    if is_array(value):
        return
    items = items_of(value)
    if items is None and depth:
        items, depth = attributes_of(value), depth - 1
    for key, item in (items or {}).items():
        hidden = not private and isinstance(key, str) and key.startswith("_")
        for route, found in contents(item, 0 if hidden else depth, private=private):
            yield (key, *route), found


def rebuild(value: Any, items: dict[Any, Any]) -> Any:
    if hasattr(value, "_asdict"):
        return type(value)(**items)
    if isinstance(value, tuple | list):
        return type(value)(list(items.values()))
    if isinstance(value, Mapping) and not isinstance(value, MutableMapping):
        return items
    rebuilt = copy.copy(value)
    if rebuilt is value:
        raise TypeError(f"A {type(value).__name__} cannot be copied. Describe it with Adapter.")
    for name in [name for name in getattr(rebuilt, "__dict__", ()) if _is_cached(value, name)]:
        del vars(rebuilt)[name]
    for key, item in items.items():
        if isinstance(value, Mapping):
            rebuilt[key] = item
        elif not _is_graph(value):
            object.__setattr__(rebuilt, key, item)
        elif isinstance(item, dict) and hasattr(rebuilt[key], "update"):  # a store of HeteroData
            rebuilt[key].update(item)
        else:
            rebuilt[key] = item
    return rebuilt


def _is_cached(value: Any, name: str) -> bool:
    return isinstance(getattr(type(value), name, None), cached_property)


def _is_graph(value: Any) -> bool:
    """Recognise PyTorch Geometric's Data without importing it."""
    return hasattr(type(value), "stores") and hasattr(value, "to_dict")
