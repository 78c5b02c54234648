"""Learnable convolutions that are equivariant under the symmetries of the grid."""

import math
from collections.abc import Sequence

from e3nn.o3 import Irrep, Irreps
from torch import Tensor

from ..groups import as_irreps, harmonic_irrep, ndim_of
from ._design import Groups
from ._domain import Boundary, Spacing, boundaries, check_positive
from ._engine import SpectralConv
from ._hartley import Cells
from ._orbits import OrbitPartition, orbit_partition
from ._profiles import Profile, SplineProfile


class IsotropicSpectralConv(SpectralConv):
    r"""Filter a field by the length of the wavevector.

    .. math:: \hat y(k) = W(|k|)\, \hat x(k)

    The real matrix W mixes copies of the same irrep. The layer is equivariant under whole-cell
    shifts and the cube's 48 symmetries (Oh); with the orbits of a group, under that group; and
    with ``"none"``, which is any real convolution, under shifts alone.

    Maps ``(batch, *cells, irreps_in.dim)`` to ``(batch, *cells, irreps_out.dim)``.

    Parameters
    ----------
    irreps_in, irreps_out : Irreps or str
        How the features of a cell transform.
    modes : float, optional
        Keep ``|k| < modes``, in cycles per unit length. By default, keep all that ``radial`` has.
    radial : OrbitPartition or callable, optional
        One weight for each orbit of :func:`orbit_partition`, or for each function of a profile.
        The default is one weight for each radius in the unit cube if only ``modes`` is given,
        and otherwise a :class:`SplineProfile`.
    groups : int or "depthwise"
        Mix only within this many consecutive groups of each block. ``"depthwise"`` joins each
        copy to the copy of the same number, in blocks of the same multiplicity.
    spacing : float or sequence of float, optional
        The sides of a cell, which a call can override. By default the box's longest side is 1.
    padding : float or sequence of float
        The length of empty space between the box and its periodic images.
    boundary : {"periodic", "wall", "dirichlet", "neumann"}, or one for each axis
        Walls lie half a cell beyond the outer values. Past them each component of the input is
        odd (``"dirichlet"``) or even (``"neumann"``). ``"wall"`` assumes no condition: it learns
        one weight for the field continued by its reflection, and one for minus that.
    ndim : int, optional
        The number of grid axes: 1, 2 or 3. By default that of the orbits, or 3. On a 2D grid,
        vectors may have two components or three.

    Attributes
    ----------
    paths : list of (source, l, target)
        The blocks of ``irreps_in`` and ``irreps_out`` that each weight joins. With a ``"wall"``
        the list comes twice: for the reflection, then for its negative.
    weights : ParameterList
        For each path, ``(orbits or functions, groups, copies in / groups, copies out / groups)``.

    Examples
    --------
    >>> import torch
    >>> conv = IsotropicSpectralConv("2x0e + 1o", "1o", modes=4)
    >>> conv(torch.ones(2, 8, 8, 8, 5)).shape
    torch.Size([2, 8, 8, 8, 3])
    >>> IsotropicSpectralConv("8x0e", "4x0e", radial=orbit_partition(32), groups=2).weights[0].shape
    torch.Size([464, 2, 4, 2])
    """

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        modes: float | None = None,
        *,
        radial: OrbitPartition | Profile | None = None,
        groups: Groups = 1,
        spacing: Spacing = None,
        padding: float | Sequence[float] = 0.0,
        boundary: Boundary = "periodic",
        ndim: int | None = None,
    ) -> None:
        check_positive(modes, "modes")
        if ndim is None:
            ndim = len(radial.shape) if isinstance(radial, OrbitPartition) else None
            ndim = ndim or ndim_of(irreps_in, irreps_out)
        if ndim not in (1, 2, 3):
            raise ValueError(f"ndim={ndim} is not supported. Pass 1, 2 or 3.")
        if ndim_of(irreps_in, irreps_out) == 2:
            irreps_in, irreps_out = (as_irreps(ir, max(ndim, 2)) for ir in (irreps_in, irreps_out))
        plain = spacing is None and not padding and set(boundaries(boundary, ndim)) == {"periodic"}
        if radial is None and modes is not None and plain:
            radial = orbit_partition((2 * math.ceil(modes) - 1,) * ndim, modes=modes)
        super().__init__(
            irreps_in,
            irreps_out,
            modes=modes,
            radial=radial or SplineProfile(modes=modes),
            groups=groups,
            spacing=spacing,
            padding=padding,
            boundary=boundary,
            ndim=ndim,
        )

    def degrees(self, source: Irrep, target: Irrep) -> list[int]:
        return [0] if source == target else []


