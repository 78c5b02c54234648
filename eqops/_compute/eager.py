"""When a faster route than PyTorch's ordinary operators is open."""

import torch
from torch import Tensor
from torch.autograd import forward_ad


def is_eager_cpu(x: Tensor) -> bool:
    """Whether work on ``x`` may be cut to fit a cache, or shaped by its values, at no cost.

    That would stall a GPU, and tie a compiled graph to one input.
    """
    return not torch.compiler.is_compiling() and x.is_cpu


def is_plain_eager(x: Tensor) -> bool:
    """Whether ``x`` is outside compilers, autocast, ``vmap`` and forward-mode derivatives.

    Those have no rules for oneDNN's operators, or for writing into a given tensor.
    """
    return not (
        torch.compiler.is_compiling()
        or torch.is_autocast_enabled(x.device.type)
        or torch._C._are_functorch_transforms_active()
        or torch._C._functorch.is_legacy_batchedtensor(x)
        or forward_ad._current_level >= 0
    )


def has_onednn(x: Tensor) -> bool:
    """Whether oneDNN can take this tensor here."""
    return (
        is_plain_eager(x)
        and x.is_cpu
        and x.dtype == torch.float32
        and torch.backends.mkldnn.is_available()
        and bool(torch.backends.mkldnn.enabled)
    )
