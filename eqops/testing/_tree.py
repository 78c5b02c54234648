"""Nested arguments and results, walked together with their specs."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

import numpy as np
from e3nn.o3 import Irrep, Irreps
from torch import Tensor

from ._specs import Features, Spec

MISSING: Any = object()
Visit = Callable[[Any, Any, str], Any]


def walk(value: Any, spec: Any, path: str, visit: Visit) -> Any:
    """Rebuild ``value`` with ``visit(leaf, spec, path)`` in place of each leaf.

    The spec that reaches ``visit`` is a :class:`Spec`, None, or ``MISSING`` if none was given.
    One spec given for a container covers all that it holds.
    """
    spec = _as_spec(spec, path)
    items = items_of(value)
    nested = isinstance(spec, tuple | list | Mapping)
    if items is None:
        if isinstance(spec, tuple | list) and len(spec) == 1:
            return walk(value, spec[0], path, visit)
        if nested and value is not None:
            raise ValueError(
                f"{path} is one {type(value).__name__}, but its spec is {spec}. "
                "Specs nest like the values: give it one spec."
            )
        return visit(value, None if nested else spec, path)
    specs = _match(spec, list(items), path) if nested else dict.fromkeys(items, spec)
    walked = {
        key: walk(item, specs.get(key, MISSING), f"{path}[{key!r}]", visit)
        for key, item in items.items()
    }
    return _rebuild(value, walked)


def is_array(value: Any) -> bool:
    return isinstance(value, Tensor) or (
        isinstance(value, np.ndarray) and value.dtype.kind in "biufc"
    )


def _as_spec(spec: Any, path: str) -> Any:
    if isinstance(spec, str | Irreps | Irrep):
        return Features(Irreps(spec))
    if spec is None or spec is MISSING or isinstance(spec, Spec | tuple | list | Mapping):
        return spec
    if not isinstance(spec, type) and (items := items_of(spec)) is not None:
        return items
    raise TypeError(
        f"The spec of {path} is {spec!r}. Pass Points(), Features(irreps), Grid(irreps) or "
        "another spec, or None to pass the value through."
    )


def _match(spec: Any, keys: list[Any], path: str) -> Mapping[Any, Any]:
    if hasattr(spec, "_asdict") or not isinstance(spec, Mapping):
        if len(spec) > len(keys):
            raise ValueError(
                f"{path} has {len(keys)} entries, but there are {len(spec)} specs. "
                "Specs nest like the values: give one for each."
            )
        return dict(zip(keys, spec, strict=False))
    if unknown := [key for key in spec if key not in keys]:
        raise ValueError(f"There is a spec for {unknown[0]!r}, but {path} has only {keys}.")
    return spec


def _is_graph(value: Any) -> bool:
    """Recognise PyTorch Geometric's Data without importing it."""
    return hasattr(type(value), "stores") and hasattr(value, "to_dict")


def items_of(value: Any) -> dict[Any, Any] | None:
    """What a container holds, or None for a leaf."""
    if isinstance(value, Tensor | int | float | Irreps | Irrep | type):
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


def _rebuild(value: Any, items: dict[Any, Any]) -> Any:
    if hasattr(value, "_asdict"):
        return type(value)(**items)
    if isinstance(value, tuple | list):
        return type(value)(list(items.values()))
    if isinstance(value, Mapping) and not isinstance(value, MutableMapping):
        return items
    rebuilt = copy.copy(value)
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
