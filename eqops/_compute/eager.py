"""When a faster route than PyTorch's ordinary operators is open.

PyTorch answers some of these questions only under private names. Where one is missing, the answer
is the cautious one, and the ordinary operators do the work.
"""

import torch
from torch import Tensor
from torch.autograd import forward_ad


def is_eager_cpu(x: Tensor) -> bool:
    """Whether work on ``x`` may be cut to fit a cache, or shaped by its values, at no cost.

    That would stall a GPU, and tie a compiled graph to one input.
    """
    return not torch.compiler.is_compiling() and x.is_cpu


def may_be_transformed() -> bool:
    """Whether a transform of ``torch.func``, or a forward-mode derivative, may be under way."""
    try:
        return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0
    except AttributeError:
        return True


def is_vmapped(x: Tensor) -> bool:
    """Whether ``x`` stands for many tensors at once."""
    return not torch.compiler.is_compiling() and torch.func.debug_unwrap(x).ndim > x.ndim


def is_plain_eager(x: Tensor) -> bool:
    """Whether ``x`` is outside compilers, autocast, ``vmap`` and forward-mode derivatives.

    Those have no rules for oneDNN's operators, or for writing into a given tensor.
    """
    if torch.compiler.is_compiling() or torch.is_autocast_enabled(x.device.type):
        return False
    try:
        return not (may_be_transformed() or torch._C._functorch.is_legacy_batchedtensor(x))
    except AttributeError:
        return False


def has_onednn(x: Tensor) -> bool:
    """Whether oneDNN can take this tensor here."""
    return (
        is_plain_eager(x)
        and x.is_cpu
        and x.dtype == torch.float32
        and torch.backends.mkldnn.is_available()
        and bool(torch.backends.mkldnn.enabled)
    )


def may_round_products(x: Tensor) -> bool:
    """Whether float32 matrix products on the device of ``x`` may run in TF32 or bfloat16.

    On a GPU an environment variable can force that, so no setting rules it out.
    """
    if not x.is_cpu or torch.compiler.is_compiling():
        return not x.is_cpu
    return torch.backends.mkldnn.matmul.fp32_precision not in ("none", "ieee")  # type: ignore[attr-defined]
