"""E(3) equivariance for a point model, by running it along the shape's own axes."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, NamedTuple

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._batches import direction_rows
from .._checks import check_points, check_rows
from .._compute.eager import may_round_products
from .._interface import POINT_KEYWORDS, interface
from ..bases import Pose, pose
from ..graph import PointCloud, check_geometry
from ..groups import irrep_matrix, wigner_d

_PASSED_ON = [
    *("conditions", "directions", "default_weights", "uses_normals", "geometry_dtype"),
    *("learning_rate", "weight_decay", "spacing"),
]


class View(NamedTuple):
    """The model's arguments in one frame, and each shape's Wigner D for each block of irreps."""

    points: Any
    keywords: dict[str, Tensor]
    into_frame: tuple[Tensor, ...]
    out_of_frame: tuple[Tensor, ...]


class PosedGeometry(NamedTuple):
    """What :meth:`Posed.prepare` returns."""

    views: tuple[View, ...]
    input_shapes: Tensor
    output_shapes: Tensor
    made_for: str
    has_queries: bool


class Posed(nn.Module):
    r"""Lift a model's equivariance from the cube's symmetries to E(3), in one pass.

    .. math:: y = D(A)^\top\, \mathrm{model}\big(A\,(x - c),\; D(A)\, f\big)

    The centre c and axes A are the shape's :func:`~eqops.bases.pose`. Rotating the shape
    changes the model's input only by flips of the axes, under which it is already equivariant. One
    that has only the cube's 24 rotations becomes equivariant under SE(3). Where the pose is tied,
    the result depends on the order of the points. In a plane, D4 is lifted to E(2).

    Called like a point model: ``posed(pos, features, conditions=, directions=, weights=,
    normals=, batch=, query=, query_batch=)``. The model gets the arguments that were given, and any
    that it does not take is refused. Only ``weights`` and ``directions`` may serve the pose alone.

    Parameters
    ----------
    model : Module or callable
        Maps ``(pos, features, ...)`` to ``(N or Q, irreps_out.dim)``.
    irreps_in, irreps_out : Irreps or str, optional
        By default the model's own.

    Examples
    --------
    >>> cubic = lambda pos: (pos**4).sum(1, keepdim=True)
    >>> posed = Posed(cubic, irreps_in="", irreps_out="0e")
    >>> from eqops.groups import random_orthogonal
    >>> pos = torch.randn(50, 3, dtype=torch.float64)
    >>> torch.allclose(posed(pos @ random_orthogonal() + 1), posed(pos))
    True
    """

    def __init__(
        self,
        model: Callable[..., Tensor],
        *,
        irreps_in: Irreps | str | None = None,
        irreps_out: Irreps | str | None = None,
    ) -> None:
        super().__init__()
        self.model = model
        self.irreps_in = _declared(model, "irreps_in", irreps_in)
        self.irreps_out = _declared(model, "irreps_out", irreps_out)
        self._copies_in = [copies for copies, _ in self.irreps_in]
        self._copies_out = [copies for copies, _ in self.irreps_out]
        self._posed, self._made_for = True, "one pose"
        self._inner = interface(model)
        self._takes = interface(model, reads_points=True).keywords
        if hasattr(model, "prepare") and not hasattr(model, "keywords"):
            self._takes += interface(model.prepare, reads_points=True).keywords
        self.maps: Any = ("points", "points")
        self.reads_points = True
        usable = {*self._takes, "weights", "directions"}
        self.keywords = tuple(name for name in POINT_KEYWORDS if name in usable)
        self.group: Any = "SE3" if getattr(model, "group", None) in ("O", "SE3") else "E3"
        for name in _PASSED_ON:
            if isinstance(getattr(model, name, None), int | float | str | Irreps | torch.dtype):
                setattr(self, name, getattr(model, name))
        if "normals" not in self._takes:
            self.uses_normals = False

    def prepare(
        self,
        pos: Tensor,
        *,
        directions: Tensor | None = None,
        weights: Tensor | None = None,
        normals: Tensor | None = None,
        batch: Tensor | None = None,
        query: Tensor | None = None,
        query_batch: Tensor | None = None,
    ) -> PosedGeometry:
        """Find the pose, and run the model's own ``prepare`` in it if there is one."""
        given = {"weights": weights, "batch": batch, "query": query, "query_batch": query_batch}
        rule = getattr(self, "default_weights", "equal") if self._posed else "equal"
        declared = SimpleNamespace(default_weights=rule)  # the model makes the other checks
        cloud = check_geometry(declared, pos, **given, local=True, ndim=None)
        if normals is not None:
            check_points(normals, "normals", pos.shape[1])
            check_rows(normals, len(pos), "normals")
            cloud.normals = normals
        given |= {"directions": directions, "normals": normals}
        given = {name: x for name, x in given.items() if x is not None}
        for name in sorted(given.keys() - set(self._takes)):
            if not (self._posed and name in ("weights", "directions")):
                raise TypeError(f"{name}= was passed, but the model inside does not take it.")
            del given[name]
        centres, frames = self._frames(cloud, directions)
        views = tuple(self._view(cloud, centres, axes, dict(given)) for axes in frames)
        ends = cloud.batch if cloud.query_batch is None else cloud.query_batch
        return PosedGeometry(views, cloud.batch, ends, self._made_for, query is not None)

    def forward(
        self,
        pos: Tensor | PosedGeometry,
        features: Tensor | None = None,
        *,
        conditions: Tensor | None = None,
        **geometry: Tensor | None,
    ) -> Tensor:
        if not isinstance(pos, PosedGeometry):
            pos = self.prepare(pos, **geometry)
        elif any(value is not None for value in geometry.values()):
            raise ValueError(f"Pass {', '.join(geometry)} to prepare, and not again here.")
        elif pos.made_for != self._made_for:
            raise ValueError("pos was prepared for other frames. Call this model's own prepare.")
        rest = {} if conditions is None else {"conditions": conditions}
        outputs = []
        for view in pos.views:
            inputs = [view.points]
            if features is not None:
                into = view.into_frame, pos.input_shapes
                inputs.append(_rotated(features, self._copies_in, *into, "features"))
            y = self.model(*inputs, **view.keywords, **rest)
            back = view.out_of_frame, pos.output_shapes
            outputs.append(_rotated(y, self._copies_out, *back, "The model's output"))
        return outputs[0] if len(outputs) == 1 else torch.stack(outputs).mean(0)

    def _frames(self, cloud: PointCloud, directions: Tensor | None) -> tuple[Tensor, Tensor]:
        """Each shape's centre, and the axes ``(frames, shapes, ndim, ndim)`` of each pass."""
        batch = cloud.batch if cloud.shapes > 1 else None
        found = pose(cloud.pos, weights=cloud.weights, directions=directions, batch=batch)
        tensors = any(self.irreps_in.ls) or any(l > 1 for l in self.irreps_out.ls)
        needs_axes = tensors or cloud.normals is not None or cloud.query is not None
        if needs_axes and cloud.pos.shape[1] == 3:
            _check_axes_are_fixed(found, cloud.pos, cloud.batch)
        return found.centre, found.axes[None]

    def _view(
        self, cloud: PointCloud, centres: Tensor, axes: Tensor, given: dict[str, Any]
    ) -> View:
        def local(points: Tensor, shapes: Any) -> Tensor:
            return _rotated(points - centres[shapes], [1], (axes,), shapes).to(points.dtype)

        if "query" in given:
            given["query"] = local(given["query"], cloud.query_batch)
        if "normals" in given:
            given["normals"] = _rotated(given["normals"], [1], (axes,), cloud.batch)
        if "directions" in given:
            given["directions"] = self._rotated_directions(given["directions"], cloud, axes)
        points: Any = local(cloud.pos, cloud.batch)
        if prepare := getattr(self.model, "prepare", None):
            points, given = prepare(points, **given), {}
        into_frame = tuple(irrep_matrix(irrep, axes) for _, irrep in self.irreps_in)
        out_of_frame = tuple(irrep_matrix(irrep, axes).mT for _, irrep in self.irreps_out)
        return View(points, given, into_frame, out_of_frame)

    def _rotated_directions(self, directions: Tensor, cloud: PointCloud, axes: Tensor) -> Tensor:
        rows = direction_rows(directions, cloud.shapes, cloud.pos)
        irreps = getattr(self, "directions", None)
        irreps = Irreps(irreps if isinstance(irreps, str | Irreps) else f"{rows.shape[1]}x1o")
        if irreps.num_irreps != rows.shape[1]:
            raise ValueError(
                f"directions gives {rows.shape[1]} for each shape, but the model takes {irreps}."
            )
        rotated = wigner_d(irreps, axes) @ rows.double().flatten(1)[..., None]
        return rotated.view(getattr(directions, "shape", rows.shape)).to(rows.dtype)


