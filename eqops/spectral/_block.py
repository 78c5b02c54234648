"""The repeating unit of a Fourier neural operator."""

from torch import Tensor, nn

from ..nn import Sequential
from ._domain import Spacing


class FourierBlock(nn.Module):
    r"""A global linear step and a local nonlinear one, each added to what it is given.

    .. math:: h = x + K x, \qquad y = h + N(h)

    The skip connections pass the modes that K cuts off. The block is equivariant under the group
    that both parts share, and keeps the shape ``(batch, *cells, irreps.dim)``. A call passes
    ``spacing=`` and ``conditions=`` to the parts that take them.

    Parameters
    ----------
    conv, pointwise : torch.nn.Module
        K and N. Each must take and return the same irreps.

    Examples
    --------
    >>> import torch
    >>> from eqops.nn import Quadratic
    >>> from eqops.spectral import SteerableSpectralConv
    >>> irreps = "2x0e + 2x1o + 2x1e"
    >>> block = FourierBlock(SteerableSpectralConv(irreps, irreps, 4), Quadratic(irreps, irreps))
    >>> block(torch.ones(1, 8, 8, 8, 14)).shape
    torch.Size([1, 8, 8, 8, 14])
    """

    maps = ("grid", "grid")

    def __init__(self, conv: nn.Module, pointwise: nn.Module) -> None:
        super().__init__()
        self.conv, self.pointwise = (
            part if isinstance(part, Sequential) else Sequential(part) for part in (conv, pointwise)
        )
        self.irreps_in = self.irreps_out = self.conv.irreps_in
        for name, part in (("conv", self.conv), ("pointwise", self.pointwise)):
            if (
                not part.irreps_in.simplify()
                == part.irreps_out.simplify()
                == self.irreps_in.simplify()
            ):
                raise ValueError(
                    f"{name} maps {part.irreps_in} to {part.irreps_out}, but its result is added "
                    f"to {self.irreps_in}. Give both parts those irreps in and out."
                )
        taken = {*self.conv.keywords, *self.pointwise.keywords}
        self.keywords = tuple(name for name in ("conditions", "spacing") if name in taken)

    def forward(
        self, x: Tensor, *, conditions: Tensor | None = None, spacing: Spacing = None
    ) -> Tensor:
        given = {"conditions": conditions, "spacing": spacing}
        for name, value in given.items():
            if value is not None and name not in self.keywords:
                raise TypeError(f"No part of the block takes {name}=. Leave it out, or add one.")
        for part in (self.conv, self.pointwise):
            y = part(x, **{name: v for name, v in given.items() if name in part.keywords})
            if y.shape != x.shape:
                raise ValueError(
                    f"A part of the block maps shape {tuple(x.shape)} to {tuple(y.shape)}, but its "
                    "result is added to its input. Resample outside the block."
                )
            x = x + y
        return x
