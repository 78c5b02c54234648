"""Fixed tensors that follow a module's device and dtype without losing digits."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn


class Constant(nn.Module):
    """A fixed real tensor, kept out of ``state_dict`` and read as ``.value``.

    An ordinary buffer is rounded to float32 once and stays so after ``.double()``. This one is
    rounded anew from its float64 original whenever the module is converted.

    Examples
    --------
    >>> third = Constant(torch.tensor(1 / 3, dtype=torch.float64))
    >>> third.value.dtype, third.double().value.item() == 1 / 3
    (torch.float32, True)
    """

    value: Tensor

    def __init__(self, value: Tensor) -> None:
        super().__init__()
        self._exact = value.detach().to("cpu", torch.float64)
        value = value.to(torch.get_default_device(), torch.get_default_dtype())
        self.register_buffer("value", value, persistent=False)

    def like(self, x: Tensor) -> Tensor:
        """The value in the dtype of ``x`` and on its device, with all the digits that it holds."""
        wider = x.dtype == torch.float64 and self.value.dtype != x.dtype
        return (self._exact if wider else self.value).to(x.device, x.dtype)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        super()._apply(fn, recurse)
        self.value = self._exact.to(self.value, copy=True)
        return self
