"""Learnable convolutions that commute with the symmetries of the grid."""

import math

from e3nn.o3 import Irrep, Irreps

from ._engine import Groups, SpectralConv
from ._modes import check_positive
from ._orbits import OrbitPartition, orbit_partition
from ._profiles import Profile, SplineProfile


class IsotropicSpectralConv(SpectralConv):
    r"""Filter a periodic field by the length of the wavevector.

    .. math:: \hat y(k) = W(|k|)\, \hat x(k)

    The real matrix W mixes copies of the same irrep. The layer is exact under whole-cell shifts
    and the cube's 48 symmetries (Oh); with ``"O"`` orbits under the 24 rotations, and with
    ``"none"``, which is any real convolution, under shifts alone.

    Maps ``(batch, X, Y, Z, irreps_in.dim)`` to ``(batch, X, Y, Z, irreps_out.dim)``.

    Parameters
    ----------
    irreps_in, irreps_out : Irreps or str
        How the features of a cell transform.
    modes : float, optional
        Keep ``|k| < modes``, in cycles per unit length. By default, keep all that ``radial`` has.
    radial : OrbitPartition or callable, optional
        One weight for each orbit of :func:`orbit_partition`, or for each function of a profile.
        The default is the exact shells of the unit cube if only ``modes`` is given, and
        otherwise a :class:`SplineProfile`.
    groups : int or "depthwise"
        Mix only within this many consecutive groups of each block. ``"depthwise"`` joins each
        copy to the copy of the same number, in blocks of the same multiplicity.
    spacing : float, optional
        The side of a cell, which a call can override. By default the longest side is 1.
    padding : float
        The length of empty space between the box and its periodic images.
    ndim : int, optional
        The number of grid axes: 1, 2 or 3. By default that of the orbits, or 3.

    Attributes
    ----------
    paths : list of (source, l, target)
        The blocks of ``irreps_in`` and ``irreps_out`` that each weight joins.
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
        spacing: float | None = None,
        padding: float = 0.0,
        ndim: int | None = None,
    ) -> None:
        check_positive(modes, "modes")
        if ndim is None:
            ndim = len(radial.shape) if isinstance(radial, OrbitPartition) else 3
        if ndim not in (1, 2, 3):
            raise ValueError(f"ndim={ndim} is not supported. Pass 1, 2 or 3.")
        if radial is None and modes is not None and spacing is None and not padding:
            radial = orbit_partition((2 * math.ceil(modes) - 1,) * ndim, modes=modes)
        super().__init__(
            irreps_in,
            irreps_out,
            modes=modes,
            radial=radial or SplineProfile(modes=modes),
            groups=groups,
            spacing=spacing,
            padding=padding,
            ndim=ndim,
        )

    def degrees(self, source: Irrep, target: Irrep) -> list[int]:
        return [0] if source == target else []


class SteerableSpectralConv(SpectralConv):
    r"""The general equivariant convolution between irreps fields.

    .. math:: \hat y(k) = \sum_l i^l\, w_l(|k|)\, C(l_{in}, l, l_{out})\, Y_l(k / |k|)\, \hat x(k)

    The sum runs over the degrees that parity allows, so it holds gradient, divergence, curl, the
    Leray projection and the Stokes and Kelvin kernels. Only l = 0 acts on the mean, and a Nyquist
    component counts with both signs. The layer is exact under whole-cell shifts and the cube's 48
    symmetries (Oh), on grids of any shape.

    Maps ``(batch, X, Y, Z, irreps_in.dim)`` to ``(batch, X, Y, Z, irreps_out.dim)``.

    Parameters
    ----------
    irreps_in, irreps_out, modes, groups, spacing, padding
        As for :class:`IsotropicSpectralConv`, which also describes ``paths`` and ``weights``.
    radial : OrbitPartition or callable, optional
        By default a :class:`SplineProfile`, whose weights serve any resolution and any box.

    Examples
    --------
    >>> import torch
    >>> conv = SteerableSpectralConv("0e + 1o", "1o + 1e", modes=8)
    >>> conv(torch.ones(2, 16, 12, 9, 4)).shape
    torch.Size([2, 16, 12, 9, 6])
    >>> [path.l for path in conv.paths]  # gradient; identity and projection; curl
    [1, 0, 2, 1]
    """

    def __init__(
        self,
        irreps_in: Irreps | str,
        irreps_out: Irreps | str,
        modes: float | None = None,
        *,
        radial: OrbitPartition | Profile | None = None,
        groups: Groups = 1,
        spacing: float | None = None,
        padding: float = 0.0,
    ) -> None:
        if isinstance(radial, OrbitPartition) and not radial.mirrored:
            raise ValueError(
                f"The {radial.kind!r} orbits lack the mirror symmetry that a steerable layer "
                "needs. Use 'shells', 'rounded' or 'Oh'."
            )
        super().__init__(
            irreps_in,
            irreps_out,
            modes=modes,
            radial=radial or SplineProfile(modes=modes),
            groups=groups,
            spacing=spacing,
            padding=padding,
            ndim=3,
        )

    def degrees(self, source: Irrep, target: Irrep) -> list[int]:
        allowed = range(abs(source.l - target.l), source.l + target.l + 1)
        return [l for l in allowed if (-1) ** l == source.p * target.p]
