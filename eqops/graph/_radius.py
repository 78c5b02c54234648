"""All pairs of points within a radius, in free space or in a periodic cell."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from .._compute.eager import may_be_transformed
from .._extras import require
from ._cloud import PointCloud, check_geometry
from ._neighbourhoods import TIE
from ._periodic import Cells, cell_rows

Backend = Literal["default", "pyg"]

MAX_PAIRS = 2**29  # the search peaks at 32 bytes for each


def radius_pairs(
    pos: Tensor,
    radius: float,
    *,
    batch: Tensor | None = None,
    query: Tensor | None = None,
    query_batch: Tensor | None = None,
    backend: Backend = "default",
) -> tuple[Tensor, Tensor]:
    """Pair each query with every point of its shape within ``radius``, with no cap.

    Distances are compared in float64, and one of exactly ``radius`` counts. A search that would
    find over 500 million pairs is refused.

    Parameters
    ----------
    pos, query : Tensor
        ``(N, 3)`` and ``(Q, 3)``, or two wide in a plane. Without ``query`` the points are the
        queries, and each is its own neighbour.
    batch, query_batch : Tensor, optional
        The number of each row's shape, in any order.
    backend : {"default", "pyg"}
        SciPy's k-d tree on the CPU, or torch-cluster on the points' device. The results are equal.

    Returns
    -------
    queries, points : Tensor
        ``(pairs,)`` row numbers, sorted by query and then by point.

    Examples
    --------
    >>> radius_pairs(torch.tensor([[0.0, 0, 0], [1, 0, 0], [5, 0, 0]]), radius=1)
    (tensor([0, 0, 1, 1, 2]), tensor([0, 1, 0, 1, 2]))
    """
    given: dict[str, Any] = {"batch": batch, "query": query, "query_batch": query_batch}
    cloud = check_geometry(None, pos, **given, local=True, ndim=None)
    return _unmapped(search(cloud, None, radius, backend))[:2]


def periodic_pairs(
    pos: Tensor,
    radius: float,
    cell: Tensor,
    *,
    periodic: Sequence[bool] | Tensor | None = None,
    batch: Tensor | None = None,
    query: Tensor | None = None,
    query_batch: Tensor | None = None,
    backend: Backend = "default",
) -> tuple[Tensor, Tensor, Tensor]:
    """Pair each query with every periodic image of a point within ``radius``.

    The cell may be triclinic or smaller than the radius, and the points may lie outside it. The
    other parameters are those of :func:`radius_pairs`.

    Parameters
    ----------
    cell : Tensor
        ``(3, 3)`` or ``(shapes, 3, 3)``, with a cell vector in each row. A row of zeros is an axis
        that is not periodic.
    periodic : sequence of bool, optional
        ``(3,)`` or ``(shapes, 3)``: the cell vectors along which the shape repeats.

    Returns
    -------
    queries, points, shifts : Tensor
        ``(pairs,)`` row numbers, sorted, and ``(pairs, 3)`` integers. As in ASE, the image lies at
        ``pos[points] + shifts @ cell``.

    Examples
    --------
    >>> periodic_pairs(torch.zeros(1, 3), 1.5, torch.diag(torch.tensor([1.0, 2, 2])))[2].tolist()
    [[-1, 0, 0], [0, 0, 0], [1, 0, 0]]
    """
    if cell is None:
        raise ValueError("cell is None. Pass the cell's vectors, or call radius_pairs.")
    given: dict[str, Any] = {"batch": batch, "query": query, "query_batch": query_batch}
    cloud = check_geometry(None, pos, **given, local=True, ndim=None)
    cells = cell_rows(cell, periodic, cloud.shapes, pos)
    return _unmapped(search(cloud, cells, radius, backend))[:3]


class Found(NamedTuple):
    """Pairs, sorted by query. Under ``vmap`` some only fill up a row, and are not ``real``."""

    queries: Tensor
    points: Tensor
    shifts: Tensor  # (pairs, ndim), or (pairs, 0) without a cell
    real: Tensor | None


def search(cloud: PointCloud, cell: Tensor | None, radius: float, backend: Backend) -> Found:
    """The pairs of a checked cloud, in its checked cells. It works under ``torch.func``."""
    if not 0 < radius < math.inf:
        raise ValueError(f"radius={radius} must be positive and finite.")
    pos, query, cell = (x if x is None else x.detach() for x in (cloud.pos, cloud.query, cell))
    run = _Search.apply if may_be_transformed() else _Search.forward
    return Found(*run(pos, cloud.batch, query, cloud.query_batch, cell, radius, backend))


def _unmapped(found: Found) -> Found:
    if found.real is not None:
        raise ValueError(
            "Under vmap the inputs would have different numbers of pairs. Concatenate them and "
            "pass batch=, or map over a layer such as RadiusConv."
        )
    return found


def uses_pyg(backend: Backend) -> bool:
    """Whether ``backend`` names torch-cluster and torch-scatter, which are never chosen unasked."""
    if backend not in ("default", "pyg"):
        raise ValueError(f"backend={backend!r} is unknown. Pass 'default' or 'pyg'.")
    return backend == "pyg"


class _Search(torch.autograd.Function):
    """It has no derivative. It is a function so that ``torch.func`` hands over plain tensors."""

    @staticmethod
    def forward(*inputs: Any) -> tuple:
        pos, batch, query, query_batch, cell, radius, backend = inputs
        sources, shapes = _host(pos.double()), _host(batch)
        targets, owners, own = sources, shapes, np.arange(len(sources)) if query is None else None
        if query is not None:
            targets, owners = _host(query.double()), _host(query_batch)
        if cell is not None:
            cells = Cells(_host(cell))
            inside, images = cells.wrap(targets, owners), cells.images(sources, shapes, radius)
            targets, sources, shapes = inside.pos, images.pos, shapes[images.rows]
            own = images.inside if query is None else None
        if shapes.any():  # set the shapes far apart along another axis
            gap = 2 * (radius + abs(sources).max())
            sources = np.column_stack([sources, gap * shapes])
            targets = np.column_stack([targets, gap * owners])
        _check_size(sources, targets, radius)
        if uses_pyg(backend):
            one, other = (torch.as_tensor(x, device=pos.device) for x in (sources, targets))
            keys = _torch_cluster(one, other, TIE * radius)
        else:
            keys = torch.from_numpy(_scipy(sources, targets, own, TIE * radius)).to(pos.device)
        queries, points = keys >> 32, keys.bitwise_and_(2**32 - 1)
        if cell is None:
            return queries, points, points.new_empty(len(points), 0), None
        shifts, rows = (torch.as_tensor(x, device=pos.device) for x in (images.shifts, images.rows))
        shifts = shifts.index_select(0, points)
        if inside.shifts.any():
            shifts -= torch.as_tensor(inside.shifts, device=pos.device).index_select(0, queries)
        return queries, rows.index_select(0, points), shifts, None

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: tuple) -> None:
        pass

    @staticmethod
    def vmap(info: Any, dims: tuple, *inputs: Any) -> tuple:
        """Search all inputs at once, and give each query as many pairs as it has in any of them."""
        pos, batch, query, owners, cell, *settings = inputs
        size, copies = info.batch_size, any(dims[i] is not None for i in (0, 1, 4))

        def joined(x: Tensor, dim: int | None) -> Tensor:
            return (x.expand(size, *x.shape) if dim is None else x.movedim(dim, 0)).flatten(0, 1)

        batches = joined(batch, dims[1]).view(size, -1)
        count = each = batches.shape[1]
        if query is not None:
            query, owners = joined(query, dims[2]), joined(owners, dims[3])
            each = len(query) // size
        if copies:  # each input's shapes become further shapes; else they share the points
            cell = None if cell is None else joined(cell, dims[4])
            first = (int(batch.max()) + 1) * torch.arange(size, device=pos.device)[:, None]
            pos, batch = joined(pos, dims[0]), (batches + first).flatten()
            owners = None if query is None else (owners.view(size, -1) + first).flatten()
        found = Found(*_Search.apply(pos, batch, query, owners, cell, *settings))

        counts = found.queries.bincount(minlength=size * each).view(size, each)
        starts, widths = counts.flatten().cumsum(0).view_as(counts) - counts, counts.amax(0)
        queries = torch.repeat_interleave(widths)
        along = torch.arange(len(queries), device=pos.device) - (widths.cumsum(0) - widths)[queries]
        numbers = (starts[:, queries] + along).clamp(max=len(found.queries) - 1)
        real = along < counts[:, queries]
        real = real if found.real is None else real & found.real[numbers]
        padded = queries, found.points[numbers] % count, found.shifts[numbers], real
        return padded, (None, 0, 0, 0)


def _host(x: Tensor) -> np.ndarray:
    return x.cpu().numpy()


def _check_size(sources: np.ndarray, targets: np.ndarray, radius: float) -> None:
    possible = len(sources) * len(targets)
    if possible <= MAX_PAIRS:
        return
    # Enough random pairs that about a hundred are close when the search is at the limit.
    draws, generator = min(100 * possible // MAX_PAIRS, 2**24), np.random.default_rng(0)
    a, b = (x.take(generator.integers(len(x), size=draws), 0) for x in (sources, targets))
    expected = possible * np.count_nonzero(np.linalg.norm(a - b, axis=1) <= radius) / draws
    if expected > MAX_PAIRS:
        raise ValueError(
            f"radius={radius:g} gives each query about {expected / len(targets):,.0f} neighbours, "
            f"{expected:.1e} pairs in all, but the limit is {MAX_PAIRS:.1e}. Check the radius "
            "against the units of the points, or pass the queries in parts."
        )


def _scipy(
    sources: np.ndarray, targets: np.ndarray, own: np.ndarray | None, radius: float
) -> np.ndarray:
    """The sorted keys ``query << 32 | point``. The targets may be the sources numbered ``own``."""
    from scipy.spatial import cKDTree

    tree = partial(cKDTree, balanced_tree=False)

    def across(one: cKDTree, other: cKDTree) -> tuple[np.ndarray, np.ndarray]:
        found = one.sparse_distance_matrix(other, radius, output_type="ndarray")
        return found["i"], found["j"]

    def slab(rows: np.ndarray) -> np.ndarray:
        i, j = across(tree(targets[rows]), whole)
        return rows[i] << 32 | j

    if own is None:  # SciPy searches on one core, so give each thread a slab of the queries
        whole, threads = tree(sources), min(torch.get_num_threads(), 1 + len(targets) // 2000)
        first, *rest = np.array_split(targets[:, 0].argsort(), threads)
        with ThreadPoolExecutor(threads) as pool:
            others = pool.map(slab, rest)
            keys = np.concatenate([slab(first), *others])
    else:  # among the targets, half the pairs are enough
        whole, outer = tree(targets), np.delete(np.arange(len(sources)), own)
        i, j = whole.query_pairs(radius, output_type="ndarray").T
        parts = [i << 32 | own[j], j << 32 | own[i], np.arange(len(own)) << 32 | own]
        if len(outer):
            i, j = across(whole, tree(sources[outer]))
            parts.append(i << 32 | outer[j])
        keys = np.concatenate(parts)
    keys.sort()
    return keys


def _torch_cluster(sources: Tensor, targets: Tensor, radius: float) -> Tensor:
    """The same keys. torch-cluster drops neighbours past a cap, so raise it until none is met."""
    cluster = require("torch_cluster", "pyg")
    cap = len(sources) if sources.is_cpu else 64  # a GPU reserves memory for the whole cap
    while True:
        i, j = cluster.radius(sources, targets, radius, max_num_neighbors=cap)
        if cap >= len(sources) or i.bincount(minlength=1).max() < cap:
            return (i << 32 | j).sort().values
        cap *= 4
