"""EqGINO's points, brought into the coordinates of its lattice and joined to it."""

import warnings
from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor, nn

from ..._batches import direction_rows
from ..._interface import interface
from ...bases import PublishedFrame
from ...graph import GridToPoints, PointCloud, PointsToGrid, check_geometry
from ...graph._joined import join_graphs

if TYPE_CHECKING:
    from ._model import EqGINO


class EqGINOGeometry(NamedTuple):
    """What :meth:`EqGINO.prepare` returns: tensors that do not depend on the model's weights."""

    sources: Any  # as the encoder takes them
    targets: Any  # as the decoder takes them; None if it shares the encoder's graph
    heights: Tensor  # (N, directions): each point's coordinate along each direction
    frame: tuple[Tensor, Tensor] | None  # each query's direction and offset from the centre
    scales: Tensor  # (shapes,)
    target_batch: Tensor
    made_for: str
    has_queries: bool


class Bare(NamedTuple):
    """Points for a part that has no ``prepare``, with the keywords of its call."""

    pos: Tensor
    keywords: dict[str, Tensor]


def find_geometry(
    model: "EqGINO", pos: Tensor, given: dict[str, Any], kept: bool
) -> EqGINOGeometry:
    """Check the points and join them to the lattice; ``kept`` if the result serves many calls."""
    cloud = check_geometry(model, pos, **{k: x for k, x in given.items() if k != "normals"})
    _check_used(model, cloud, given["normals"], kept)
    points, queries, scales = _placed(model, cloud)
    owners = cloud.batch if cloud.query_batch is None else cloud.query_batch
    ends = points if queries is None else queries
    sources = _connect(model.encoder, points, cloud.batch, cloud, encodes=True, kept=kept)
    shared = is_standard(model.encoder) and is_standard(model.decoder)
    targets = None
    if not (shared and queries is None and model.encoder.radius == model.decoder.radius):
        targets = _connect(model.decoder, ends, owners, cloud, encodes=False, kept=kept)

    heights = points.new_empty(len(points), 0)
    if model.directions is not None:
        heights = (points[:, None] * cloud.at_points(cloud.exact_directions)).sum(2)
        heights = heights / _half_width(model.encoder)
    frame = None
    if model.framed:
        axes = cloud.directions
        if isinstance(getattr(model.head, "frame", None), PublishedFrame):  # has its own norm
            axes = direction_rows(given["directions"], cloud.shapes, pos).to(cloud.dtype)
        frame = cloud.at_queries(axes[:, 0]).contiguous(), ends.to(cloud.dtype)
    rest = scales, owners, model.made_for, queries is not None
    return EqGINOGeometry(sources, targets, heights.to(cloud.dtype), frame, *rest)


def join_geometries(geometries: Sequence[EqGINOGeometry]) -> EqGINOGeometry:
    """The prepared geometry of several shapes or batches, as that of one batch."""
    if len({(x.made_for, x.has_queries) for x in geometries}) != 1:
        raise ValueError("Pass geometries that one model prepared, all with queries or none.")
    sources, targets, heights, frames, scales, batches, *_ = zip(*geometries, strict=True)
    firsts = accumulate(map(len, scales), initial=0)
    return geometries[0]._replace(
        sources=join_graphs(sources),
        targets=None if targets[0] is None else join_graphs(targets),
        heights=torch.cat(heights),
        frame=frames[0] and tuple(map(torch.cat, zip(*frames, strict=True))),
        scales=torch.cat(scales),
        target_batch=torch.cat([x + first for x, first in zip(batches, firsts, strict=False)]),
    )


def _check_used(model: "EqGINO", cloud: PointCloud, normals: Tensor | None, kept: bool) -> None:
    count = cloud.directions.shape[1]
    if model.framed and not count:
        raise ValueError(
            "The model has vector or tensor outputs, whose frame needs a direction such as the "
            f"flow or the load. Pass directions= with shape ({cloud.shapes}, 1, 3)."
        )
    unused = []
    if normals is not None:
        unused += ["EqGINO does not use normals. Leave them out, or use SteerableGINO."]
    if model.directions is None and count > model.framed and not model.as_published:
        unused += [
            f"directions gives {count}, but this EqGINO uses {int(model.framed)}. Build it "
            f"with directions={count}, or leave the others out."
        ]
    if unused and not kept:
        raise ValueError(" ".join(unused))
    if unused:
        warnings.warn(" ".join(unused), stacklevel=4)


