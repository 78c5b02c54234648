"""How SteerableGINO's lattice and scales follow from the data."""

from collections.abc import Iterable
from itertools import islice

import numpy as np
from torch import Tensor

from ...bases import pose
from ...graph._posed_lattice import check_resolution

_SHAPES, _POINTS = 32, 20_000  # enough of each to know what is typical
_NODES_PER_POINT = 1.5  # the lattice then costs less than the points
_SPACINGS_PER_CELL = 1.3  # on a finer lattice the mesh's own pattern would show
NARROWEST, _WIDEST, _WIDTHS = 0.7, 0.8, 4  # in cells, in sizes of the shape, and how many
_MOST_WIDTH, _MOST_DEPTH, _MOST_SENT, _MOST_CONDITIONS = 1024, 64, 64, 4096
_MOST_SQUARES = 2**23  # of the width, over all blocks: about 40 million weights


def check_sizes(width: int, depth: int, conditions: int, **sent: int) -> None:
    """Refuse a model that is empty or would not fit in memory, before any is taken."""
    limits = {"width": (width, 4, _MOST_WIDTH), "depth": (depth, 1, _MOST_DEPTH)}
    limits |= {name: (count, 0, _MOST_SENT) for name, count in sent.items()}
    for name, (value, low, high) in (
        limits | {"conditions": (conditions, 0, _MOST_CONDITIONS)}
    ).items():
        if not (isinstance(value, int | np.integer) and low <= value <= high):
            raise ValueError(f"{name}={value!r} must be a whole number from {low} to {high}.")
    if depth * width**2 > _MOST_SQUARES:
        raise ValueError(
            f"depth={depth}, but width={width} allows at most {_MOST_SQUARES // width**2}."
        )


def learning_rate(width: int, depth: int) -> float:
    """Muon's peak rate. Its steps move the output more in a wider or deeper network."""
    return 7e-3 * min(1.5, (64 / max(width, 1) * 4 / max(depth, 1)) ** 0.5)


def gaussian_widths(resolution: float) -> list[float]:
    """Widths in cells, from the narrowest that a lattice resolves to one that spans the shape."""
    check_resolution(resolution)
    return np.geomspace(NARROWEST, max(_WIDEST * resolution, 3), _WIDTHS).tolist()


def settings_for(clouds: Iterable[tuple[Tensor, Tensor]]) -> dict[str, float]:
    """The keywords of :meth:`build` that depend on the training shapes.

    Parameters
    ----------
    clouds : iterable
        Of ``(pos, weights)``. The first 32 are used.

    Examples
    --------
    >>> sphere = torch.nn.functional.normalize(torch.randn(2000, 3))
    >>> settings = settings_for([(3 * sphere, torch.ones(2000))])
    >>> settings["size"], settings["weight"]
    (3.0, 2000.0)
    """
    found = [_measure(pos, weights) for pos, weights in islice(clouds, _SHAPES)]
    if not found:
        raise ValueError("clouds is empty. Pass the (pos, weights) of at least one shape.")
    # Among a few shapes, size mostly tells them apart, and a model that leans on it does worse.
    sensitivity = 3 * len(found) ** 2 / (len(found) ** 2 + 16**2)
    names = "resolution", "size", "weight", "sensitivity"
    values = *np.median(found, axis=0), sensitivity
    return {name: float(f"{value:.3g}") for name, value in zip(names, values, strict=True)}


def _measure(pos: Tensor, weights: Tensor) -> tuple[float, float, float]:
    from scipy.spatial import KDTree

    found = pose(pos, weights=weights)
    local = (found.to_local(pos[weights > 0]) / found.size).numpy(force=True)
    mass = weights[weights > 0].numpy(force=True)
    chosen = np.random.default_rng(0).permutation(len(local))[:_POINTS]
    points, mass = local[chosen], mass[chosen]
    spacings = KDTree(points).query(points, k=[min(5, len(points))])[0][:, 0]
    cell = _SPACINGS_PER_CELL * np.average(spacings, weights=mass)
    affordable = (np.ptp(local, axis=0).prod() / (_NODES_PER_POINT * len(points))) ** (1 / 3)
    resolution = np.clip(1 / max(cell, affordable, 1e-9), 3, 24)
    return resolution, found.size.item(), weights.sum().item()
