"""Vector calculus on fields in a plane or in space, periodic or between walls."""

import math

import torch
from e3nn.o3 import Irrep, Irreps
from torch import Tensor, nn

from ..groups import as_irreps, harmonic_irrep, irreps_to_tensor, ndim_of, tensor_to_irreps
from ..groups._products import precise_product
from ._axis import Map
from ._derivatives import differentiate
from ._domain import (
    IMAGE_SIGN,
    Boundary,
    Side,
    Spacing,
    at_least_single,
    boundaries,
    cell_sizes,
    check_field,
    with_image,
)
from ._modes import frequencies

Part = tuple[Irreps, Tensor]  # what a part of the input gives, and its table (output, input, axis)


class _Operator(nn.Module):
    """A fixed linear operator on fields."""

    maps, keywords = ("grid", "grid"), ("spacing",)
    _default = "0e"

    def __init__(
        self,
        irreps: Irreps | str | None = None,
        *,
        spacing: Spacing = None,
        boundary: Boundary = "periodic",
        ndim: int | None = None,
    ) -> None:
        super().__init__()
        irreps = self._default if irreps is None else irreps
        self.ndim = ndim_of(irreps, ndim=ndim)
        self.irreps_in = self.irreps_out = as_irreps(irreps, self.ndim)
        self.spacing, self.boundary = spacing, boundaries(boundary, self.ndim)
        cell_sizes((1,) * self.ndim, spacing)
        self._set_up()

    def forward(self, x: Tensor, *, spacing: Spacing = None) -> Tensor:
        """Apply to a field whose cells have the sides ``spacing``, by default the layer's own."""
        check_field(x, self.ndim, self.irreps_in)
        steps = cell_sizes(tuple(x.shape[1:-1]), self.spacing if spacing is None else spacing)
        return self._apply_to(at_least_single(x), steps).contiguous().to(x.dtype)

    def extra_repr(self) -> str:
        return f"{self.irreps_in} -> {self.irreps_out}"

    def _set_up(self) -> None:
        """Check the irreps and the boundary, and set ``irreps_out``."""

    def _apply_to(self, x: Tensor, steps: tuple[float, ...]) -> Tensor:
        raise NotImplementedError

    def _copies(self, allowed: str, remedy: str = "Slice those out") -> list[Irrep]:
        """Each irrep of the input, which must be among the ``allowed`` ones."""
        copies = [irrep for count, irrep in self.irreps_in for _ in range(count)]
        if not copies or any(irrep not in Irreps(allowed) for irrep in copies):
            raise ValueError(
                f"{type(self).__name__} does not apply to the irreps '{self.irreps_in}': in "
                f"{self.ndim}D each must be one of {allowed.replace(' +', ',')}. {remedy}, or use "
                "a SteerableSpectralConv."
            )
        return copies


class _FirstDerivative(_Operator):
    """Each part of the input has a table of its partial derivatives."""

    def _parts(self) -> list[Part]:
        raise NotImplementedError

    def _set_up(self) -> None:
        with torch.device("cpu"):
            outputs, tables = zip(*self._parts(), strict=True)
        self.irreps_out = as_irreps(sum(outputs, Irreps("")), self.ndim).simplify()
        # Not buffers: with no weights to follow, the precision is that of each input.
        blocks = [torch.block_diag(*(t[..., axis] for t in tables)) for axis in range(self.ndim)]
        self._used = [block.any(0).nonzero()[:, 0].tolist() for block in blocks]
        table = torch.cat([b[:, used] for b, used in zip(blocks, self._used, strict=True)], 1)
        self._table = None if table.equal(torch.eye(len(table)).to(table)) else table

    def _apply_to(self, x: Tensor, steps: tuple[float, ...]) -> Tensor:
        channels, partials = x.movedim(-1, 0).contiguous(), []
        for dim, (used, h, side) in enumerate(
            zip(self._used, steps, self.boundary, strict=True), 2
        ):
            needed = channels if len(used) == x.shape[-1] else channels[used]
            partials.append(differentiate(needed, dim, h, side, 1))
        if self._table is None:  # the gradient of one scalar
            planes = [each.squeeze(0) for each in partials]
            if self.ndim == 2:  # five times as fast as stacking
                return torch.view_as_real(torch.complex(*planes))
            return torch.stack(planes, -1)
        rows = precise_product(torch.cat(partials).flatten(1).T, self._table.T.to(x))
        return rows.view(*x.shape[:-1], -1)


