"""Matrix products, with a CPU's widest instructions.

PyTorch gives them to MKL, which leaves AVX-512 unused on AMD's processors, and takes twice as
long as oneDNN there. The one way to oneDNN is to allow it bfloat16 arithmetic, which it takes up
only on processors with matrix units. After ``tune_process``, that is allowed for the length of one
product, and only where the result is seen to keep all the digits of float32.
"""

from functools import cache
from typing import Any

import torch
from torch import Tensor

from . import process
from .eager import has_onednn

_SETTINGS: Any = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
_LEAST_PRODUCTS = 2**22  # multiplications that repay the code generated for each new shape


def matmul(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    """The product of two matrices, or of two equal batches. ``out`` is for use without gradients.

    oneDNN generates code for each new shape, so this is for shapes that recur.
    """
    if not _suits_onednn(a, b):
        return torch.matmul(a, b, out=out)
    tracked = torch.is_grad_enabled() and (a.requires_grad or b.requires_grad)
    return _Product.apply(a, b) if tracked else _by_onednn(a, b, out)


def _suits_onednn(a: Tensor, b: Tensor) -> bool:
    return (
        process.tuned
        and has_onednn(a)
        and has_onednn(b)
        and a.numel() * b.shape[-1] >= _LEAST_PRODUCTS
        and _SETTINGS.fp32_precision == "none"  # a caller's own choice stands
        and _keeps_float32()
    )


@cache
def _keeps_float32() -> bool:
    has_matrix_units = getattr(torch.cpu, "_is_amx_tile_supported", lambda: True)
    if torch.backends.cpu.get_cpu_capability() != "AVX512" or has_matrix_units():
        return False
    x = torch.full((2, 128, 128), 1 + 2**-12, dtype=torch.float32, device="cpu")
    return bool((_by_onednn(x, torch.ones_like(x)) == 128 * x).all())


def _by_onednn(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    try:
        _SETTINGS.fp32_precision = "bf16"
        return torch.matmul(a, b, out=out)
    finally:
        _SETTINGS.fp32_precision = "none"


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        for_a, for_b = ctx.needs_input_grad  # each is needed only for the other's gradient
        ctx.save_for_backward(a if for_b else None, b if for_a else None)
        ctx.by_columns = a.stride(-1) != 1
        return _by_onednn(a, b)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        a, b = ctx.saved_tensors
        grad_a = None
        if b is not None:  # in the layout of a, or whatever made a would have to transpose it
            grad_a = matmul(b, grad.mT).mT if ctx.by_columns else matmul(grad, b.mT)
        return grad_a, None if a is None else matmul(a.mT, grad)
