"""Trading memory for a second evaluation in the backward pass."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.utils.checkpoint import checkpoint

from .eager import may_be_transformed


def recomputed(function: Callable[..., Any], *args: object, uses: Iterable[nn.Module]) -> Any:
    """Call ``function`` keeping none of its inner tensors, which the backward pass makes again.

    ``uses`` lists the modules whose weights it reads. The second call gets the weights of the
    first, even if ``torch.func.functional_call`` has put others back in between.
    """
    if torch.compiler.is_compiling():
        return checkpoint(function, *args, use_reentrant=False)
    if not torch.is_grad_enabled() or may_be_transformed():
        return function(*args)  # torch.func's transforms cannot recompute
    call = _Call(function, uses)
    state: dict[str, Tensor] = {}
    for name, module in call.named_modules():  # each once, or PyTorch restores the wrong tensors
        state.update(module.named_parameters(name, recurse=False, remove_duplicate=False))
        state.update(module.named_buffers(name, recurse=False, remove_duplicate=False))
    pinned = partial(functional_call, call, state, tie_weights=False)
    return checkpoint(lambda *args: pinned(args), *args, use_reentrant=False)


class _Call(nn.Module):
    def __init__(self, function: Callable[..., Any], uses: Iterable[nn.Module]) -> None:
        super().__init__()
        self.forward, self.uses = partial(function), nn.ModuleList(uses)
