"""What each point knows about its shape before any learning."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import torch
from e3nn.o3 import Irrep, Irreps
from torch import Tensor, nn

from .._compute.constant import Constant
from .._compute.eager import may_round_products
from ..nn import Geometric
from ..spectral import GaussianBlur
from ._cloud import PointCloud, check_cloud
from ._deflection import Deflection
from ._lattice_block import blurred_density, effective_widths
from ._posed_lattice import (
    PIECE,
    Lattices,
    PosedLattice,
    Sites,
    check_resolution,
    of_shape,
    posed_lattices,
    weighted_points,
)

_END_LENGTHS = [0.06, 0.3]  # over which closeness to an end fades, in sizes of the shape
_END_DEPTH = 0.00537  # a soft end is the mean of the points within about this of the farthest
_ROUNDING, _SMOOTH_ROUNDING = 0.01, 0.03  # of the distance to a soft end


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


class Surveys(NamedTuple):
    """The same for a batch: ``fields`` is ``(shapes, X, Y, Z, C)``, and the rest gain an axis."""

    fields: Tensor
    axes: Tensor
    ends: Tensor
    scale: Tensor

    @classmethod
    def of(cls, survey: Survey) -> "Surveys":
        fields = survey.fields.unflatten(0, survey.density.shape[:3])
        return cls(fields[None], survey.axes[None], survey.ends[None], survey.scale[None])

    @classmethod
    def join(cls, parts: Sequence["Surveys"]) -> "Surveys":
        if len(parts) == 1:
            return parts[0]
        fields, *rest = zip(*parts, strict=True)
        x, y, z = (max(field.shape[axis] for field in fields) for axis in (1, 2, 3))
        padded = [
            nn.functional.pad(f, (0, 0, 0, z - f.shape[3], 0, y - f.shape[2], 0, x - f.shape[1]))
            for f in fields
        ]
        return cls(torch.cat(padded), *map(torch.cat, rest))


class ShapeDescriptor(nn.Module):
    r"""Scalars and vectors that place each point in its shape. Nothing here is learned.

    - The normal, the directions, and the offset from the centre.
    - The logarithm of the shape's density blurred at several widths, and its gradient. They
      stand in for curvature and thickness, and need no mesh.
    - Along each direction, and each cross product of two: the point's place between the shape's
      ends, and its closeness to them. Along an axial vector these enter only in even products.
    - With normals, each direction as the surface deflects it (:class:`Deflection`).
    - The shape's physical size and total weight.

    Equivariant under E(3). ``descriptor(pos, directions=, weights=, normals=, batch=)`` gives
    ``(N, irreps_out.dim)``. To share a lattice with other parts, call :meth:`survey` once for a
    shape, and then ``descriptor(survey, sites)`` for :class:`~eqops.nn.Geometric` features.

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
    resolution : float
        Cells in one size of a shape, where the descriptor lays its own lattice.
    soft_ends : bool
        Whether an end is a weighted mean of the farthest points. The farthest point itself has no
        derivative where several tie, as on a flat face.
    smooth : bool
        Whether the output has two continuous derivatives along a path. It implies soft ends.

    Examples
    --------
    >>> ShapeDescriptor("1o", [1.0, 3.0], normals=True, deflection=Deflection()).irreps_out
    10x0e+6x1o
    """

    maps = ("points", "points")
    keywords = ("directions", "weights", "normals", "batch")
    default_weights = "estimated"
    irreps_in = Irreps("")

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
        resolution: float = 12.0,
        soft_ends: bool = True,
        smooth: bool = False,
    ) -> None:
        super().__init__()
        check_resolution(resolution)
        self.uses_normals, self.resolution, self.smooth = normals, resolution, smooth
        self.soft_ends = soft_ends or smooth
        self.directions, self.normals, self.sensitivity = Irreps(directions), normals, sensitivity
        if set(self.directions.ls) - {1} or not (0 < size < math.inf and 0 < weight < math.inf):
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
        self._settings = (
            f"{self.directions}, {list(widths)}, normals={normals}, size={size}, weight={weight}, "
            f"sensitivity={sensitivity}, soft_ends={soft_ends}, smooth={smooth}"
        )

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
        spread, farthest = directions.new_zeros(()), []
        for stencil, offsets, normals, mass, *_ in sites:
            spread = spread + stencil.spread(torch.cat([mass, mass * normals], 1))
            along = (offsets.T.contiguous() * axes.T[..., None]).sum(1)
            logarithms = mass.T.where(mass.T > 0, 1).log().where(mass.T > 0, -1e30)
            farthest.append(self._farthest(torch.stack([-along, along]), logarithms))
        reach, logarithms = (torch.stack(x, -1) for x in zip(*farthest, strict=True))
        reach = self._farthest(reach, logarithms)[0]
        ends = torch.stack([-reach[0], reach[1]])

        spread, dtype = spread.unflatten(0, posed.lattice.shape), spread.dtype
        spread = spread.double() if may_round_products(spread) else spread
        widths = effective_widths(self.blur)
        density, usual = (x[0] for x in blurred_density(self.blur, spread[None, ..., :1]))
        fields = [density / usual]
        if self.deflection is not None:
            # The area that gives a flat sheet this density. Unlike the weights' sum, it keeps
            # the sources bounded whatever the weights measure.
            area = 1 / (math.sqrt(2 * math.pi) * widths[0] * usual.flatten()[0])
            normals, flows = (
                x @ posed.axes.T.to(x.dtype)
                for x in (area * spread[..., 1:], directions[self._given].to(spread.dtype))
            )
            fields.append(self.deflection(normals, flows))
        measures = torch.cat([posed.pose.size, weight[None]]) / self.typical.value
        scale = (self.sensitivity * measures.log()).asinh().to(dtype)
        joined = torch.cat(fields, -1).flatten(0, 2)
        return Survey(density.to(dtype), joined.to(dtype), axes, ends, scale)

    def _farthest(self, along: Tensor, logarithms: Tensor) -> tuple[Tensor, Tensor]:
        """The end along the last axis, and the logarithm of the mass that it stands for."""
        if not self.soft_ends:
            return along.where(logarithms > -1e29, -1e30).amax(-1), logarithms.amax(-1)
        scores = along / _END_DEPTH + logarithms
        end = (scores.softmax(-1) * along).sum(-1)
        return end, scores.logsumexp(-1) - end / _END_DEPTH

    def forward(self, pos: Tensor | Survey, features: Any = None, **given: Tensor | None) -> Any:
        if isinstance(pos, Survey):
            return self.describe(Surveys.of(pos), features)
        cloud = check_cloud(self, pos, features, **given)
        shapes = list(posed_lattices(cloud, resolution=self.resolution, smooth=self.smooth))
        lattices = Lattices.join([posed.lattices for _, posed in shapes])
        points = weighted_points(cloud, lattices)
        surveys = self.survey_all(cloud, shapes, *points)
        return self.describe(surveys, lattices.sites(*points, cloud.batch)).flat()

    def survey_all(
        self,
        cloud: PointCloud,
        shapes: Sequence[tuple[Tensor | slice, PosedLattice]],
        *points: Tensor,
    ) -> Surveys:
        """Survey each shape, given the offsets, normals and masses of all the ``points``."""
        surveys = []
        for i, (rows, posed) in enumerate(shapes):
            pieces = zip(*(x[rows].split(4 * PIECE) for x in points), strict=True)
            sites = (posed.lattices.sites(*piece, slopes=False) for piece in pieces)
            with torch.autocast(cloud.pos.device.type, enabled=False):
                survey = self.survey(posed, sites, cloud.directions[i], cloud.totals[i])
            surveys.append(Surveys.of(survey))
        return Surveys.join(surveys)

    def describe(self, surveys: Surveys, sites: Sites) -> Geometric:
        """The features of ``sites``. Until the last line, points run along the last axis."""
        count, widths = sites.offsets.shape[0], effective_widths(self.blur)
        fields, groups = surveys.fields.flatten(0, 3), len(widths)
        density = sites.stencil.read(fields).T[:groups].contiguous()
        slopes = sites.stencil.gradient(fields).permute(2, 1, 0).contiguous()
        offsets = sites.offsets.T.contiguous()
        normals = sites.normals.T.contiguous().unflatten(0, (int(self.normals), 3))
        axes = of_shape(surveys.axes, sites.batch).permute(2, 1, 0)
        first, last = of_shape(surveys.ends, sites.batch).permute(1, 2, 0)

        along = (offsets * axes).sum(1)
        ways = torch.stack([along - first, last - along])
        rounding = _SMOOTH_ROUNDING if self.smooth else _ROUNDING
        gaps = (ways.square() + rounding**2).sqrt() if self.soft_ends else ways.abs()
        place = (ways[0] - ways[1]) / (gaps.sum(0) + 1e-2)
        near = torch.stack([(gaps / -length).exp() for length in _END_LENGTHS], 2)

        scalars = [
            of_shape(surveys.scale, sites.batch).T.expand(-1, count),
            density.log(),
            *(place[i, None] for i in self._polar),
            *(near[:, i].flatten(0, 1) for i in self._polar),
            *(place[i, None].square() for i in self._axial),
            *(near[:, i].sum(0) for i in self._axial),
        ]
        vectors = [
            normals,
            *(axes[i, None].expand(-1, -1, count) for i in self._polar),
            offsets[None],
            slopes[:groups] * (widths[:, None] / density)[:, None],
            *((place[i] * axes[i])[None] for i in self._axial),
        ]
        if self.deflection is not None:
            flow = torch.stack([axes[i] for i in self._given]) - slopes[groups:]
            flow = flow - normals * (normals * flow).sum(1, keepdim=True)
            scalars.append(flow.square().sum(1) - 1)
            vectors.append(flow)
        return Geometric(torch.cat(scalars).T, torch.cat(vectors).permute(2, 1, 0))

    def extra_repr(self) -> str:
        return self._settings
