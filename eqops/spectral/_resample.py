"""Band-limited interpolation between grids."""

import math
from collections.abc import Sequence

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from ..groups import as_irreps, ndim_of
from ._axis import MOST_MATRIX_MODES, along_axes
from ._domain import (
    IMAGE_SIGN,
    Boundary,
    Side,
    at_least_single,
    boundaries,
    check_field,
    grid_shape,
    per_axis,
    planar_form,
    positive_per_axis,
    with_image,
)


class Resample(nn.Module):
    """Sample a field on another grid over the same box, by its Fourier series.

    Waves that the new grid cannot hold are removed, not aliased. Refining and coarsening again
    returns the field. Maps ``(batch, *any shape, irreps.dim)`` to ``(batch, *shape, irreps.dim)``.

    Parameters
    ----------
    irreps : Irreps or str
        The input, and so the output.
    shape : int or sequence of int, optional
        The side of the new cube, or the sides of a grid with one, two or three axes.
    factor : float or sequence of float, optional
        In place of ``shape``, multiply each side by this. The results must be whole numbers. One
        factor is equivariant under Oh on boxes of any shape.
    centred : bool
        Values lie at cell centres, ``(i + 1/2) / n``, so that the layer is equivariant under Oh.
        With ``False`` they lie at ``i / n``, and the symmetries are those about node 0.
    boundary : {"periodic", "wall", "dirichlet", "neumann"}, or one for each axis
        Between walls the series is of cosines, or for ``"dirichlet"`` of sines.
    ndim : int, optional
        2 for fields in a plane. By default the length of ``shape`` or ``factor``, or 3.

    Examples
    --------
    >>> x = torch.randn(1, 6, 6, 6, 3)
    >>> fine = Resample("1o", 15)(x)
    >>> torch.allclose(Resample("1o", 6)(fine), x, atol=1e-5)
    True
    >>> Resample("1o", factor=0.5, ndim=2)(torch.ones(1, 8, 6, 2)).shape
    torch.Size([1, 4, 3, 2])
    """

    maps, keywords, changes_spacing = ("grid", "grid"), (), True

    def __init__(
        self,
        irreps: Irreps | str,
        shape: int | Sequence[int] | None = None,
        *,
        factor: float | Sequence[float] | None = None,
        centred: bool = True,
        boundary: Boundary = "periodic",
        ndim: int | None = None,
    ) -> None:
        super().__init__()
        if (shape is None) == (factor is None):
            raise ValueError(f"Resample got shape={shape} and factor={factor}. Pass one of them.")
        self.irreps_in = self.irreps_out = as_irreps(irreps, None if ndim == 1 else ndim)
        sides = factor if shape is None else shape
        self.ndim = ndim or (len(sides) if isinstance(sides, Sequence) else ndim_of(irreps))
        self.shape = None if shape is None else grid_shape(per_axis(shape, self.ndim, "shape"))
        self.factor = () if factor is None else positive_per_axis(factor, self.ndim, "factor")
        self.centred, self.boundary = centred, boundaries(boundary, self.ndim)
        if not centred and set(self.boundary) != {"periodic"}:
            raise ValueError("Between walls, values lie at cell centres. Leave out centred=False.")
        self._planar = planar_form(self.irreps_in, self.ndim)
        self._planar_width = self._planar.dim

    def forward(self, x: Tensor) -> Tensor:
        planar = x.shape[-1:] == (self._planar_width,)
        check_field(x, self.ndim, self._planar if planar else self.irreps_in)
        y, shape = at_least_single(x), self.shape or self._scaled(tuple(x.shape[1:-1]))
        axes = list(enumerate(shape, 1))
        refining = math.prod(shape) > math.prod(x.shape[1:-1])
        steps = []
        for dim, size in axes[::-1] if refining else axes:  # the slow last axis when it is small
            old, side = x.shape[dim], self.boundary[dim - 1]
            if old != size and max(old, size) > MOST_MATRIX_MODES:
                y = _resampled(y.movedim(dim, -1), size, side, self.centred).movedim(-1, dim)
            elif old != size:
                steps.append((dim, _matrix(old, size, side, self.centred, y.dtype, y.device)))
        with torch.autocast(x.device.type, enabled=False):
            y = along_axes(y, steps)
        return y.contiguous().to(x.dtype)

    def extra_repr(self) -> str:
        size = f"shape={self.shape}" if self.shape else f"factor={self.factor}"
        return f"{self.irreps_in}, {size}"

    def _scaled(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        sides = [n * factor for n, factor in zip(shape, self.factor, strict=True)]
        if any(abs(side - round(side)) > 1e-9 * side for side in sides):
            raise ValueError(
                f"factor={self.factor} takes the grid {shape} to {sides}, which are not whole "
                "numbers. Change the grid or the factor, or pass shape=."
            )
        return grid_shape([round(side) for side in sides])


def _matrix(
    old: int, new: int, side: Side, centred: bool, dtype: torch.dtype, device: torch.device
) -> Tensor:
    return _resampled(torch.eye(old, dtype=dtype, device=device), new, side, centred).T


def _resampled(lines: Tensor, size: int, side: Side, centred: bool) -> Tensor:
    """Along the last axis, by two FFTs."""
    sign = IMAGE_SIGN.get(side, 1)
    x, new = with_image(lines, -1, sign), 2 * size if sign else size
    old = x.shape[-1]
    k = torch.arange(min(old, new) // 2 + 1, dtype=x.dtype, device=x.device)
    shift = (0.5 / new - 0.5 / old) if centred else 0.0
    # At a Nyquist mode the waves +k and -k are one number; elsewhere they are two.
    gain = 1 + (2 * k == new).to(k) - (2 * k == old).to(k) / 2
    spectrum = torch.fft.rfft(x, norm="forward")[..., : k.shape[0]]
    shifted = spectrum * torch.polar(gain, 2 * math.pi * shift * k)
    return torch.fft.irfft(shifted, new, norm="forward")[..., :size]
