"""Band-limited interpolation between grids."""

import math
from collections.abc import Sequence

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._checks import check_width
from ._axis import MOST_MATRIX_MODES, along_axis
from ._modes import at_least_single, check_field, grid_shape


class Resample(nn.Module):
    """Sample a periodic field on another grid over the same box, by its Fourier series.

    Waves that the new grid cannot hold are removed, not aliased. Refining and coarsening again
    returns the field. Maps ``(batch, *any shape, irreps.dim)`` to ``(batch, *shape, irreps.dim)``.

    Parameters
    ----------
    irreps : Irreps or str
        The input, and so the output.
    shape : int or sequence of int
        The side of the new cube, or the sides of a grid with one, two or three axes.
    centred : bool
        Values lie at cell centres, ``(i + 1/2) / n``, so that the layer is exact under Oh between
        cubes. With ``False`` they lie at ``i / n``, and the symmetries are those about node 0.

    Examples
    --------
    >>> x = torch.randn(1, 6, 6, 6, 3)
    >>> fine = Resample("1o", 15)(x)
    >>> torch.allclose(Resample("1o", 6)(fine), x, atol=1e-5)
    True
    """

    def __init__(
        self, irreps: Irreps | str, shape: int | Sequence[int], *, centred: bool = True
    ) -> None:
        super().__init__()
        self.irreps_in = self.irreps_out = Irreps(irreps)
        self.shape, self.centred = grid_shape(shape), centred

    def forward(self, x: Tensor) -> Tensor:
        check_field(x, len(self.shape))
        check_width(x, self.irreps_in, "The field")
        y = at_least_single(x)
        axes = list(enumerate(self.shape, 1))
        refining = math.prod(self.shape) > math.prod(x.shape[1:-1])
        for dim, size in axes[::-1] if refining else axes:  # the slow last axis when it is small
            if y.shape[dim] != size:
                y = self._resample_axis(y, dim, size)
        return y.contiguous().to(x.dtype)

    def extra_repr(self) -> str:
        return f"{self.irreps_in}, shape={self.shape}"

    def _resample_axis(self, x: Tensor, dim: int, new: int) -> Tensor:
        if max(x.shape[dim], new) > MOST_MATRIX_MODES:
            return self._resample_lines(x.movedim(dim, -1), new).movedim(-1, dim)
        impulses = torch.eye(x.shape[dim], dtype=x.dtype, device=x.device)
        with torch.autocast(x.device.type, enabled=False):
            return along_axis(x, dim, self._resample_lines(impulses, new).T)

    def _resample_lines(self, x: Tensor, new: int) -> Tensor:
        old = x.shape[-1]
        k = torch.arange(min(old, new) // 2 + 1, dtype=x.dtype, device=x.device)
        shift = (0.5 / new - 0.5 / old) if self.centred else 0.0
        # At a Nyquist mode the waves +k and -k are one number; elsewhere they are two.
        gain = 1 + (2 * k == new).to(k) - (2 * k == old).to(k) / 2
        spectrum = torch.fft.rfft(x, norm="forward")[..., : k.shape[0]]
        turned = spectrum * torch.polar(gain, 2 * math.pi * shift * k)
        return torch.fft.irfft(turned, new, norm="forward")
