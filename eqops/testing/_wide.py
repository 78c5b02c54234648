"""Running any PyTorch code in float64, without converting the model."""

import re
from collections.abc import Iterable
from typing import Any

import torch
from e3nn import o3
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode

_WIDER = dict.fromkeys([torch.float32, torch.float16, torch.bfloat16], torch.float64)
_WIDER[torch.complex64] = torch.complex128


class EagerMode(TorchDispatchMode):
    """Sees every operator, inside TorchScript too."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the default imports the compiler, which takes seconds


class Wide(EagerMode):
    """Widens the arguments and results of every operator, and swaps in e3nn's exact 3j symbols.

    Other constants were rounded before they got here. ``jitter`` rounds them several times worse,
    which shows whether an error is theirs.
    """

    def __init__(self, modules: Iterable[nn.Module], *, jitter: bool = False) -> None:
        super().__init__()
        self.modules = list(modules)
        self.jitter = jitter
        self.symbols = _rounded_symbols(self.modules)
        self.narrow: set[torch.dtype] = set()
        self._attributes: list[dict[str, Any]] = []

    def __enter__(self) -> "Wide":
        self._attributes = [dict(vars(module)) for module in self.modules]
        return super().__enter__()

    def __exit__(self, *details: Any) -> None:
        super().__exit__(*details)
        for module, attributes in zip(self.modules, self._attributes, strict=True):
            vars(module).update(attributes)  # no cache may keep a widened tensor

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = {name: self._widen(value) for name, value in (kwargs or {}).items()}
        return self._widen(op(*self._widen(args), **kwargs))

    def _widen(self, x: Any) -> Any:
        if type(x) in (tuple, list):
            return type(x)(map(self._widen, x))
        if isinstance(x, torch.dtype) and x in _WIDER:
            self.narrow.add(x)
            return _WIDER[x]
        if not isinstance(x, Tensor):
            return x
        if x in self.symbols:
            return self.symbols[x]
        if x.dtype not in _WIDER:
            return x
        wide = x.to(_WIDER[x.dtype])
        if self.jitter and x.layout == torch.strided:
            # Equal magnitudes get equal errors, as they do from rounding.
            wide = wide * (1 + 4 * torch.finfo(x.dtype).eps * (1e9 * wide.abs().frexp()[0]).sin())
        return wide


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
