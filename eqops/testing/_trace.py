"""The tensors that enter and leave each module in one call, and which of them feed which."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch._C._functorch import is_functorch_wrapped_tensor

from ._tree import items_of
from ._wide import EagerMode

Key = tuple[str, str, int, int]  # the module's name, "in" or "out", its call, the tensor's place
_LIMIT = 2**26  # values kept from one call


@dataclass(frozen=True)
class Node:
    """A tensor at a module's boundary. ``maker`` is the module whose own code computed it."""

    value: Tensor
    parents: frozenset[Key]
    maker: nn.Module | None


class Trace(EagerMode):
    """Nodes are in order of time. Parents are found only while this mode is entered."""

    def __init__(self, names: dict[nn.Module, str]) -> None:
        super().__init__()
        self.nodes: dict[Key, Node] = {}
        self.incomplete = False
        self._names = names
        self._size = 0
        self._calls: Counter[tuple[nn.Module, str]] = Counter()
        self._stack: list[tuple[nn.Module, frozenset[Key]]] = []
        self._sources: dict[Tensor, frozenset[Key]] = {}

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if sources := self.sources((args, kwargs)):
            for x in tensors(result):
                self._sources[x] = sources
                if op._schema.is_mutable and x._base is not None:
                    self._sources[x._base] = sources | self.sources(x._base)
        return result

    def sources(self, values: Any) -> frozenset[Key]:
        """The latest nodes from which these values were computed."""
        return frozenset().union(*(self._sources.get(x, ()) for x in tensors(values)))

    @contextmanager
    def hooked(self) -> Iterator[None]:
        with ExitStack() as hooks:
            for module in self._names:
                # TorchScript modules refuse these methods, but do run hooks when Python calls them.
                before, after = nn.Module.register_forward_pre_hook, nn.Module.register_forward_hook
                hooks.enter_context(before(module, self._before, with_kwargs=True))
                hooks.enter_context(after(module, self._after, always_call=True))
            yield

    def _before(self, module: nn.Module, args: Any, kwargs: Any) -> None:
        self._record(module, "in", (args, kwargs), frozenset())
        self._stack.append((module, self.sources((args, kwargs))))

    def _after(self, module: nn.Module, args: Any, result: Any) -> None:
        # A leaf may leave PyTorch, where nothing can be followed.
        leaf = not any(child in self._names for child in module.children())
        self._record(module, "out", result, self._stack[-1][1] if leaf else frozenset())
        self._stack.pop()

    def _record(self, module: nn.Module, side: str, values: Any, fed_by: frozenset[Key]) -> None:
        call = self._calls[module, side]
        self._calls[module, side] += 1
        maker = self._stack[-1][0] if self._stack else None
        for place, x in enumerate(tensors(values)):
            self._size += x.numel()
            # Tensors inside vmap and its kin cannot be kept.
            self.incomplete = (
                self.incomplete or self._size > _LIMIT or is_functorch_wrapped_tensor(x)
            )
            if x.layout == torch.strided and not self.incomplete:
                key = self._names[module], side, call, place
                self.nodes[key] = Node(x.detach().clone(), self.sources(x) | fed_by, maker)
                self._sources[x] = frozenset([key])


def tensors(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    return [x for item in (items_of(value) or {}).values() for x in tensors(item)]