class Gradient(_FirstDerivative):
    r"""The gradient of each scalar or vector of a field.

    A scalar gives :math:`\partial_j f` as ``1o``. A vector gives :math:`\partial_j v_i` as
    ``0e + 1e + 2e``, which ``irreps_to_tensor`` converts to the matrix with row i and column j.

    Like the other fixed operators, it is equivariant under the symmetries of the box and maps
    ``(batch, *cells, irreps_in.dim)`` to ``(batch, *cells, irreps_out.dim)``.

    Parameters
    ----------
    irreps : Irreps or str
        The input; ``0e`` by default.
    spacing : float or sequence of float, optional
        The sides of a cell, which a call can override. By default the box's longest side is 1.
    boundary : {"periodic", "wall", "dirichlet", "neumann"}, or one for each axis
        Walls lie half a cell beyond the outer values. ``"wall"`` assumes no condition there, and
        takes sixth-order finite differences. With ``"dirichlet"`` each component of the input is
        a sine series, and with ``"neumann"`` a cosine series.
    ndim : int, optional
        2 for fields in a plane, where ``1o`` has two components.

    Examples
    --------
    >>> wave = torch.sin(torch.arange(8) * torch.pi / 4).view(1, 8, 1, 1, 1)
    >>> Gradient(spacing=torch.pi / 4)(wave)[0, 0, 0, 0].abs()
    tensor([1.0000, 0.0000, 0.0000])
    >>> Gradient("1o").irreps_out, Gradient("1o", ndim=2).irreps_out
    (1x0e+1x1e+1x2e, 1x0e+1x0o+1x2e)
    """

    def _parts(self) -> list[Part]:
        n = self.ndim
        eye = torch.eye(n * n, dtype=torch.float64)
        tables = eye[:n, None, :n], tensor_to_irreps(eye.view(n, n, n, n)).movedim(-1, 0)
        if n == 2:
            copies = self._copies("0e + 1o", "For 0o, Curl gives the rotated gradient")
        else:
            copies = self._copies("0e + 0o + 1o + 1e")
        return [(Irreps(list(ir * harmonic_irrep(1, n))), tables[ir.l]) for ir in copies]


class Divergence(_FirstDerivative):
    r"""The divergence :math:`\partial_j v_j` of vectors, or :math:`\partial_j T_{ij}` of a tensor.

    A tensor is ``0e + 2e`` or ``0e + 1e + 2e``; the default is ``1o``. The other parameters are as
    for :class:`Gradient`.

    Examples
    --------
    >>> Divergence().irreps_out, Divergence("0e + 2e").irreps_out
    (1x0e, 1x1o)
    """

    _default = "1o"

    def _parts(self) -> list[Part]:
        if self.irreps_in in [as_irreps(t, self.ndim) for t in ("0e + 2e", "0e + 1e + 2e")]:
            eye = torch.eye(self.irreps_in.dim, dtype=torch.float64)
            return [(Irreps("1o"), irreps_to_tensor(eye, ndim=self.ndim).transpose(0, 1))]
        table = torch.eye(self.ndim, dtype=torch.float64)[None]
        return [(Irreps(Irrep(0, -ir.p)), table) for ir in self._copies("1o + 1e")]


class Curl(_FirstDerivative):
    r"""The curl :math:`\nabla \times v` of each vector, which has the opposite parity.

    In a plane, a velocity ``1o`` gives its vorticity ``0o``, and a stream function ``0o`` gives
    the velocity :math:`(\partial_y \psi, -\partial_x \psi)`. The default is ``1o``. The other
    parameters are as for :class:`Gradient`.

    Examples
    --------
    >>> Curl().irreps_out, Curl("2x1e").irreps_out, Curl(ndim=2).irreps_out
    (1x1e, 2x1o, 1x0o)
    """

    _default = "1o"

    def _parts(self) -> list[Part]:
        eye = torch.eye(3, dtype=torch.float64)
        table = torch.linalg.cross(eye[None], eye[:, None]).movedim(-1, 0)
        if self.ndim == 3:
            return [(Irreps(Irrep(1, -ir.p)), table) for ir in self._copies("1o + 1e")]
        parts = (Irreps("1o"), table[:2, 2:, :2]), (Irreps("0o"), table[2:, :2, :2])
        return [parts[ir.l] for ir in self._copies("1o + 0o")]


class Laplacian(_Operator):
    r"""The Laplacian :math:`\nabla^2` of each component of a field of any irreps.

    The parameters are as for :class:`Gradient`.

    Examples
    --------
    >>> wave = torch.tensor([1.0, 0, -1, 0]).view(1, 4, 1, 1, 1)
    >>> Laplacian(spacing=torch.pi / 4)(wave)[0, 0].item()
    -4.0
    """

    def _apply_to(self, x: Tensor, steps: tuple[float, ...]) -> Tensor:
        if "wall" not in self.boundary:
            return _filtered(x, steps, self.boundary, torch.neg)
        axes = enumerate(zip(steps, self.boundary, strict=True), 1)
        first, *rest = (differentiate(x, dim, h, side, 2) for dim, (h, side) in axes)
        return sum(rest, first)


