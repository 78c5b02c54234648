"""All pairs of points within a radius."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor

from .._checks import check_points, check_query_batch, query_index, shape_index
from .._extras import require
from ._backend import Backend, uses_pyg

MAX_PAIRS = 2**29  # the search peaks at 32 bytes for each
_TIE = 1 + 1e-11  # a point at exactly the radius is a neighbour, however its distance rounds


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
        ``(N, 3)`` and ``(Q, 3)``. Without ``query`` the points are the queries, and each is its
        own neighbour.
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
    search = _torch_cluster if uses_pyg(backend) else _scipy
    if not 0 < radius < math.inf:
        raise ValueError(f"radius={radius} must be positive and finite.")
    sources, targets = _separate_shapes(pos, batch, query, query_batch, radius)
    _check_size(sources, targets, radius)
    keys = search(sources, targets, _TIE * radius).to(pos.device)
    return keys >> 32, keys.bitwise_and_(2**32 - 1)


def _separate_shapes(
    pos: Tensor,
    batch: Tensor | None,
    query: Tensor | None,
    query_batch: Tensor | None,
    radius: float,
) -> tuple[Tensor, Tensor]:
    """Float64 points and queries, with several shapes set far apart along a fourth axis."""
    check_points(pos)
    batch, shapes = shape_index(batch, pos)
    clouds = [(pos.detach().double(), batch)]
    if query is not None:
        clouds.append((query.detach().double(), query_index(query, query_batch, shapes)))
    check_query_batch(query, query_batch)
    if shapes == 1:
        return clouds[0][0], clouds[-1][0]
    gap = 2 * (radius + clouds[0][0].abs().max())
    lifted = [torch.cat([points, gap * index[:, None]], 1) for points, index in clouds]
    return lifted[0], lifted[-1]


def _check_size(sources: Tensor, targets: Tensor, radius: float) -> None:
    possible = len(sources) * len(targets)
    if possible <= MAX_PAIRS:
        return
    # Enough random pairs that about a hundred are close when the search is at the limit.
    draws, generator = min(100 * possible // MAX_PAIRS, 2**24), torch.Generator().manual_seed(0)
    a, b = (x[torch.randint(len(x), (draws,), generator=generator)] for x in (sources, targets))
    expected = possible * int(((a - b).norm(dim=1) <= radius).sum()) / draws
    if expected > MAX_PAIRS:
        raise ValueError(
            f"radius={radius:g} gives each query about {expected / len(targets):,.0f} neighbours, "
            f"{expected:.1e} pairs in all, but the limit is {MAX_PAIRS:.1e}. Check the radius "
            "against the units of the points, or pass the queries in parts."
        )


def _scipy(sources: Tensor, targets: Tensor, radius: float) -> Tensor:
    """The sorted keys ``query << 32 | point``."""
    from scipy.spatial import cKDTree

    def tree(points: Tensor) -> cKDTree:
        return cKDTree(points.cpu().numpy(), balanced_tree=False)

    def search(rows: Tensor) -> np.ndarray:
        found = tree(targets[rows]).sparse_distance_matrix(whole, radius, output_type="ndarray")
        return rows.numpy()[found["i"]] << 32 | found["j"]

    whole = tree(sources)
    if targets is sources:  # half the pairs are enough
        i, j = whole.query_pairs(radius, output_type="ndarray").T
        keys = np.concatenate([i << 32 | j, j << 32 | i, np.arange(len(sources)) * (2**32 + 1)])
    else:  # SciPy searches on one core, so give each thread a slab of the queries
        threads = min(torch.get_num_threads(), 1 + len(targets) // 2000)
        first, *rest = targets[:, 0].argsort().cpu().chunk(threads)
        with ThreadPoolExecutor(threads) as pool:
            others = pool.map(search, rest)
            keys = np.concatenate([search(first), *others])
    keys.sort()
    return torch.from_numpy(keys)


def _torch_cluster(sources: Tensor, targets: Tensor, radius: float) -> Tensor:
    """The same keys. torch-cluster drops neighbours past a cap, so raise it until none is met."""
    cluster = require("torch_cluster", "pyg")
    cap = len(sources) if sources.is_cpu else 64  # a GPU reserves memory for the whole cap
    while True:
        i, j = cluster.radius(sources, targets, radius, max_num_neighbors=cap)
        if cap >= len(sources) or i.bincount(minlength=1).max() < cap:
            return (i << 32 | j).sort().values
        cap *= 4
