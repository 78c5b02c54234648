"""The tensors that enter and leave each module in one call, and which of them feed which."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from .._calls.containers import contents, items_of
from .._calls.sandbox import is_wrapped
from .._calls.wide import ESCAPES, EagerMode

Key = tuple[str, str, int, int]  # the module's name, "in" or "out", its call, the tensor's place
Call = tuple[nn.Module, int]
_LIMIT = 2**26  # values kept from one call


@dataclass(frozen=True)
class Node:
    """A tensor at a module's boundary. ``call`` is the one whose own code computed it."""

    value: Tensor
    parents: frozenset[Key] = frozenset()
    call: Call | None = None

    @property
    def maker(self) -> nn.Module | None:
        return self.call[0] if self.call else None


@dataclass
class _Frame:
    call: Call
    given: dict[Tensor, frozenset[Key]]
    undo: ExitStack = field(default_factory=ExitStack)


class Trace(EagerMode):
    """Nodes are in order of time. Parents are found only while :meth:`following`.

    ``substitutes`` take the place of some modules' inputs.
    """

    def __init__(
        self, names: dict[nn.Module, str], substitutes: dict[Key, Tensor] | None = None
    ) -> None:
        super().__init__()
        self.nodes: dict[Key, Node] = {}
        self.problem: str | None = None
        self.guessed: frozenset[Key] = frozenset()  # parents that were lost outside PyTorch
        self._names = names
        self._substitutes = substitutes or {}
        self._size = 0
        self._calls: Counter[nn.Module] = Counter()
        self._stack: list[_Frame] = []
        self._sources: dict[Tensor, frozenset[Key]] = {}
        self._kept: dict[Tensor, Tensor] = {}
        self._leaves: set[Tensor] = set()
        self._escaped: list[Tensor] = []
        self._busy = False

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = op(*args, **(kwargs or {}))
        if self._busy:
            return result
        given = tensors((args, kwargs))
        self._leaves.update(x for x in given if x.requires_grad and x.is_leaf)
        if op is torch.ops.aten.lift_fresh.default and self._escaped:
            self._enter(result)
        elif sources := self.sources(given):
            for x in tensors(result):
                self._sources[x] = sources
                if x is given[0] and x._base is not None:  # a write to a view
                    self._sources[x._base] = sources | self.sources(x._base)
        return result

    def sources(self, values: Any) -> frozenset[Key]:
        """The latest nodes from which these values were computed."""
        return frozenset().union(*(self._sources.get(x, ()) for x in tensors(values)))

    def escape(self, x: Tensor) -> None:
        if x.is_floating_point() and self.sources(x) and not self._busy:
            self._escaped.append(x)

    @contextmanager
    def following(self) -> Iterator[None]:
        with _Borders(self), self:
            yield

    @contextmanager
    def hooked(self) -> Iterator[None]:
        with ExitStack() as hooks:
            for module in self._names:
                # TorchScript modules refuse these methods, but do run hooks when Python calls them.
                before, after = nn.Module.register_forward_pre_hook, nn.Module.register_forward_hook
                hooks.enter_context(before(module, self._before, with_kwargs=True))
                hooks.enter_context(after(module, self._after, always_call=True))
            yield

    def differentiated(self, outputs: Any, gradients: Any) -> None:
        """A gradient is as equivariant as its function, whatever the backward pass has read."""
        sources = self.sources(outputs)
        for x in tensors(gradients):
            self._sources[x] = sources

    def gradients(self) -> list[Tensor | None]:
        return [x.grad for x in self._leaves]

    def _before(self, module: nn.Module, args: Any, kwargs: Any) -> None:
        frame = _Frame((module, self._calls[module]), {})
        self._calls[module] += 1
        given = held((args, kwargs))
        for place, x in enumerate(given):
            key = self._names[module], "in", frame.call[1], place
            if key in self._substitutes:
                frame.undo.callback(setattr, x, "data", x.data)
                x.data = self._substitutes[key].to(x)
            self._record(key, x, self.sources(x))
        frame.given = {x: self.sources(x) for x in given}
        self._stack.append(frame)

    def _after(self, module: nn.Module, args: Any, result: Any) -> None:
        frame = self._stack[-1]
        results = held(result)
        # A module may also leave its results in the container that it was given.
        known = {*frame.given, *results}
        results += [x for x in held(args) if x not in known]
        # A leaf may call compiled code, in which nothing can be followed.
        leaf = not any(child in self._names for child in module.children())
        fed_by = frozenset().union(*frame.given.values()) if leaf else frozenset()
        for place, x in enumerate(results):
            key = self._names[module], "out", frame.call[1], place
            self._record(key, x, self.sources(x) or fed_by)
        self._stack.pop().undo.close()

    def _enter(self, x: Tensor) -> None:
        """A tensor made from an array or a list comes from the one that it equals, or from any."""
        self._busy = True
        same = [y for y in self._escaped if y.numel() == x.numel() and _agree(x, y)]
        self._busy = False
        if x.is_floating_point() and (same or x.ndim or not self._stack):  # else a constant
            self._sources[x] = self.sources(same or self._escaped)
            self.guessed |= frozenset() if same else self._sources[x]

    def _record(self, key: Key, x: Tensor, parents: frozenset[Key]) -> None:
        if is_wrapped(x):
            self.problem = "tensors inside torch.func transforms cannot be kept"
        if x.layout != torch.strided or self.problem:
            return
        self._busy = True
        # A dict that every module passes on would otherwise be copied, and examined, for each.
        kept = self._kept.get(x)
        if kept is None or kept.shape != x.shape or not torch.equal(kept, x):
            self._kept[x] = kept = x.detach().clone()
            self._size += x.numel()
        self._busy = False
        if self._size > _LIMIT:
            self.problem = f"one call passes more than {_LIMIT:,} values between modules"
        self.nodes[key] = Node(kept, parents, self._stack[-1].call if self._stack else None)
        self._sources[x] = frozenset([key])


class _Borders(TorchFunctionMode):
    """Sees values leave PyTorch, and gradients being taken."""

    def __init__(self, trace: Trace) -> None:
        super().__init__()
        self.trace = trace

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in ESCAPES:
            self.trace.escape(args[0])
        result = func(*args, **(kwargs or {}))
        if func is torch.autograd.grad:
            self.trace.differentiated((args[0], (kwargs or {}).get("grad_outputs")), result)
        elif func in (Tensor.backward, torch.autograd.backward):
            self.trace.differentiated(args[0], self.trace.gradients())
        return result


def _agree(x: Tensor, y: Tensor) -> bool:
    return torch.allclose(x.flatten().double().cpu(), y.flatten().double().cpu(), atol=0)


def tensors(value: Any) -> list[Tensor]:
    if isinstance(value, Tensor):
        return [value]
    return [x for item in (items_of(value) or {}).values() for x in tensors(item)]


def held(value: Any) -> list[Tensor]:
    """The tensors in containers, and in the plain objects that some libraries wrap them in."""
    return [x for _, x in contents(value, 1, private=True) if isinstance(x, Tensor)]