def _declared(model: object, name: str, given: Irreps | str | None) -> Irreps:
    irreps = getattr(model, name, None) if given is None else given
    if irreps is None:
        raise ValueError(f"The model has no {name}, so its values cannot be rotated. Pass {name}=.")
    return Irreps(irreps)


def _rotated(
    x: Tensor, copies: list[int], matrices: tuple[Tensor, ...], shapes: Tensor, name: str = "pos"
) -> Tensor:
    """Multiply each block of irreps in ``x`` by its shape's matrix, at the precision of ``x``."""
    widths = [n * matrix.shape[-1] for n, matrix in zip(copies, matrices, strict=True)]
    check_rows(x, shapes.shape[0], name)
    if x.shape[-1] != sum(widths):
        raise ValueError(
            f"{name} has shape {tuple(x.shape)}, but its irreps need a last axis of width "
            f"{sum(widths)}. Put channels last, or declare the irreps that the tensor holds."
        )
    if not matrices:
        return x
    dtype = torch.float64 if may_round_products(x) else x.dtype
    rotated = []
    with torch.autocast(x.device.type, enabled=False):
        for block, n, matrix in zip(x.to(dtype).split(widths, -1), copies, matrices, strict=True):
            matrix = matrix.to(dtype).mT
            matrix = matrix[0] if matrix.shape[0] == 1 else matrix[shapes]
            rotated.append((block.unflatten(-1, (n, matrix.shape[-1])) @ matrix).flatten(-2))
    return torch.cat(rotated, -1).to(x.dtype)


def _check_axes_are_fixed(found: Pose, pos: Tensor, shapes: Tensor) -> None:
    """Refuse a straight line of points, whose axes across the line are arbitrary."""
    if not found.tied.any():
        return
    across = found.to_local(pos.detach(), shapes)[:, 1:].norm(dim=1)
    widths = torch.zeros_like(found.size).scatter_reduce(0, shapes, across, "amax")
    if (straight := found.tied & (widths < 2e-6 * found.size)).any():
        raise ValueError(
            f"The points of shape {int(straight.nonzero()[0])} lie on one line, which fixes no "
            "axis across it, so vectors, tensors and queries cannot be posed. Pass directions= "
            "with a direction across the line."
        )