class InverseLaplacian(_Operator):
    r"""The solution u of :math:`\nabla^2 u = f`, for each component.

    u is zero on ``"dirichlet"`` walls, and has no normal derivative on ``"neumann"`` ones. Without
    a Dirichlet wall the mean of f is removed, and u has none. The other parameters are as for
    :class:`Gradient`.

    Examples
    --------
    >>> f = torch.randn(1, 6, 5, 4, 1)
    >>> torch.allclose(Laplacian()(InverseLaplacian()(f)), f - f.mean(), atol=1e-5)
    True
    """

    def _set_up(self) -> None:
        if "wall" in self.boundary:
            raise ValueError(
                "boundary='wall' states no condition, but Poisson's equation needs one. Pass "
                "'dirichlet' for a solution that is zero there, or 'neumann' for no flux."
            )

    def _apply_to(self, x: Tensor, steps: tuple[float, ...]) -> Tensor:
        return _filtered(x, steps, self.boundary, lambda squared: -_reciprocal(squared))


class LerayProjection(_Operator):
    r"""The part of each vector field that has no divergence, and no flow through a ``"wall"``.

    .. math:: \hat v \mapsto \hat v - k\, (k \cdot \hat v) / |k|^2

    The mean along periodic axes is kept. The default is ``1o``. The other parameters are as for
    :class:`Gradient`.

    Examples
    --------
    >>> v = LerayProjection()(torch.randn(1, 8, 8, 8, 3))
    >>> bool(Divergence()(v).abs().max() < 1e-4)
    True
    """

    _default = "1o"

    def _set_up(self) -> None:
        self._copies("1o + 1e")
        if not set(self.boundary) <= {"periodic", "wall"}:
            raise ValueError(
                f"boundary={self.boundary} sets every component, but a projection can only stop "
                "the flow through a wall. Pass 'wall' or 'periodic' for each axis."
            )

    def _apply_to(self, x: Tensor, steps: tuple[float, ...]) -> Tensor:
        period, component = x, torch.arange(x.shape[-1], device=x.device) % self.ndim
        for axis, side in enumerate(self.boundary):
            if side == "wall":  # the normal component is odd, and the others are even
                period = with_image(period, axis + 1, 1 - 2 * (component == axis))
                period = _without_nyquist(period, axis + 1)
        spectrum, k = _transform(period, steps, signed=True)
        v = spectrum.unflatten(1, (-1, self.ndim))
        along = (v * k).sum(2, keepdim=True) * _reciprocal(k.square().sum(0))
        return _inverse((v - along * k).flatten(1, 2), period.shape, x.shape)


def _filtered(x: Tensor, steps: tuple[float, ...], sides: tuple[Side, ...], factor: Map) -> Tensor:
    """Multiply each mode by a function of its squared wavenumber."""
    period = x
    for dim, side in enumerate(sides, 1):
        period = with_image(period, dim, IMAGE_SIGN[side])
    spectrum, k = _transform(period, steps, signed=False)
    return _inverse(spectrum * factor(k.square().sum(0)), period.shape, x.shape)


def _transform(x: Tensor, steps: tuple[float, ...], signed: bool) -> tuple[Tensor, Tensor]:
    """The spectrum ``(batch, channels, *modes)``, and the angular wavevectors ``(ndim, *modes)``.

    A Nyquist component has no sign, so it is zero in ``signed`` wavevectors.
    """
    axes = []
    for n, h in zip(x.shape[1:-1], steps, strict=True):
        f = frequencies(n, x.device)
        axes.append((f * (2 * f != -n) if signed else f).to(x.dtype) * (math.tau / (n * h)))
    axes[-1] = axes[-1][: x.shape[-2] // 2 + 1]
    spectrum = torch.fft.rfftn(x.movedim(-1, 1), dim=tuple(range(2, x.ndim)))
    return spectrum, torch.stack(torch.meshgrid(*axes, indexing="ij"))


def _inverse(spectrum: Tensor, period: torch.Size, crop: torch.Size) -> Tensor:
    y = torch.fft.irfftn(spectrum, period[1:-1]).movedim(1, -1)
    return y[tuple(slice(n) for n in crop[:-1])]


def _without_nyquist(x: Tensor, dim: int) -> Tensor:
    """Remove the wave that alternates from cell to cell, whose divergence no cell's centre sees."""
    pairs = x.unflatten(dim, (-1, 2))
    means = pairs.mean(dim, keepdim=True)
    return (pairs - (means - means.flip(dim + 1)) / 2).flatten(dim, dim + 1)


def _reciprocal(x: Tensor) -> Tensor:
    return torch.where(x > 0, 1 / x, 0)
