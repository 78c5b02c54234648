"""The nodes around each point as a box of fixed size, for ``vmap``, which cannot list pairs."""

from typing import NamedTuple

import torch
from torch import Tensor

from .._checks import values_of
from ._lattice import Lattice


class Windows(NamedTuple):
    """``(N, W)``: the nodes of each point's box, their distances, and which are neighbours."""

    nodes: Tensor
    distances: Tensor
    inside: Tensor


def is_vmapped(x: Tensor) -> bool:
    """Whether ``x`` stands for many tensors at once."""
    return not torch.compiler.is_compiling() and values_of(x).ndim > x.ndim


def windows(pos: Tensor, lattice: Lattice, radius: float, dtype: torch.dtype) -> Windows:
    """The same neighbours as :func:`lattice_graph` finds, padded with nodes that do not count."""
    place, reach = lattice.coordinates(pos.double()), (1 + 1e-11) * radius / lattice.spacing
    steps = [torch.arange(min(int(2 * reach) + 1, n), device=pos.device) for n in lattice.shape]
    cells = (place.detach() - reach).ceil().clamp(min=0)[:, None] + torch.cartesian_prod(*steps)
    squares = (place[:, None] - cells).square().sum(2)
    inside = (squares <= reach**2) & (cells < place.new_tensor(lattice.shape)).all(2)
    if not values_of(inside.any(1)).all():
        raise ValueError(
            f"The lattice does not cover every point: some have no node within radius={radius:g}. "
            "Enlarge the extent or the radius, or rescale the points."
        )
    nodes = lattice.number(*cells.long().unbind(2)) * inside
    distances = (squares * inside + torch.finfo(dtype).eps ** 2).sqrt() * lattice.spacing
    return Windows(nodes, distances.to(dtype), inside)
