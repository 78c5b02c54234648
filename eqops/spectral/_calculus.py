"""Vector calculus on periodic fields, exact for every wave that the grid resolves."""

import math

import torch
from e3nn.o3 import Irrep, Irreps
from torch import Tensor, nn

from .._checks import check_width
from ..groups import irreps_to_tensor, tensor_to_irreps
from ._modes import at_least_single, cell_size, check_field, check_positive, frequencies

_AXES = (-3, -2, -1)


class _Multiplier(nn.Module):
    """A fixed function of the wavevector, applied between two real FFTs."""

    def __init__(self, irreps_in: Irreps, irreps_out: Irreps, spacing: float | None) -> None:
        super().__init__()
        check_positive(spacing, "spacing")
        self.irreps_in, self.irreps_out, self.spacing = irreps_in, irreps_out, spacing

    def forward(self, x: Tensor, *, spacing: float | None = None) -> Tensor:
        """Apply to a field whose cells have the side ``spacing``, by default the layer's own."""
        check_field(x, 3)
        check_width(x, self.irreps_in, "The field")
        shape, wide = tuple(x.shape[1:4]), at_least_single(x)
        step = 2 * math.pi / cell_size(shape, self.spacing if spacing is None else spacing)
        cycles = [frequencies(n, x.device) for n in shape]
        cycles[2] = cycles[2][: shape[2] // 2 + 1]
        even = [f.to(wide.dtype) * (step / n) for f, n in zip(cycles, shape, strict=True)]
        # A Nyquist component has no sign, so its odd powers vanish.
        odd = [k * (2 * f != -n) for k, f, n in zip(even, cycles, shape, strict=True)]
        squared = even[0][:, None, None] ** 2 + even[1][:, None] ** 2 + even[2] ** 2
        k = torch.stack(torch.meshgrid(*odd, indexing="ij"))
        spectrum = self._multiply(torch.fft.rfftn(wide.movedim(-1, 1), dim=_AXES), k, squared)
        return torch.fft.irfftn(spectrum, shape, _AXES).movedim(1, -1).contiguous().to(x.dtype)

    def _multiply(self, spectrum: Tensor, k: Tensor, squared: Tensor) -> Tensor:
        """Act on ``(batch, channels, *modes)``, given ``(3, *modes)`` angular wavevectors."""
        raise NotImplementedError

    def extra_repr(self) -> str:
        return f"{self.irreps_in} -> {self.irreps_out}"


class _FirstDerivative(_Multiplier):
    """Each part of the input has a table (output, input, axis) of its partial derivatives."""

    def __init__(
        self, irreps: Irreps, parts: list[tuple[Irreps, Tensor]], spacing: float | None
    ) -> None:
        super().__init__(irreps, sum((out for out, _ in parts), Irreps("")).simplify(), spacing)
        # Not a buffer: with no weights to follow, the precision is that of each input.
        self._table = torch.stack(
            [torch.block_diag(*[table[..., axis] for _, table in parts]) for axis in range(3)], -1
        ).flatten(1)

    def _multiply(self, spectrum: Tensor, k: Tensor, squared: Tensor) -> Tensor:
        partials = (spectrum[:, :, None] * (1j * k)).flatten(1, 2)
        return (self._table.to(partials) @ partials.flatten(2)).unflatten(2, squared.shape)


class Gradient(_FirstDerivative):
    r"""The gradient of each scalar or vector of a periodic field.

    A scalar gives :math:`\partial_j f` as ``1o``. A vector gives :math:`\partial_j v_i` as
    ``0e + 1e + 2e``, which ``irreps_to_tensor`` turns into the matrix with row i and column j.

    Like the other fixed operators, it is exact under Oh and whole-cell shifts, maps
    ``(batch, X, Y, Z, irreps_in.dim)`` to ``(batch, X, Y, Z, irreps_out.dim)``, and takes the
    longest side as 1 unless it is built or called with the ``spacing`` of the cells.

    Examples
    --------
    >>> wave = torch.sin(torch.arange(8) * torch.pi / 4).view(1, 8, 1, 1, 1)
    >>> Gradient(spacing=torch.pi / 4)(wave)[0, 0, 0, 0].abs()
    tensor([1.0000, 0.0000, 0.0000])
    >>> Gradient("1o").irreps_out
    1x0e+1x1e+1x2e
    """

    def __init__(self, irreps: Irreps | str = "0e", *, spacing: float | None = None) -> None:
        eye = torch.eye(9, dtype=torch.float64)
        tables = eye[:3, None, :3], tensor_to_irreps(eye.view(3, 3, 3, 3)).movedim(-1, 0)
        copies = _copies(irreps, self, (0, 1))
        parts = [(Irreps(list(ir * Irrep("1o"))), tables[ir.l]) for ir in copies]
        super().__init__(Irreps(irreps), parts, spacing)


class Divergence(_FirstDerivative):
    r"""The divergence :math:`\partial_j v_j` of vectors, or :math:`\partial_j T_{ij}` of a tensor.

    A tensor is ``0e + 2e`` or ``0e + 1e + 2e``. Shapes and symmetry are as for :class:`Gradient`.

    Examples
    --------
    >>> Divergence().irreps_out, Divergence("0e + 2e").irreps_out
    (1x0e, 1x1o)
    """

    def __init__(self, irreps: Irreps | str = "1o", *, spacing: float | None = None) -> None:
        irreps = Irreps(irreps)
        if irreps in (Irreps("0e + 2e"), Irreps("0e + 1e + 2e")):
            table = irreps_to_tensor(torch.eye(irreps.dim, dtype=torch.float64)).transpose(0, 1)
            parts = [(Irreps("1o"), table)]
        else:
            table = torch.eye(3, dtype=torch.float64)[None]
            parts = [(Irreps(Irrep(0, -ir.p)), table) for ir in _copies(irreps, self, (1,))]
        super().__init__(irreps, parts, spacing)


class Curl(_FirstDerivative):
    r"""The curl :math:`\nabla \times v` of each vector, which has the opposite parity.

    Shapes and symmetry are as for :class:`Gradient`.

    Examples
    --------
    >>> Curl().irreps_out, Curl("2x1e").irreps_out
    (1x1e, 2x1o)
    """

    def __init__(self, irreps: Irreps | str = "1o", *, spacing: float | None = None) -> None:
        eye = torch.eye(3, dtype=torch.float64)
        table = torch.linalg.cross(eye[None], eye[:, None]).movedim(-1, 0)
        parts = [(Irreps(Irrep(1, -ir.p)), table) for ir in _copies(irreps, self, (1,))]
        super().__init__(Irreps(irreps), parts, spacing)


class Laplacian(_Multiplier):
    r"""The Laplacian :math:`\nabla^2` of each component of a field of any irreps.

    Shapes and symmetry are as for :class:`Gradient`.

    Examples
    --------
    >>> wave = torch.tensor([1.0, 0, -1, 0]).view(1, 4, 1, 1, 1)
    >>> Laplacian(spacing=torch.pi / 4)(wave)[0, 0].item()
    -4.0
    """

    def __init__(self, irreps: Irreps | str = "0e", *, spacing: float | None = None) -> None:
        super().__init__(Irreps(irreps), Irreps(irreps), spacing)

    def _multiply(self, spectrum: Tensor, k: Tensor, squared: Tensor) -> Tensor:
        return spectrum * -squared


class InverseLaplacian(Laplacian):
    r"""The solution of :math:`\nabla^2 u = f - \bar f` with zero mean, for each component.

    Shapes and symmetry are as for :class:`Gradient`.

    Examples
    --------
    >>> f = torch.randn(1, 6, 5, 4, 1)
    >>> torch.allclose(Laplacian()(InverseLaplacian()(f)), f - f.mean(), atol=1e-5)
    True
    """

    def _multiply(self, spectrum: Tensor, k: Tensor, squared: Tensor) -> Tensor:
        return spectrum * -_reciprocal(squared)


class LerayProjection(_Multiplier):
    r"""The part of each vector field that has no :class:`Divergence`.

    .. math:: \hat v \mapsto \hat v - k\, (k \cdot \hat v) / |k|^2

    The mean is kept. Shapes and symmetry are as for :class:`Gradient`.

    Examples
    --------
    >>> v = LerayProjection()(torch.randn(1, 8, 8, 8, 3))
    >>> bool(Divergence()(v).abs().max() < 1e-4)
    True
    """

    def __init__(self, irreps: Irreps | str = "1o", *, spacing: float | None = None) -> None:
        _copies(irreps, self, (1,))
        super().__init__(Irreps(irreps), Irreps(irreps), spacing)

    def _multiply(self, spectrum: Tensor, k: Tensor, squared: Tensor) -> Tensor:
        v = spectrum.unflatten(1, (-1, 3))
        along = (v * k).sum(2, keepdim=True) * _reciprocal(k.square().sum(0))
        return (v - along * k).flatten(1, 2)


def _reciprocal(x: Tensor) -> Tensor:
    return torch.where(x > 0, 1 / x, 0)


def _copies(irreps: Irreps | str, layer: nn.Module, degrees: tuple[int, ...]) -> list[Irrep]:
    copies = [irrep for count, irrep in Irreps(irreps) for _ in range(count)]
    if not copies or any(irrep.l not in degrees for irrep in copies):
        raise ValueError(
            f"{type(layer).__name__} does not apply to the irreps '{irreps}': each must have a "
            f"degree in {degrees}. Slice those out, or use a SteerableSpectralConv."
        )
    return copies
