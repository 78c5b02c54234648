"""Keeping cases in memory while they fit."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import torch


class Cache:
    """Keeps values until a budget is spent. Nothing is evicted: an epoch visits every case."""

    def __init__(self, gigabytes: float) -> None:
        self.free = gigabytes * 1e9
        self.values: dict[Hashable, Any] = {}
        self._counted: set[int] = set()  # values share arrays, which count once

    def get(self, key: Hashable, make: Callable[[], Any]) -> Any:
        if key in self.values:
            return self.values[key]
        value = make()
        sizes = {i: size for i, size in _sizes(value).items() if size and i not in self._counted}
        if sum(sizes.values()) <= self.free:
            self.free -= sum(sizes.values())
            self._counted.update(sizes)
            self.values[key] = value
        return value

    def pop(self, key: Hashable) -> Any:
        """Remove and return a value, if it was kept. It must share no array with the others."""
        sizes = _sizes(value := self.values.pop(key, None))
        self.free += sum(sizes[i] for i in sizes.keys() & self._counted)
        self._counted.difference_update(sizes)
        return value

    def __reduce__(self) -> tuple[type, tuple[float]]:
        return Cache, (0,)  # a worker that is sent tensors holds a file open for each


def _sizes(value: Any) -> dict[int, int]:
    """The bytes of each array within any object, by its ``id``. A model's own are left out."""
    sizes, waiting = {}, [value]
    while waiting:
        if id(x := waiting.pop()) in sizes or isinstance(x, torch.nn.Module | type):
            continue
        sizes[id(x)] = 0
        if isinstance(x, torch.Tensor | np.ndarray):
            sizes[id(x)] = x.nbytes if getattr(x, "layout", torch.strided) == torch.strided else 0
        elif isinstance(x, list | tuple):
            waiting += x
        else:
            waiting += (x if isinstance(x, dict) else getattr(x, "__dict__", {})).values()
    return sizes
