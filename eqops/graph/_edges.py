"""Neighbourhoods between two sets of points, from a search or from a user's own edges."""

import torch
from torch import Tensor

from .._checks import check_finite, values_of
from .._compute.sparse import Pairs
from ..nn._norm import squared_lengths
from ._cloud import PointCloud
from ._neighbourhoods import Neighbourhoods, Piece, root
from ._quadrature import Quadrature
from ._radius import Backend, search

_SKIN = 1.5  # in radii: how far a neighbour list with a skin may extend


def searched(
    cloud: PointCloud, cell: Tensor | None, radius: float, quadrature: Quadrature, backend: Backend
) -> Neighbourhoods:
    """Every pair within ``radius``. The offsets are differentiable in the points and the cell."""
    targets, sources, shifts, real = search(cloud, cell, radius, backend)
    # An image may lie many cells from its point, so that only float64 keeps the offset's digits.
    offsets = _offsets(cloud, targets, sources, _dtype(cloud) if cell is None else torch.float64)
    if cell is not None and cloud.shapes == 1:
        offsets = offsets - shifts.double() @ cell[0]
    elif cell is not None:
        owners = cloud.batch[sources]
        for steps, vectors in zip(shifts.T, cell.unbind(1), strict=True):
            offsets = offsets - steps[:, None] * vectors.index_select(0, owners)
    if real is None:
        return _arranged(cloud, targets, sources, offsets, radius, quadrature)
    # Under vmap each pair gets a column of its own, so that all inputs have the same matrix.
    columns = torch.arange(len(targets), device=targets.device)
    offsets = offsets.where(real[:, None], radius)  # the kernel is zero there
    return _arranged(cloud, targets, columns, offsets, radius, quadrature, nodes=sources)


def listed(
    cloud: PointCloud, edges: Tensor, offsets: Tensor | None, radius: float, quadrature: Quadrature
) -> Neighbourhoods:
    """The pairs that ``edges`` lists as sources and targets, in any order."""
    sources, targets = _checked_edges(cloud, edges)
    if offsets is None:
        offsets = _offsets(cloud, targets, sources, _dtype(cloud))
    else:
        offsets = torch.as_tensor(offsets, device=cloud.pos.device)
        _check_offsets(cloud, offsets, targets, sources)
    longest = values_of(squared_lengths(offsets)).max().sqrt() if len(offsets) else 0
    if longest > _SKIN * radius:
        raise ValueError(
            f"An edge is {longest:.4g} long, but the kernel is zero beyond radius={radius:g}. "
            "Raise the radius, or leave such edges out. Edges across a periodic cell need offsets=."
        )
    targets, order = targets.sort(stable=True)
    offsets = offsets.index_select(0, order)
    return _arranged(cloud, targets, sources[order], offsets, radius, quadrature)


def _arranged(
    cloud: PointCloud,
    targets: Tensor,
    columns: Tensor,
    offsets: Tensor,
    radius: float,
    quadrature: Quadrature,
    nodes: Tensor | None = None,
) -> Neighbourhoods:
    shape = len(_targets(cloud)), len(cloud.pos if nodes is None else nodes)
    offsets = offsets.to(_dtype(cloud))
    pairs = Pairs.from_sorted(targets, columns, shape)
    found = Neighbourhoods(
        pieces=(Piece(pairs, root(squared_lengths(offsets), radius)),),
        radius=radius,
        nodes=nodes,
        weights=cloud.weights,
        has_queries=cloud.query is not None,
    )
    return found.for_steerable(
        offsets, cloud.weights, quadrature=quadrature, source_count=len(cloud.pos)
    )


def _targets(cloud: PointCloud) -> Tensor:
    return cloud.pos if cloud.query is None else cloud.query


def _dtype(cloud: PointCloud) -> torch.dtype:
    """The finest of the layer's, the points' and the queries'."""
    points = torch.promote_types(cloud.pos.dtype, _targets(cloud).dtype)
    return torch.promote_types(points, cloud.dtype)


def _offsets(cloud: PointCloud, targets: Tensor, sources: Tensor, dtype: torch.dtype) -> Tensor:
    ends = _targets(cloud).to(dtype).index_select(0, targets)
    return ends - cloud.pos.to(dtype).index_select(0, sources)


def _checked_edges(cloud: PointCloud, edges: Tensor) -> tuple[Tensor, Tensor]:
    edges = torch.as_tensor(edges, device=cloud.pos.device)
    if edges.ndim != 2 or len(edges) != 2 or edges.is_floating_point() or edges.dtype == torch.bool:
        raise ValueError(
            f"edges has shape {tuple(edges.shape)} and dtype {edges.dtype}, but must be (2, edges) "
            "integers: the sources, then the targets, as PyTorch Geometric's edge_index."
        )
    sources, targets = edges.long()
    counts = len(cloud.pos), len(_targets(cloud))
    if ((edges < 0).any(0) | (sources >= counts[0]) | (targets >= counts[1])).any():
        raise ValueError(
            f"edges holds numbers from {int(edges.min())} to {int(edges.max())}, but there are "
            f"{counts[0]} sources and {counts[1]} targets. Number both from 0, with sources first."
        )
    owners = cloud.batch if cloud.query_batch is None else cloud.query_batch
    if cloud.shapes > 1 and (cloud.batch[sources] != owners[targets]).any():
        raise ValueError(
            "edges joins points of different shapes. Number the points through the whole batch, "
            "not from 0 in each shape."
        )
    return sources, targets


def _check_offsets(cloud: PointCloud, offsets: Tensor, targets: Tensor, sources: Tensor) -> None:
    shape = len(targets), cloud.pos.shape[1]
    if offsets.shape != shape:
        raise ValueError(
            f"offsets has shape {tuple(offsets.shape)}, but must be {shape}: for each edge, the "
            "vector from its source to its target."
        )
    check_finite(offsets, "offsets")
    tracked = cloud.pos.requires_grad or _targets(cloud).requires_grad
    if tracked and torch.is_grad_enabled() and not offsets.requires_grad:
        raise ValueError(
            "The points require a gradient but offsets does not, so it would miss this layer. "
            "Compute offsets from the points with PyTorch, or pass pos.detach()."
        )
    with torch.no_grad():
        direct = _offsets(cloud, targets, sources, _dtype(cloud))
        near = 1e-6 * squared_lengths(direct)
        same, opposite = (squared_lengths(offsets + sign * direct) < near for sign in (-1, 1))
    if values_of(opposite.any() & ~same.any() & (2 * opposite.sum() > (near > 0).sum())).any():
        raise ValueError(
            "offsets points from each target to its source, but must be target minus source, with "
            "edges[0] the sources. Pass -offsets, or exchange the rows of edges."
        )
