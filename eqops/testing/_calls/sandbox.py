"""Finding the modules behind a callable, and leaving them and the random state as they were."""

import functools
import inspect
import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.module import register_module_forward_pre_hook
from torch.nn.parameter import is_lazy

from .._arrays import is_real

Weigh = Callable[[Tensor, str], Tensor]  # from a parameter and its name to a new tensor


class Sandbox(ExitStack):
    """Holds modules in eval mode, and on exit restores their modes, tensors and gradients."""

    def __init__(self, fn: Callable[..., Any], seed: int, random_weights: bool = False) -> None:
        super().__init__()
        self._fn = fn
        self.seed = seed
        self._random = torch.Generator().manual_seed(seed) if random_weights else None
        self._known = dict(_reachable(fn, "", depth=3))
        self._held: dict[nn.Module, bool] = {}  # whether each was in training mode
        self.called: dict[nn.Module, None] = {}
        self._states: dict[nn.Module, _State] = {}
        self._weights: set[Tensor] = set()
        self._device = torch.get_default_device()
        self._devices = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)

    def __enter__(self) -> "Sandbox":
        if self._device.type != "cpu":  # the tester's own small tensors belong on the CPU
            self.enter_context(torch.device("cpu"))
        self.enter_context(torch.inference_mode(False))
        self.enter_context(torch.random.fork_rng(self._devices))
        self.callback(random.setstate, random.getstate())
        self.callback(np.random.set_state, np.random.get_state())
        self.callback(self.reset)
        for module in self._known:
            self._hold(module)
        return self

    @property
    def modules(self) -> list[nn.Module]:
        return list(self._held)

    @property
    def training(self) -> bool:
        """Whether the user had left any module that runs in training mode."""
        return any(self._held.get(module) for module in self.called)

    def running(self) -> AbstractContextManager[Any]:
        """Give the model the user's default device."""
        return nullcontext() if self._device.type == "cpu" else self._device

    @contextmanager
    def discovering(self) -> Iterator[None]:
        """Also hold every module that is called in this block."""

        def notice(module: nn.Module, _: Any) -> None:
            # A copy made inside torch.func.grad is no real tensor, but nothing is written there.
            self._hold(module, copies=not is_wrapped(torch.empty(0, device="cpu")))
            self.called[module] = None

        with register_module_forward_pre_hook(notice):
            yield
        for module in self._held:  # lazy modules have their weights by now
            self._lend_weights(module)
            self._save_buffers(module)

    @contextmanager
    def varied(self, weigh: Weigh | None = None, *, training: bool = False) -> Iterator[None]:
        """Change every weight, or go back to the user's modes: to training if all were in eval."""
        self.reset()
        modes = {m: training and (given or not self.training) for m, given in self._held.items()}
        with ExitStack() as undo:
            undo.callback(setattr, self, "_states", self._states)
            for module in self._held:
                undo.callback(_State(module).restore, fully=True)
            undo.callback(_set_modes, dict.fromkeys(modes, False))
            _set_modes(dict.fromkeys(modes, True))  # a module may cache its weights in eval()
            weights = {w: n for m in self._held for n, w in m.named_parameters(recurse=False)}
            for weight, name in weights.items():
                if weight in self._weights:
                    undo.callback(setattr, weight, "data", weight.data)
                    x = weight.data.clone()
                    weight.data = weigh(x, name) if weigh and is_real(x) and x.numel() else x
            _set_modes(modes)
            self._states = {}
            for module in self._held:
                self._save_buffers(module)
            yield

    def reset(self) -> None:
        """Give the next call the same random numbers and buffers as every other."""
        torch.default_generator.manual_seed(self.seed)
        if self._devices:
            torch.cuda.manual_seed_all(self.seed)
        random.seed(self.seed)
        np.random.seed(self.seed % 2**32)
        for state in self._states.values():
            state.restore()

    def drew_random_numbers(self) -> bool:
        """Whether PyTorch's generator has been used since the last reset."""
        fresh = torch.Generator().manual_seed(self.seed)
        return not torch.equal(torch.get_rng_state(), fresh.get_state())

    def names(self) -> dict[nn.Module, str]:
        """Dotted names within the model, or from the variables that hold several models."""
        used = [m for m in self._known if any(part in self.called for part in m.modules())]
        candidates = list(dict.fromkeys([*used, *self.called]))
        inner = {part for m in candidates for part in m.modules() if part is not m}
        roots = [module for module in candidates if module not in inner]
        names: dict[nn.Module, str] = {}
        for root in roots:
            alone = len(roots) == 1 and any(True for _ in root.children())
            variable = self._known.get(root) or type(root).__name__
            for name, module in root.named_modules(
                prefix="" if alone or root is self._fn else variable
            ):
                names.setdefault(module, name)
        return names

    def _hold(self, root: nn.Module, *, copies: bool = True) -> None:
        if root in self._held:
            return
        fresh = [module for module in root.modules() if module not in self._held]
        for module in fresh:
            self._held[module] = getattr(module, "training", False)
            self.callback(setattr, module, "training", self._held[module])
        for module in fresh * copies:  # some modules work their weights into a cache in eval()
            self._lend_weights(module)
        with suppress(NotImplementedError):  # an exported program has its mode built in
            root.eval()
        for module in fresh * copies:
            self._save_buffers(module)

    def _save_buffers(self, module: nn.Module) -> None:
        buffers: Any = module._buffers.items()  # named_buffers() leaves out those that are None
        if buffers and module not in self._states and not any(is_lazy(x) for _, x in buffers):
            self._states[module] = _State(module)

    def _lend_weights(self, module: nn.Module) -> None:
        for weight in module.parameters(recurse=False):
            free = weight not in self._weights and not is_lazy(weight) and weight.is_leaf
            if free and not (is_wrapped(weight) or weight.is_inference()):
                self._lend(weight)

    def _lend(self, weight: Tensor) -> None:
        """Let the model work on a copy, since it may write to its weights or call backward()."""
        self._weights.add(weight)
        self.callback(setattr, weight, "grad", weight.grad)
        self.callback(setattr, weight, "data", weight.data)
        copy = weight.detach().clone()
        if self._random and is_real(copy) and copy.numel():
            noise = torch.rand(copy.shape, generator=self._random, dtype=copy.dtype, device="cpu")
            copy += (noise.to(copy.device) - 0.5) * (copy.abs().mean().item() or 1.0)
        weight.grad, weight.data = None, copy