class SteerableSpectralConv(SpectralConv):
    r"""The general equivariant convolution between irreps fields.

    .. math:: \hat y(k) = \sum_l i^l\, w_l(|k|)\, C(l_{in}, l, l_{out})\, Y_l(k / |k|)\, \hat x(k)

    The sum runs over the degrees that parity allows, so it holds gradient, divergence, curl, the
    Leray projection and the Stokes and Kelvin kernels. Only l = 0 acts on the mean, and a Nyquist
    component counts with both signs. The layer is equivariant under whole-cell shifts along
    periodic axes, and under those of the cube's 48 symmetries (Oh), or the square's 8 (D4), that
    keep each axis's spacing and boundary.

    Maps ``(batch, *cells, irreps_in.dim)`` to ``(batch, *cells, irreps_out.dim)``.

    Parameters
    ----------
    irreps_in, irreps_out, modes, groups, spacing, padding, boundary
        As for :class:`IsotropicSpectralConv`, which also describes ``paths`` and ``weights``.
    radial : OrbitPartition or callable, optional
        By default a :class:`SplineProfile`, whose weights apply to any resolution and any box.
    ndim : int, optional
        2 for fields in a plane, where ``1o`` has two components and vorticity is ``0o``.

    Examples
    --------
    >>> import torch
    >>> conv = SteerableSpectralConv("0e + 1o", "1o + 1e", modes=8)
    >>> conv(torch.ones(2, 16, 12, 9, 4)).shape
    torch.Size([2, 16, 12, 9, 6])
    >>> [path.l for path in conv.paths]  # gradient; identity and projection; curl
    [1, 0, 2, 1]
    >>> channel = SteerableSpectralConv("0o", "1o", 8, boundary=("periodic", "wall"), ndim=2)
    >>> channel(torch.ones(2, 32, 16, 1)).shape
    torch.Size([2, 32, 16, 2])
    """

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        modes: float | None = None,
        *,
        radial: OrbitPartition | Profile | None = None,
        groups: Groups = 1,
        spacing: Spacing = None,
        padding: float | Sequence[float] = 0.0,
        boundary: Boundary = "periodic",
        ndim: int | None = None,
    ) -> None:
        if isinstance(radial, OrbitPartition) and not radial.mirrored:
            raise ValueError(
                f"The {radial.kind!r} orbits lack the mirror symmetry that a steerable layer "
                "needs. Use 'shells', 'rounded', or a group that reverses each axis, such as 'Oh'."
            )
        ndim = ndim_of(irreps_in, irreps_out, ndim=ndim)
        super().__init__(
            as_irreps(irreps_in, ndim),
            as_irreps(irreps_out, ndim),
            modes=modes,
            radial=radial or SplineProfile(modes=modes),
            groups=groups,
            spacing=spacing,
            padding=padding,
            boundary=boundary,
            ndim=ndim,
        )
        self._pseudoscalars = self.irreps_in.count("0o")

    def degrees(self, source: Irrep, target: Irrep) -> list[int]:
        degrees = range(source.l + target.l + 1)
        return [l for l in degrees if target in list(source * harmonic_irrep(l, self.ndim))]

    def _check(self, x: Tensor, cells: Cells) -> None:
        super()._check(x, cells)
        if self.ndim == 3 and self._pseudoscalars and 1 in x.shape[1:-1]:
            raise ValueError(
                f"The field {tuple(x.shape)} is one cell thick, but its 0o is a pseudoscalar in "
                "3D, which gives no velocity in the plane as a vorticity does. Build the layer "
                "with ndim=2 and drop that axis, or declare the vorticity as 1e."
            )