def is_standard(part: nn.Module) -> bool:
    """Whether a part is one of our kernel integrals, which can leave out the empty nodes."""
    return type(part).forward in (PointsToGrid.forward, GridToPoints.forward)


def describe(part: nn.Module) -> str:
    """An encoder or a decoder, with the settings that its geometry depends on."""
    names = [k for k in ("lattice", "radius", "quadrature", "softness") if hasattr(part, k)]
    return f"{type(part).__name__}({', '.join(f'{k}={getattr(part, k)}' for k in names)})"


def _placed(model: "EqGINO", cloud: PointCloud) -> tuple[Tensor, Tensor | None, Tensor]:
    """The points and any queries in float64, centred and perhaps fit to the unit ball."""
    offsets = cloud.pos.double() - cloud.at_points(cloud.centres)
    scales = torch.ones_like(cloud.totals)
    if model.rescale:
        weighted = cloud.weights > 0
        scales = _radii(cloud, offsets.square().sum(1) * weighted, model.encoder) + 1e-8
        offsets = offsets / cloud.at_points(scales[:, None])
        # A far point without weight changes nothing, and is read at the wall of the lattice.
        beyond = offsets.abs().amax(1) / max(_half_width(model.encoder), 1.0)
        offsets = offsets / torch.where(weighted, 1.0, beyond.clamp(min=1))[:, None]
    if cloud.query is None:
        return offsets, None, scales
    queries = cloud.query.double() - cloud.at_queries(cloud.centres)
    return offsets, queries / cloud.at_queries(scales[:, None]), scales


def _radii(cloud: PointCloud, squares: Tensor, encoder: nn.Module) -> Tensor:
    """How far each shape's farthest point lies from its centre."""
    largest = squares.new_zeros(cloud.shapes).scatter_reduce(0, cloud.batch, squares, "amax")
    if getattr(encoder, "softness", 0):  # a maximum has a kink where points tie, as on a box
        nearness = (squares / cloud.at_points(largest.detach())) ** 1000
        largest = cloud.sum(nearness * squares) / cloud.sum(nearness)
    return largest.sqrt()


def _half_width(part: nn.Module) -> float:
    return max(getattr(getattr(part, "lattice", None), "half_widths", [1.0]))


def _connect(
    part: Any, pos: Tensor, batch: Tensor, cloud: PointCloud, *, encodes: bool, kept: bool
) -> Any:
    """What an encoder or a decoder takes in place of ``pos``; ``kept`` if it serves many calls."""
    given: dict[str, Any] = {"batch": batch}
    if encodes:
        given["weights"] = cloud.shares
        if getattr(part, "quadrature", None) == "sum":  # the area that makes a node's sum about 1
            given["weights"] = cloud.shares * (_half_width(part) / part.radius) ** 2
    if is_standard(part):
        return part.connect(pos, **given, shapes=cloud.shapes, dtype=cloud.dtype, kept=kept)

    taken = interface(part).keywords
    if cloud.shapes > 1 and "batch" not in taken:
        raise ValueError(
            f"There are {cloud.shapes} shapes, but {type(part).__name__} takes no batch=. Add "
            "that keyword to it, or pass one shape at a time."
        )
    given = {k: x.to(cloud.dtype) if k == "weights" else x for k, x in given.items() if k in taken}
    if not kept or not hasattr(part, "prepare"):
        return Bare(pos.to(cloud.dtype), given)
    if not encodes and cloud.query is not None and int(batch.max()) + 1 < cloud.shapes:
        given["shapes"] = cloud.shapes
    return part.prepare(pos.to(cloud.dtype), **given)


def call(part: nn.Module, at: Any, values: Tensor, keywords: dict[str, Tensor]) -> Tensor:
    """Call an encoder or a decoder on the result of :func:`_connect`."""
    if isinstance(at, Bare):
        return part(at.pos, values, **at.keywords, **keywords)
    return part(at, values, **keywords)
