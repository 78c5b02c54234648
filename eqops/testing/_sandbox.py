"""Finding the modules behind a callable, and leaving them and the random state as they were."""

import functools
import inspect
import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.nn.parameter import is_lazy

Saved = dict[tuple[nn.Module, str], tuple[torch.Tensor, torch.Tensor]]


class Sandbox(ExitStack):
    """Holds modules in eval mode, and on exit restores their modes, tensors and gradients."""

    def __init__(self, fn: Callable[..., Any], seed: int) -> None:
        super().__init__()
        self._fn = fn
        self._seed = seed
        self._known = dict(_reachable(fn, "", depth=3))
        self._held: dict[nn.Module, None] = {}
        self._called: dict[nn.Module, None] = {}
        self._buffers: Saved = {}
        self._weights: Saved = {}
        self._devices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)

    def __enter__(self) -> "Sandbox":
        self.enter_context(torch.inference_mode(False))
        self.enter_context(torch.random.fork_rng(self._devices))
        self.callback(random.setstate, random.getstate())
        self.callback(np.random.set_state, np.random.get_state())
        self.callback(_restore, self._buffers)
        self.callback(_restore, self._weights)
        for module in self._known:
            self._hold(module)
        return self

    @contextmanager
    def discovering(self) -> Iterator[None]:
        """Also take hold of every module that is called in this block."""

        def notice(module: nn.Module, _: Any) -> None:
            self._hold(module)
            self._called[module] = None

        with register_module_forward_pre_hook(notice):
            yield
        for module in self._called:  # lazy modules have their weights by now
            self._save_tensors(module)

    def reset(self) -> None:
        """Give the next call the same random numbers and buffers as every other."""
        torch.default_generator.manual_seed(self._seed)
        if self._devices:
            torch.cuda.manual_seed_all(self._seed)
        random.seed(self._seed)
        np.random.seed(self._seed % 2**32)
        _restore(self._buffers)

    def names(self) -> dict[nn.Module, str]:
        """Dotted names within the model, or from the variables that hold several models."""
        used = [m for m in self._known if any(part in self._called for part in m.modules())]
        candidates = list(dict.fromkeys([*used, *self._called]))
        inner = {part for m in candidates for part in m.modules() if part is not m}
        roots = [module for module in candidates if module not in inner]
        names: dict[nn.Module, str] = {}
        for root in roots:
            own = root is self._fn or len(roots) == 1
            prefix = "" if own else self._known.get(root) or type(root).__name__
            for name, module in root.named_modules(prefix=prefix):
                names.setdefault(module, name)
        return names

    @property
    def modules(self) -> list[nn.Module]:
        return list(self._held)

    def _hold(self, root: nn.Module) -> None:
        if root in self._held:
            return
        for module in root.modules():
            if module not in self._held:
                self._held[module] = None
                self.callback(setattr, module, "training", module.training)
                self._save_tensors(module)
        with suppress(NotImplementedError):  # an exported program has its mode built in
            root.eval()

    def _save_tensors(self, module: nn.Module) -> None:
        for saved, tensors in (
            (self._buffers, module.named_buffers(recurse=False)),
            (self._weights, module.named_parameters(recurse=False)),
        ):
            for name, tensor in tensors:
                if (module, name) in saved or is_lazy(tensor) or tensor.layout != torch.strided:
                    continue
                saved[module, name] = tensor, tensor.detach().clone()
                if saved is self._weights:  # the model may call backward()
                    self.callback(setattr, tensor, "grad", tensor.grad)
                    tensor.grad = None


def _restore(saved: Saved) -> None:
    for (module, name), (tensor, original) in saved.items():
        if getattr(module, name, None) is not tensor:
            setattr(module, name, tensor)
        if not torch.equal(tensor, original):
            tensor.data = original.clone()


def _reachable(value: Any, name: str, depth: int) -> Iterator[tuple[nn.Module, str]]:
    """The modules that a callable refers to, each with the name of its variable."""
    if isinstance(value, nn.Module):
        yield value, name
        return
    children: dict[str, Any] = {}
    if isinstance(value, functools.partial):
        children = {name: value.func, **value.keywords}
        children |= {f"args.{i}": item for i, item in enumerate(value.args)}
    elif inspect.ismethod(value):
        children = {name: value.__self__}
    elif inspect.isfunction(value):
        code = value.__code__
        children = {key: value.__globals__.get(key) for key in code.co_names}
        for key, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
            with suppress(ValueError):  # the variable has no value yet
                children[key] = cell.cell_contents
    elif isinstance(value, list | tuple | dict) and len(value) <= 64:
        items = value.items() if isinstance(value, dict) else enumerate(value)
        children = {f"{name}.{key}": item for key, item in items}
    elif not isinstance(value, type) and not inspect.ismodule(value):
        children = getattr(value, "__dict__", {})
    if depth:
        for key, child in list(children.items()):
            yield from _reachable(child, key, depth - 1)
