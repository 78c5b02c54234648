"""What each point knows about its shape before any learning."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import torch
from e3nn.o3 import Irrep, Irreps
from torch import Tensor, nn

from .._compute.constant import Constant
from ..nn import Geometric
from ..spectral import GaussianBlur
from ._deflection import Deflection
from ._posed_lattice import PosedLattice
from ._spline import SplineStencil

_END_LENGTHS = [0.06, 0.3]  # over which closeness to an end fades, in sizes of the shape
_SPLINE_VARIANCE = 0.5  # in cells squared: what spreading and reading add to a Gaussian's
_EMPTY = 1e-3  # the density, as a share of the points' own, below which averages fade to zero


class Sites(NamedTuple):
    """Some points of a shape, tied to its lattice.

    Attributes
    ----------
    stencil : SplineStencil
    offsets, normals : Tensor
        ``(N, 3)`` from the centre in sizes of the shape, and ``(N, 3)`` or ``(N, 0)``.
    mass : Tensor
        ``(N, 1)``, each point's share of the shape's weight.
    """

    stencil: SplineStencil
    offsets: Tensor
    normals: Tensor
    mass: Tensor


class Survey(NamedTuple):
    """What :meth:`ShapeDescriptor.survey` finds out about a whole shape.

    Attributes
    ----------
    density : Tensor
        ``(X, Y, Z, widths)``, the blurred weight, and never zero.
    fields : Tensor
        ``(nodes, C)``: the density relative to the points' own, then any deflections.
    axes, ends : Tensor
        The directions and their cross products as ``(3, A)``, and where the shape begins and ends
        along each as ``(2, A)``.
    scale : Tensor
        ``(2,)``, how the size and the total weight compare with the typical ones.
    """

    density: Tensor
    fields: Tensor
    axes: Tensor
    ends: Tensor
    scale: Tensor


class ShapeDescriptor(nn.Module):
    r"""Scalars and vectors that place each point in its shape. Nothing here is learned.

    - The normal, the directions, and the offset from the centre.
    - The logarithm of the shape's density blurred at several widths, and its gradient. They
      stand in for curvature and thickness, and need no mesh.
    - Along each direction, and each cross product of two: the point's place between the shape's
      ends, and its closeness to them. Along an axial vector these enter only in even products.
    - With normals, each direction as the surface deflects it (:class:`Deflection`).
    - The shape's physical size and total weight.

    Exact under E(3). Call :meth:`survey` once for a shape, and then the module on any
    :class:`Sites`, for :class:`~eqops.nn.Geometric` features with ``irreps_out``.

    Parameters
    ----------
    directions : Irreps or str
        ``1o`` or ``1e`` for each direction.
    widths : sequence of float
        Of the Gaussians, in cells, the narrowest first.
    normals : bool
    deflection : Deflection, optional
    size, weight : float
        Those of a typical shape: its root-mean-square radius, and its area or volume.
    sensitivity : float
        Scales the logarithms of a shape's size and weight over the typical ones.

    Examples
    --------
    >>> ShapeDescriptor("1o", [1.0, 3.0], normals=True, deflection=Deflection()).irreps_out
    10x0e+6x1o
    """

    def __init__(
        self,
        directions: Irreps | str,
        widths: Sequence[float],
        *,
        normals: bool,
        deflection: Deflection | None = None,
        size: float = 1.0,
        weight: float = 1.0,
        sensitivity: float = 1.0,
    ) -> None:
        super().__init__()
        self.directions, self.normals, self.sensitivity = Irreps(directions), normals, sensitivity
        if set(self.directions.ls) - {1} or not (size > 0 and weight > 0):
            raise ValueError(
                f"Got directions='{self.directions}', size={size} and weight={weight}. Each "
                "direction must be 1o or 1e, and the size and the weight positive."
            )
        polar = [irrep == Irrep("1o") for copies, irrep in self.directions for _ in range(copies)]
        self._pairs = list(combinations(range(len(polar)), 2))
        polar_axes = polar + [polar[i] != polar[j] for i, j in self._pairs]
        self._given = [i for i, is_polar in enumerate(polar) if is_polar]
        self.spins = [i for i, is_polar in enumerate(polar) if not is_polar]
        self._polar = [i for i, is_polar in enumerate(polar_axes) if is_polar]
        self._axial = [i for i, is_polar in enumerate(polar_axes) if not is_polar]
        self.deflection = deflection if normals and self._given else None
        self.blur = GaussianBlur("0e", widths)
        self.typical = Constant(torch.tensor([size, weight], dtype=torch.float64))
        self.end_lengths = Constant(torch.tensor(_END_LENGTHS, dtype=torch.float64))

        flows, lengths = len(self._given) * (self.deflection is not None), len(_END_LENGTHS)
        # The vectors that come first: the normal and the directions or, failing those, the offset.
        self.anchors = max(1, normals + len(self._polar))
        along = len(self._polar) * (1 + 2 * lengths) + len(self._axial) * (1 + lengths)
        vectors = normals + len(self._polar) + 1 + len(widths) + len(self._axial) + flows
        self.irreps_out = Irreps(f"{2 + len(widths) + along + flows}x0e + {vectors}x1o")

    def survey(
        self, posed: PosedLattice, sites: Iterable[Sites], directions: Tensor, weight: Tensor
    ) -> Survey:
        """Go once over all the ``sites`` of a shape, given unit ``directions`` ``(n, 3)``."""
        crossed = [torch.linalg.cross(directions[i], directions[j])[None] for i, j in self._pairs]
        axes = torch.cat([directions, *crossed]).T
        spread, lows, highs = directions.new_zeros(()), [], []
        for stencil, offsets, normals, mass in sites:
            spread = spread + stencil.spread(torch.cat([mass, mass * normals], 1))
            along = offsets @ axes
            lows.append(along.where(mass > 0, torch.inf).amin(0))
            highs.append(along.where(mass > 0, -torch.inf).amax(0))
        ends = torch.stack([torch.stack(lows).amin(0), torch.stack(highs).amax(0)])

        spread = spread.unflatten(0, posed.lattice.shape)
        widths = effective_widths(self.blur)
        density = self.blur(spread[None, ..., :1].expand(-1, -1, -1, -1, len(widths)))[0]
        usual = (spread[..., :1] * density).sum((0, 1, 2))
        density = density + _EMPTY * usual
        fields = [density / usual]
        if self.deflection is not None:
            # The area that gives a flat sheet this density. Unlike the weights' sum, it keeps
            # the sources bounded whatever the weights measure.
            area = 1 / (math.sqrt(2 * math.pi) * widths[0] * usual[0])
            turn = posed.axes.T.to(spread.dtype)
            normals = area * spread[..., 1:] @ turn
            fields.append(self.deflection(normals, directions[self._given] @ turn))
        measures = torch.cat([posed.pose.size, weight[None]]) / self.typical.value
        scale = (self.sensitivity * measures.log()).asinh().to(spread.dtype)
        return Survey(density, torch.cat(fields, -1).flatten(0, 2), axes, ends, scale)

    def forward(self, survey: Survey, sites: Sites) -> Geometric:
        count, widths = sites.offsets.shape[0], effective_widths(self.blur)
        density = sites.stencil.read(survey.fields)[:, : len(widths)]
        slopes = sites.stencil.gradient(survey.fields)
        normals = sites.normals.unflatten(1, (int(self.normals), 3)).mT
        polar, axial = survey.axes[:, self._polar], survey.axes[:, self._axial]

        along = (sites.offsets[:, :, None] * survey.axes).sum(1)
        low, high = along - survey.ends[0], survey.ends[1] - along
        place = (low - high) / (low.abs() + high.abs() + 1e-2)
        near_low, near_high = (
            (-d.abs()[..., None] / self.end_lengths.value).exp() for d in (low, high)
        )

        scalars = [
            survey.scale.expand(count, -1),
            density.log(),
            place[:, self._polar],
            torch.cat([near_low, near_high], -1)[:, self._polar].flatten(1),
            place[:, self._axial].square(),
            (near_low + near_high)[:, self._axial].flatten(1),
        ]
        vectors = [
            normals,
            polar.expand(count, -1, -1),
            sites.offsets[..., None],
            slopes[..., : len(widths)] * (widths / density)[:, None],
            place[:, None, self._axial] * axial,
        ]
        if self.deflection is not None:
            flow = survey.axes[:, self._given] - slopes[..., len(widths) :]
            flow = flow - normals * (normals * flow).sum(1, keepdim=True)
            scalars.append(flow.square().sum(1) - 1)
            vectors.append(flow)
        return Geometric(torch.cat(scalars, 1), torch.cat(vectors, 2))


def effective_widths(blur: GaussianBlur) -> Tensor:
    """The widths of a blur together with the transfer to the lattice and back."""
    return (blur.widths.value**2 + _SPLINE_VARIANCE).sqrt()