def is_wrapped(x: Tensor) -> bool:
    """Whether this tensor lives inside ``vmap``, ``grad`` or another transform of torch.func."""
    return torch.func.debug_unwrap(x, recurse=False) is not x


def _set_modes(modes: dict[nn.Module, bool]) -> None:
    for module, training in modes.items():
        if getattr(module, "training", training) != training:
            with suppress(NotImplementedError):
                module.train(training)


class _State:
    """A module's buffers and attributes, as they are now."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._buffers: dict[str, Any] = dict(module._buffers.items())
        self._attributes = {key: value for key, value in vars(module).items() if key != "training"}
        real = [x for x in self._buffers.values() if x is not None and not is_lazy(x)]
        self._values = [(x, x.detach().clone()) for x in real if x.layout == torch.strided]

    def restore(self, *, fully: bool = False) -> None:
        """Attributes are restored only with a buffer that was replaced, unless ``fully``."""
        now, attributes = self._module._buffers, vars(self._module)
        if fully and isinstance(now, dict):  # a TorchScript module has fixed attributes
            now.clear()
            now.update(self._buffers)
            for name in attributes.keys() - {"training", *self._attributes}:
                del attributes[name]
            attributes.update(self._attributes)
        for name, buffer in self._buffers.items():
            if name in now and now[name] is not buffer:
                now[name] = buffer
                attributes.update(self._attributes)  # a cache's key goes with its value
        for buffer, value in self._values:
            if not torch.equal(buffer, value):
                buffer.data = buffer.data.resize_as_(value).copy_(value)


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
