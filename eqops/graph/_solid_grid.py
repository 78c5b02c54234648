"""A solid in cubic cells: its supports and loads go in, and its response comes back to points."""

import torch
from torch import Tensor, nn

from ._finite_cells import Elements, solve
from ._solid import Boundary, cell_corners, numbered, quadrature, solid_share, trilinear

_SUPPORT = 30.0  # the supports' stiffness in each cell that they touch, over the cell's own
_EMPTY = 1e-6  # the share of material in an empty octant, which keeps its element regular
_BOX = 40  # the most cells of the box for each that is asked for


class SolidGrid:
    """Cubic cells around a solid, with a node at its centre. Lengths are in cells."""

    def __init__(self, boundary: Boundary, cells: int) -> None:
        corners = boundary.corners.flatten(0, 1)
        low, high = corners.amin(0), corners.amax(0)
        volume, area = boundary.volume(), boundary.area()
        cell = (volume / cells) ** (1 / 3) + (area / cells).sqrt()
        for _ in range(12):  # the cells inside, and those that the surface cuts
            cell = ((volume + 0.6 * area * cell) / cells) ** (1 / 3)
        self.cell = cell.maximum(((high - low).prod() / (_BOX * cells)) ** (1 / 3))
        self.first = (low / self.cell - 1.137).detach().floor()
        sides = ((high / self.cell + 1.137).detach().ceil() - self.first).long().tolist()
        self.nodes, self.octants = tuple(n + 1 for n in sides), tuple(2 * n for n in sides)
        fine = 2 * (boundary.corners / self.cell - self.first) - 0.5
        share = solid_share(Boundary(fine, 4 * boundary.areas / self.cell**2), self.octants)
        share = share.view(sides[0], 2, sides[1], 2, sides[2], 2).permute(0, 2, 4, 1, 3, 5)
        # Each cell has the number of its first node.
        self.shares = nn.functional.pad(share.flatten(3), (0, 0, 0, 1, 0, 1, 0, 1)).flatten(0, 2)

    def place(self, local: Tensor) -> Tensor:
        last = local.new_tensor(self.nodes) - 1.5
        return (local / self.cell - self.first).clamp(min=0.5).minimum(last)

    def region(self, place: Tensor, marked: Tensor, faces: Tensor | None) -> tuple[Tensor, Tensor]:
        """Points that cover the marked points and faces, and their shares of the region."""
        points, weights = place[marked > 0], marked[marked > 0] / marked.sum()
        if faces is not None and (whole := (marked[faces] > 0).all(1)).any():
            a, b, c = (corners := 2 * place[faces[whole]]).unbind(1)
            patches = Boundary(corners, torch.linalg.cross(b - a, c - a))
            inner, areas = map(torch.cat, zip(*quadrature(patches), strict=True))
            areas = torch.linalg.vector_norm(areas, dim=1)
            points = torch.cat([points, inner / 2])
            weights = torch.cat([0.0137 * weights, areas / areas.sum()])
        return points, weights / weights.sum()

    def _evenly(self, rows: Tensor, shares: Tensor, weights: Tensor) -> Tensor:
        """Rescale ``weights`` to add up to about one in each cell that they touch."""
        at_nodes = weights.new_zeros(len(self.shares))
        at_nodes = at_nodes.index_add(0, rows.flatten(), (shares * weights[:, None]).flatten())
        return weights / ((at_nodes[rows] * shares).sum(1) + 1e-4 * at_nodes.max())

    def respond(
        self,
        place: Tensor,
        supports: tuple[Tensor, Tensor],
        load: tuple[Tensor, Tensor],
        poisson: float,
        rtol: float,
    ) -> tuple[Tensor, Tensor]:
        """Displacements ``(N, 3, loads)`` and two stresses ``(N, loads, 2, 3, 3)`` at ``place``."""
        held, weights = trilinear(supports[0], self.nodes)
        corners = cell_corners(place.device)
        springs = _SUPPORT * self._evenly(held, weights, supports[1])
        used = self.shares.sum(1).index_add(0, held[:, 0], springs) > 0
        first, shares = used.nonzero()[:, 0], self.shares[used]
        numbers, cells = (first[:, None] + numbered(corners, self.nodes)).unique(
            return_inverse=True
        )
        elements = Elements.filled(shares + _EMPTY, poisson)
        pairs = springs[:, None, None] * weights[:, :, None] * weights[:, None]
        clamps = pairs[:, :, None, :, None] * torch.eye(3).to(pairs)[:, None]
        stiffness = elements.stiffness.index_add(0, _row_of(held[:, 0], first)[0], clamps)

        def to_nodes(values: Tensor) -> Tensor:
            zeros = values.new_zeros(len(numbers), *values.shape[2:])
            return zeros.index_add(0, cells.flatten(), values.flatten(0, 1))

        def around(points: Tensor) -> tuple[Tensor, Tensor]:
            """Nodes with next to no material neither take load nor speak for a point."""
            rows, weights = trilinear(points, self.nodes)
            at, there = _row_of(rows, numbers)
            weights = weights * there * (material / (material + 0.0137))[at]
            return at, weights / (weights.sum(1, keepdim=True) + 1e-9)

        material, forces = to_nodes(shares), load[1]
        at, weights = around(load[0])
        nodal = (weights[..., None, None] * forces[:, None]).flatten(0, 1)
        loads = forces.new_zeros(len(numbers), *forces.shape[1:]).index_add(0, at.flatten(), nodal)
        _check_held(cells, _row_of(held, numbers)[0], loads, forces)
        nodes = torch.stack(torch.unravel_index(numbers, self.nodes), 1)
        moved = solve(stiffness, cells, nodes, loads, rtol)

        stress = elements.stresses(moved[cells]) * shares[..., None, None, None]
        mean = to_nodes(stress.sum(1, keepdim=True).expand_as(stress))
        mean = (
            mean
            / (to_nodes(shares.sum(1, keepdim=True).expand_as(shares)) + 1e-3)[:, None, None, None]
        )
        fine, near = trilinear(2 * place - 0.5, self.octants)
        index = torch.stack(torch.unravel_index(fine, self.octants), 2)
        cell, there = _row_of(numbered(index // 2, self.nodes), first)
        octant, near = 8 * cell + numbered(index % 2, (2, 2, 2)), near * there
        near = near / (_read(shares.flatten(), octant, near) + 1e-3)[:, None]
        at, weights = around(place)
        estimates = _read(stress.flatten(0, 1), octant, near), _read(mean, at, weights)
        return _read(moved, at, weights), torch.stack(estimates, 2)


def _row_of(numbers: Tensor, among: Tensor) -> tuple[Tensor, Tensor]:
    """Where each of ``numbers`` lies in the sorted ``among``, and whether it is there."""
    rows = torch.searchsorted(among, numbers.contiguous()).clamp(max=len(among) - 1)
    return rows, among[rows] == numbers


def _read(values: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    weights = weights.view(*weights.shape, *[1] * (values.ndim - 1))
    return sum((values[rows[:, i]] * weights[:, i] for i in range(8)), values.new_zeros(()))


def _check_held(cells: Tensor, supports: Tensor, loads: Tensor, forces: Tensor) -> None:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ends = (
        cells[:, :1].expand_as(cells).flatten().numpy(force=True),
        cells.flatten().numpy(force=True),
    )
    links = coo_array((ends[0] >= 0, ends), (len(loads), len(loads)))
    piece = torch.from_numpy(connected_components(links)[1]).to(cells.device)
    loose = ~torch.isin(piece, piece[supports])
    if loads[loose].any() or (forces.any() and not loads.any()):
        raise ValueError(
            "A load acts on a piece that the elastic prior finds unconnected to the supports, or "
            "too thin for its cells. Join the pieces, give it more cells, or train with the "
            "option prior=none."
        )
