"""Exact E(3) symmetry for a point model, by running it along the shape's own axes."""

from collections.abc import Callable
from inspect import Parameter, signature
from itertools import product
from typing import Any, Literal, NamedTuple

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._checks import check_points, check_rows, check_width, query_index, shape_index
from ..bases import Pose, pose
from ..groups import irrep_matrix, wigner_d


class View(NamedTuple):
    """The model's arguments in one frame, and each shape's Wigner D for each block of irreps."""

    points: Any
    keywords: dict[str, Tensor]
    turn_in: tuple[Tensor, ...]
    turn_out: tuple[Tensor, ...]


class PosedGeometry(NamedTuple):
    """What :meth:`Posed.prepare` returns."""

    views: tuple[View, ...]
    input_shapes: Tensor
    output_shapes: Tensor


class Posed(nn.Module):
    r"""Make a model that is exact under the cube's symmetries exact under E(3), in one pass.

    .. math:: y = D(A)^\top\, \mathrm{model}\big(A\,(x - c),\; D(A)\, f\big)

    The centre c and axes A are the shape's :func:`~eqops.bases.pose`. Moving the shape changes
    the model's input only by flips of the axes, which the model already respects. One that has
    only the cube's 24 rotations becomes exact under SE(3). Where the pose is tied, the result
    depends on the order of the points.

    Called like a point model: ``posed(pos, features, conditions=, directions=, weights=,
    normals=, batch=, query=, query_batch=)``. The model gets the arguments that were given, except
    that ``weights`` and ``directions`` serve only the pose if it does not take them.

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
        self._flips = [(1, 1, 1)]
        self._directions: Irreps | None = None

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
        found = pose(pos, weights=weights, directions=directions, batch=batch)
        shapes = shape_index(batch, pos)[0]
        query_shapes = shapes if query is None else query_index(query, query_batch, len(found.axes))
        if normals is not None:
            check_points(normals, "normals")
            check_rows(normals, len(pos), "normals")
        tensors = any(self.irreps_in.ls) or any(l > 1 for l in self.irreps_out.ls)
        if tensors or normals is not None or query is not None:
            _check_axes_are_fixed(found, pos, shapes)

        prepare = getattr(self.model, "prepare", None)
        given = {"weights": weights, "batch": batch, "query_batch": query_batch}
        views = []
        for flip in self._flips:
            axes = found.axes.new_tensor(flip)[:, None] * found.axes
            local = found._replace(axes=axes)
            if query is not None:
                given["query"] = local.to_local(query, query_shapes).to(query.dtype)
            if normals is not None:
                given["normals"] = _turn(normals, [1], (axes,), shapes)
            if directions is not None:
                given["directions"] = self._turn_directions(directions, axes)
            keywords = _accepted(prepare or self.model, given)
            points: Any = local.to_local(pos, shapes).to(pos.dtype)
            if prepare:
                points, keywords = prepare(points, **keywords), {}
            turn_in = tuple(irrep_matrix(irrep, axes) for _, irrep in self.irreps_in)
            turn_out = tuple(irrep_matrix(irrep, axes).mT for _, irrep in self.irreps_out)
            views.append(View(points, keywords, turn_in, turn_out))
        return PosedGeometry(tuple(views), shapes, query_shapes)

    def forward(
        self,
        pos: Tensor | PosedGeometry,
        features: Tensor | None = None,
        *,
        conditions: Tensor | None = None,
        **geometry: Tensor | None,
    ) -> Tensor:
        if isinstance(pos, Tensor):
            pos = self.prepare(pos, **geometry)
        elif any(value is not None for value in geometry.values()):
            raise ValueError(f"Pass {', '.join(geometry)} to prepare, and not again here.")
        if features is not None:
            check_width(features, self.irreps_in)
            check_rows(features, pos.input_shapes.shape[0], "features")
        rest = {} if conditions is None else {"conditions": conditions}
        outputs = []
        for view in pos.views:
            inputs = [view.points]
            if features is not None:
                inputs.append(_turn(features, self._copies_in, view.turn_in, pos.input_shapes))
            y = self.model(*inputs, **view.keywords, **rest)
            check_width(y, self.irreps_out, "The model's output")
            check_rows(y, pos.output_shapes.shape[0], "The model's output")
            outputs.append(_turn(y, self._copies_out, view.turn_out, pos.output_shapes))
        return outputs[0] if len(outputs) == 1 else torch.stack(outputs).mean(0)

    def _turn_directions(self, directions: Tensor, axes: Tensor) -> Tensor:
        flat = directions.reshape(len(axes), -1)
        irreps = self._directions or Irreps(f"{flat.shape[1] // 3}x1o")
        check_width(flat, irreps, "directions, flattened,")
        return (
            (wigner_d(irreps, axes) @ flat.double()[..., None]).view_as(directions).to(directions)
        )


class FrameAveraged(Posed):
    r"""Make any point model exact under E(3), by averaging it over the frames of the shape's pose.

    .. math:: y = \frac{1}{8} \sum_{A} D(A)^\top\, \mathrm{model}\big(A\,(x - c),\; D(A)\, f\big)

    The axes of a pose are fixed up to their signs, so there are eight frames, of which four are
    right-handed. Called like :class:`Posed`, and costs that many passes.

    Parameters
    ----------
    model : Module or callable
        Maps ``(pos, features, ...)`` to ``(N or Q, irreps_out.dim)``. It needs no symmetry.
    irreps_in, irreps_out : Irreps or str, optional
        By default the model's own.
    group : {"E3", "SE3"}
        With ``"SE3"`` the model may tell a shape from its mirror image.
    directions : Irreps or str, optional
        ``1o`` or ``1e`` for each of the directions of a call, if any is axial.

    Examples
    --------
    >>> from eqops.groups import random_orthogonal
    >>> model = FrameAveraged(torch.exp, irreps_in="", irreps_out="1o")
    >>> pos, mirror = torch.randn(50, 3, dtype=torch.float64), random_orthogonal()
    >>> torch.allclose(model(pos @ mirror), model(pos) @ mirror)
    True
    """

    def __init__(
        self,
        model: Callable[..., Tensor],
        *,
        irreps_in: Irreps | str | None = None,
        irreps_out: Irreps | str | None = None,
        group: Literal["E3", "SE3"] = "E3",
        directions: Irreps | str | None = None,
    ) -> None:
        super().__init__(model, irreps_in=irreps_in, irreps_out=irreps_out)
        if group not in ("E3", "SE3"):
            raise ValueError(f"group={group!r} is unknown. Pass 'E3' or 'SE3'.")
        signs = product((1, -1), repeat=3)
        self._flips = [(a, b, c) for a, b, c in signs if group == "E3" or a * b * c > 0]
        self._directions = None if directions is None else Irreps(directions)


def _declared(model: object, name: str, given: Irreps | str | None) -> Irreps:
    irreps = getattr(model, name, None) if given is None else given
    if irreps is None:
        raise ValueError(f"The model has no {name}, so its values cannot be turned. Pass {name}=.")
    return Irreps(irreps)


def _accepted(function: Callable[..., Any], given: dict[str, Tensor | None]) -> dict[str, Tensor]:
    keywords = {name: value for name, value in given.items() if value is not None}
    for name in {"weights", "directions"} & set(keywords):
        taken = signature(getattr(function, "forward", function)).parameters
        if name not in taken and all(p.kind != Parameter.VAR_KEYWORD for p in taken.values()):
            del keywords[name]
    return keywords


def _turn(x: Tensor, copies: list[int], matrices: tuple[Tensor, ...], shapes: Tensor) -> Tensor:
    """Multiply each block of irreps in ``x`` by its shape's matrix, at the precision of ``x``."""
    if not matrices:
        return x
    widths = [n * matrix.shape[-1] for n, matrix in zip(copies, matrices, strict=True)]
    turned = []
    with torch.autocast(x.device.type, enabled=False):
        for block, n, matrix in zip(x.split(widths, -1), copies, matrices, strict=True):
            matrix = matrix.to(x.dtype).mT
            matrix = matrix[0] if matrix.shape[0] == 1 else matrix[shapes]
            turned.append((block.unflatten(-1, (n, matrix.shape[-1])) @ matrix).flatten(-2))
    return torch.cat(turned, -1)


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
