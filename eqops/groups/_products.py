"""Products with fixed tables, which keep their digits whatever the precision settings are."""

import torch
from torch import Tensor

from .._compute.eager import may_round_products


def precise_product(a: Tensor, b: Tensor) -> Tensor:
    """``a @ b``, in float64 where TF32 could round float32. Apple's GPUs have neither."""
    if not may_round_products(a) or a.is_mps:
        return a @ b
    wide = torch.promote_types(a.dtype, torch.float64)
    return (a.to(wide) @ b.to(wide)).to(a.dtype)
