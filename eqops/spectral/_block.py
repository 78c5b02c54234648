"""The repeating unit of a Fourier neural operator."""

from typing import Any

from torch import Tensor, nn

from ..nn import Sequential


class FourierBlock(nn.Module):
    r"""A global linear step and a local nonlinear one, each added to what it is given.

    .. math:: h = x + K x, \qquad y = h + N(h)

    The sums carry the modes that K cuts off. The block is exact under the group that both parts
    share, and keeps the shape ``(batch, X, Y, Z, irreps.dim)``. A call passes ``spacing=``
    to K and ``conditions=`` to N.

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

    def forward(
        self, x: Tensor, *, conditions: Tensor | None = None, spacing: float | None = None
    ) -> Tensor:
        x = x + self.conv(x, **_given(spacing=spacing))
        return x + self.pointwise(x, **_given(conditions=conditions))


def _given(**keywords: Any) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}
