"""Running any PyTorch code in float64, without converting the model."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

import torch
from e3nn import o3
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

_WIDER = dict.fromkeys([torch.float32, torch.float16, torch.bfloat16], torch.float64)
_WIDER[torch.complex64] = torch.complex128
_CASTS = {Tensor.float: torch.float32, Tensor.half: torch.float16, Tensor.bfloat16: torch.bfloat16}
_FROM_DATA = (torch.tensor, torch.as_tensor, torch.asarray, Tensor.new_tensor)
ESCAPES = {
    getattr(Tensor, name)
    for name in ("numpy", "tolist", "item", "__array__", "__dlpack__", "__float__")
}


class EagerMode(TorchDispatchMode):
    """Sees every operator, inside TorchScript too."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default imports the compiler, which takes seconds


class Wide(EagerMode):
    """Widens the modules' tensors, and the arguments and results of every operator.

    e3nn's 3j symbols are rebuilt in float64. Other constants were rounded before they got
    here: ``jitter`` rounds them several times worse, which shows whether they cause an error.
    Intercepting operators is slow, so it ends after a call in which it changed nothing.
    """

    def __init__(self, modules: Iterable[nn.Module], *, jitter: bool = False) -> None:
        super().__init__()
        self.modules = list(modules)
        self.jitter = jitter
        self.symbols = _rounded_symbols(self.modules)
        self.narrow: set[torch.dtype] = set()
        self.escaped = False  # whether an array has left PyTorch, where nothing can be widened
        self._count = 0  # of tensors and dtypes widened
        self._needed = False
        self._intercepts = True
        buffers = [x for module in self.modules for x in module.buffers(recurse=False)]
        self.converted = {x for x in buffers if x not in self.symbols and _was_float32(x)}

    @contextmanager
    def running(self) -> Iterator[None]:
        # Some functions compare dtypes before any operator runs, so stored tensors change too.
        stored = {x for m in self.modules for x in (*m.parameters(False), *m.buffers(False))}
        with ExitStack() as undo:
            for module in self.modules:  # no cache may keep a widened tensor
                undo.callback(vars(module).update, dict(vars(module)))
            for x in stored:
                if x.is_leaf and x.layout == torch.strided and not x.is_inference():
                    self._swap(x, undo)
            undo.callback(torch.set_default_dtype, torch.get_default_dtype())
            torch.set_default_dtype(torch.float64)
            with _Functions(self), self if self._intercepts else nullcontext():
                yield
            self._intercepts = self._needed

    def insist(self) -> bool:
        """Intercept every operator from now on, and say whether that is new."""
        was, self._intercepts, self._needed = self._intercepts, True, True
        return not was

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        count = self._count
        result = self.widen(op(*self.widen(args), **(self.widen(kwargs) if kwargs else {})))
        self._needed |= self._count > count
        return result

    def widen(self, x: Any) -> Any:
        if isinstance(x, Tensor):
            if x.dtype not in _WIDER:
                return x
            self._count += x.ndim > 0  # a number is promoted by what it meets
            return self._rough(x.to(_WIDER[x.dtype]), x.dtype)
        if type(x) in (tuple, list):
            return type(x)(map(self.widen, x))
        if type(x) is dict:
            return {name: self.widen(value) for name, value in x.items()}
        if isinstance(x, torch.dtype) and x in _WIDER:
            self._count += 1
            self.narrow.add(x)
            return _WIDER[x]
        return x

    def _swap(self, x: Tensor, undo: ExitStack) -> None:
        if x in self.symbols:
            wide = self.symbols[x]
        elif x in self.converted:
            wide = self._rough(x.data, torch.float32)
        elif x.dtype in _WIDER:
            wide = self.widen(x.data)
        else:
            return
        self.narrow |= {x.dtype} & _WIDER.keys()
        undo.callback(setattr, x, "data", x.data)
        undo.callback(setattr, x, "grad", None)
        x.grad, x.data = None, wide

    def _rough(self, wide: Tensor, dtype: torch.dtype) -> Tensor:
        if not self.jitter or wide.layout != torch.strided:
            return wide
        # Equal magnitudes get equal errors, as they do from rounding, and round numbers get none.
        mantissa = wide.detach().abs().frexp()[0]
        error = (1e9 * mantissa).sin().nan_to_num() * ((32 * mantissa).frac() != 0)
        return wide * (1 + 4 * torch.finfo(dtype).eps * error)


class _Functions(TorchFunctionMode):
    """Covers what happens above the operators: checks of dtypes, and tensors made from data."""

    def __init__(self, wide: Wide) -> None:
        super().__init__()
        self.wide = wide

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self.wide.escaped |= func in ESCAPES and args[0].is_floating_point() and args[0].ndim > 0
        if func in _CASTS:
            self.wide.narrow.add(_CASTS[func])
            return args[0].double()
        if func in (Tensor.to, Tensor.type):
            args = tuple(self.wide.widen(x) if isinstance(x, torch.dtype) else x for x in args)
        if kwargs.get("dtype") is not None and func is not Tensor.view:
            kwargs = {**kwargs, "dtype": self.wide.widen(kwargs["dtype"])}
        elif func in _FROM_DATA:
            dtype = self.wide.widen(func(*args, **kwargs).dtype)
            kwargs = {**kwargs, "dtype": dtype}
        try:
            return func(*args, **kwargs)
        except RuntimeError:
            return func(*self.wide.widen(args), **self.wide.widen(kwargs))


def _was_float32(x: Tensor) -> bool:
    """Whether this is a constant that ``.double()`` converted, and that had been rounded."""
    if x.dtype != torch.float64 or x.layout != torch.strided:
        return False
    return torch.equal(x.float().double(), x) and not torch.equal(x.half().double(), x)


def _rounded_symbols(modules: list[nn.Module]) -> dict[Tensor, Tensor]:
    """e3nn builds these in the default dtype, and ``.double()`` cannot bring the digits back."""
    symbols = {}
    for module in modules:
        for name, buffer in module.named_buffers(recurse=False):
            if degrees := re.fullmatch(r"(?:_w3j|cg)_(\d+)_(\d+)_(\d+)", name):
                exact = o3.wigner_3j(*map(int, degrees.groups()), dtype=torch.float64)
                exact = exact.to(buffer.device)
                if exact.shape == buffer.shape and 0 < (exact - buffer).abs().max() < 1e-7:
                    symbols[buffer] = exact
    return symbols
