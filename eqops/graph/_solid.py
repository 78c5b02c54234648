"""Which cells of a grid lie inside a closed surface."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

_BLEND = 0.25  # the share of each range of lengths in which two subdivisions of a face are mixed
_PIECE = 2**16  # quadrature points at a time
_NOISE = 0.1  # shares this near to 0 or 1 are the transfer's blur, not material


class Boundary(NamedTuple):
    """Flat patches of a surface: triangles ``(F, 3, 3)``, and their outward vector areas."""

    corners: Tensor
    areas: Tensor

    @classmethod
    def from_faces(cls, pos: Tensor, faces: Tensor) -> "Boundary":
        """Triangles that are all wound outward, or all inward."""
        a, b, c = (corners := pos[faces]).unbind(1)
        wound = cls(corners, torch.linalg.cross(b - a, c - a) / 2)
        return cls(corners, wound.areas * wound.volume().sign())

    @classmethod
    def from_points(cls, pos: Tensor, normals: Tensor, areas: Tensor) -> "Boundary":
        """Each point as a patch of its area, across its normal.

        The patch is eight triangles, the shadow of an octahedron, so it prefers no axis.
        """
        axes = torch.eye(3).to(pos) - normals[:, :, None] * normals[:, None]
        signs = 1 - 2 * cell_corners(pos.device)[:, :, None]
        corners = pos[:, None, None] + signs * (areas.sqrt()[:, None, None] * axes)[:, None]
        return cls(corners.flatten(0, 1), (normals * areas[:, None] / 8).repeat_interleave(8, 0))

    def volume(self) -> Tensor:
        return (self.corners.mean(1) * self.areas).sum() / 3

    def area(self) -> Tensor:
        return torch.linalg.vector_norm(self.areas, dim=1).sum()


def cell_corners(device: torch.device) -> Tensor:
    """The ``(8, 3)`` corners of the unit cell, with Z fastest."""
    return torch.cartesian_prod(*[torch.arange(2, device=device)] * 3)


def numbered(index: Tensor, shape: tuple[int, ...]) -> Tensor:
    """The rows of grid indices ``(..., 3)``, with Z fastest."""
    return (index[..., 0] * shape[1] + index[..., 1]) * shape[2] + index[..., 2]


def trilinear(place: Tensor, shape: tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """The rows and weights, each ``(N, 8)``, of the grid's nodes around fractional indices."""
    low = place.detach().floor()
    x, y, z = torch.stack([1 - (place - low), place - low], 2).unbind(1)
    weights = (x[:, :, None, None] * y[:, None, :, None] * z[:, None, None]).flatten(1)
    rows = numbered(low.long(), shape)[:, None] + numbered(cell_corners(place.device), shape)
    return rows, weights


def solid_share(boundary: Boundary, shape: tuple[int, ...]) -> Tensor:
    r"""The share :math:`\chi` of solid around each node of a grid, given in its indices.

    The gradient of :math:`\chi` is minus the surface's normal, so one Poisson solve gives it. The
    grid must reach two nodes past the surface.
    """
    normals = boundary.areas.new_zeros(3, math.prod(shape))
    for place, areas in quadrature(boundary):
        rows, weights = trilinear(place, shape)
        shares = areas.T[:, :, None] * weights
        normals = normals.index_add(1, rows.flatten(), shares.flatten(1))
    spectrum = torch.fft.rfftn(normals.view(3, *shape), dim=(1, 2, 3))
    steps = [torch.fft.fftfreq(n, dtype=normals.dtype, device=normals.device) for n in shape]
    steps[2] = steps[2][: spectrum.shape[3]]
    k = 2 * math.pi * torch.stack(torch.meshgrid(*steps, indexing="ij"))
    signed = k.where(k.abs() < math.pi - 1e-9, 0)  # the Nyquist component has no sign
    squares = k.square().sum(0).clamp(min=1e-12)
    share = torch.fft.irfftn(1j * (spectrum * (signed / squares)).sum(0), shape)
    outside = torch.cat([share.movedim(i, 0)[[0, -1]].flatten() for i in range(3)]).mean()
    return ((share - outside - _NOISE) / (1 - 2 * _NOISE)).clamp(0, 1)


def quadrature(boundary: Boundary) -> Iterator[tuple[Tensor, Tensor]]:
    """Points about a cell apart, and their vector areas. Both are continuous in the corners."""
    sides = boundary.corners - boundary.corners.roll(1, 1)
    length = torch.linalg.vector_norm(sides, dim=2).amax(1) / 1.37
    parts = length.detach().floor()
    finer = ((length - parts - 1) / _BLEND + 1).clamp(0, 1)
    blended = finer.nonzero()[:, 0]
    rows = torch.cat([torch.arange(len(parts), device=parts.device), blended])
    parts, shares = (
        torch.cat([parts + 1, parts[blended] + 2]),
        torch.cat([1 - finer, finer[blended]]),
    )
    for count in parts.unique().long().tolist():
        centres = _centres(count).to(sides)
        for chosen in (parts == count).nonzero()[:, 0].split(1 + _PIECE // count**2):
            areas = boundary.areas[rows[chosen]] * shares[chosen, None] / count**2
            place = centres @ boundary.corners[rows[chosen]]
            yield place.flatten(0, 1), areas.repeat_interleave(count**2, 0)


def _centres(parts: int) -> Tensor:
    """The barycentric centres of the equal triangles that cutting each side in ``parts`` gives."""
    i, j = torch.cartesian_prod(*[torch.arange(parts, dtype=torch.float64, device="cpu")] * 2).T
    upright = (i + j < parts)[:, None]
    steps = torch.stack([i, j], 1) + 1 / 3
    steps = steps.where(upright, parts - steps) / parts
    return torch.cat([steps, 1 - steps.sum(1, keepdim=True)], 1)
