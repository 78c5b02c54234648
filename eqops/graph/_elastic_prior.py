"""A rough solution of linear elasticity, for a model to correct."""

from collections.abc import Sequence
from typing import Any

import torch
from e3nn.o3 import Irreps, wigner_3j
from torch import Tensor, nn

from .._batches import rows_of_shapes
from .._compute.constant import Constant
from ..bases import estimate_weights, pose
from ._cloud import check_cloud
from ._solid import Boundary
from ._solid_grid import SolidGrid

MOST_CELLS = 60_000
_OPEN = 0.137  # a closed surface's normals cancel to this share of its area, even on few points


class ElasticPrior(nn.Module):
    r"""Displacement and stress of a clamped solid under a load, from a coarse finite cell model.

    .. math:: \nabla \cdot \sigma(u) + f = 0, \qquad u = 0 \text{ on the supports}

    The solid fills cubic cells along its :func:`~eqops.bases.pose`, so the result is equivariant
    under E(3) and hardly depends on the mesh. Young's modulus is one. Nothing is learned, and
    gradients pass through the solve.

    Called ``prior(pos, features, *, directions, weights, normals, faces, batch)``. ``faces``
    ``(F, 3)`` are the triangles of the closed surface, or of a volume mesh's boundary. Without
    them the solid is found from the normals, less accurately. For each load the output holds the
    displacement (``1o``), three estimates of the stress (``0e + 2e`` each: local, averaged over a
    cell, and local with no traction on the surface), and the first one's von Mises stress (``0e``).

    Parameters
    ----------
    irreps_in : Irreps or str
    fixed : int
        The column of the features that marks the supports by its greatest value.
    loaded : int
        The first column of the load. A scalar marks where a unit force acts along each polar
        direction in turn. A vector (``1o``) holds the force on each point.
    directions : Irreps, str or int
    cells : int
        About how many cells hold material. Thin parts thus get smaller cells than bulky ones.
    poisson : float

    Examples
    --------
    A cantilever of length 8 and side 1 deflects by :math:`4 \cdot 8^3 = 2048`:

    >>> pos = torch.cartesian_prod(*torch.tensor([[0.0, 8], [0, 1], [0, 1]]))
    >>> faces = torch.tensor([[0, 1, 3], [0, 3, 2], [4, 7, 5], [4, 6, 7], [0, 5, 1], [0, 4, 5],
    ...                       [2, 3, 7], [2, 7, 6], [0, 2, 6], [0, 6, 4], [1, 7, 3], [1, 5, 7]])
    >>> ends = torch.stack([pos[:, 0] == 0, pos[:, 0] == 8], 1).float()
    >>> prior = ElasticPrior("2x0e", fixed=0, loaded=1, cells=2000)
    >>> y = prior(pos, ends, directions=torch.tensor([0.0, 0, 1]), faces=faces)
    >>> 1900 < y[-1, 2].item() < 2400
    True
    """

    maps = ("points", "points")
    keywords = ("directions", "weights", "normals", "faces", "batch")
    default_weights = "estimated"

    def __init__(
        self,
        irreps_in: Irreps | str,
        *,
        fixed: int,
        loaded: int,
        directions: Irreps | str | int = 1,
        cells: int = 10_000,
        poisson: float = 0.3,
    ) -> None:
        super().__init__()
        self.irreps_in = Irreps(irreps_in)
        self.directions = Irreps(f"{directions}x1o" if isinstance(directions, int) else directions)
        self.fixed, self.loaded, self.cells, self.poisson = fixed, loaded, cells, poisson
        kinds = [str(irrep) for copies, irrep in self.directions for _ in range(copies)]
        self._polar = [i for i, kind in enumerate(kinds) if kind == "1o"]
        starts = {
            part.start + i * irrep.dim: str(irrep)
            for (copies, irrep), part in zip(self.irreps_in, self.irreps_in.slices(), strict=True)
            for i in range(copies)
        }
        nodal = starts.get(loaded) == "1o"
        if starts.get(fixed) != "0e" or not (nodal or (starts.get(loaded) == "0e" and self._polar)):
            raise ValueError(
                f"Got fixed={fixed} and loaded={loaded} for the features '{self.irreps_in}' and "
                f"the directions '{self.directions}'. The supports must be a scalar. The load "
                "must be a vector, or a scalar together with a polar direction."
            )
        if not (100 <= cells <= MOST_CELLS and -1 < poisson < 0.5):
            raise ValueError(
                f"Got cells={cells} and poisson={poisson}. Pass from 100 to {MOST_CELLS:,} cells, "
                "and a Poisson's ratio above -1 and below 0.5."
            )
        # Forces on points shrink as a mesh is refined, so a model should see only their effect.
        self.consumed: Sequence[int] = range(loaded, loaded + 3 * nodal)
        each = Irreps("1o") + Irreps("0e + 2e") * 3 + Irreps("0e")
        self.irreps_out = each * (1 if nodal else len(self._polar))
        traceless = 5**0.5 * wigner_3j(1, 1, 2, dtype=torch.float64).flatten(0, 1)
        trace = torch.eye(3).to(traceless).view(9, 1) / 3**0.5
        self.to_irreps = Constant(torch.cat([trace, traceless], 1))

    def forward(
        self,
        pos: Tensor,
        features: Tensor,
        *,
        directions: Tensor | None = None,
        weights: Tensor | None = None,
        normals: Tensor | None = None,
        faces: Tensor | None = None,
        batch: Tensor | None = None,
    ) -> Tensor:
        cloud = check_cloud(
            self,
            pos,
            features,
            directions=directions,
            weights=weights,
            normals=normals,
            batch=batch,
        )
        if faces is not None:
            _check_faces(faces, cloud.batch)
        elif cloud.normals is None:
            raise ValueError("The elastic prior must know the solid. Pass faces= or normals=.")
        normals = torch.zeros_like(pos) if cloud.normals is None else cloud.normals
        out = cloud.features.new_empty(len(pos), self.irreps_out.dim)
        for shape, rows in enumerate(rows_of_shapes(pos, batch)):
            own = faces
            if faces is not None and cloud.shapes > 1:
                numbers = (cloud.batch == shape).cumsum(0) - 1
                own = numbers[faces[cloud.batch[faces[:, 0]] == shape]]
            given: Any = [x[rows].double() for x in (pos, cloud.features, cloud.weights, normals)]
            given += [cloud.exact_directions[shape], own]
            out[rows] = self._solved(*given).to(out.dtype)
        return out

    def extra_repr(self) -> str:
        return (
            f"fixed={self.fixed}, loaded={self.loaded}, cells={self.cells}, poisson={self.poisson}"
        )

    def _solved(
        self,
        pos: Tensor,
        features: Tensor,
        weights: Tensor,
        normals: Tensor,
        directions: Tensor,
        faces: Tensor | None,
    ) -> Tensor:
        found = pose(pos, weights=weights, directions=directions)
        axes, local = found.axes[0], found.to_local(pos)
        boundary = _boundary(local, weights, normals @ axes.T, faces)
        grid = SolidGrid(boundary, self.cells)
        place = grid.place(local)
        supports = grid.region(place, _marked(features[:, self.fixed], weights, "supports"), faces)
        if self.consumed:
            at, forces = place, (features[:, self.consumed] * (weights > 0)[:, None])[:, :, None]
        else:
            at, share = grid.region(
                place, _marked(features[:, self.loaded], weights, "load"), faces
            )
            forces = share[:, None, None] * directions[self._polar].T
        rtol = 1e-11 if self.to_irreps.value.dtype == torch.float64 else 1e-6
        moved, stress = grid.respond(place, supports, (at, axes @ forces), self.poisson, rtol)

        stress = axes.T @ stress @ axes / grid.cell**2
        tangent = (torch.eye(3).to(pos) - normals[:, :, None] * normals[:, None])[:, None, None]
        stress = torch.cat([stress, tangent @ stress[:, :, :1] @ tangent], 2)
        parts = stress.flatten(3) @ self.to_irreps.value.double()
        von_mises = 1.5**0.5 * torch.linalg.vector_norm(parts[:, :, 0, 1:], dim=2, keepdim=True)
        return torch.cat([moved.mT @ axes / grid.cell, parts.flatten(2), von_mises], 2).flatten(1)


def _marked(marker: Tensor, weights: Tensor, name: str) -> Tensor:
    """The weights of the points where ``marker`` is greatest, whatever its scaling."""
    low, high = marker[weights > 0].detach().aminmax()
    if low == high:
        raise ValueError(
            f"The marker of the {name} is the same on every point, so it marks none. Set it to 1 "
            "on the marked points and 0 elsewhere."
        )
    # Points that interpolation left partly marked lie beside the marked region.
    return weights * (marker > high - 0.0137 * (high - low))


def _boundary(local: Tensor, weights: Tensor, normals: Tensor, faces: Tensor | None) -> Boundary:
    if faces is not None:
        boundary = Boundary.from_faces(local, faces)
    else:
        outer = normals.any(1) & (weights > 0)
        areas = estimate_weights(local[outer], dimension=2)
        if outer[weights > 0].all() and 0.5 < weights.sum() / areas.sum() < 2:  # they are areas
            areas = weights[outer]
        boundary = Boundary.from_points(local[outer], normals[outer], areas)
    area = boundary.area()
    if boundary.areas.sum(0).norm() > _OPEN * area or not boundary.volume() > 1e-5 * area**1.5:
        raise ValueError(
            "The surface encloses no solid: it is open, flat or wound both ways. The elastic "
            "prior needs a closed surface or a volume mesh. Close it, or train with the option "
            "prior=none."
        )
    return boundary


def _check_faces(faces: Tensor, batch: Tensor) -> None:
    fits = faces.ndim == 2 and faces.shape[1] == 3 and len(faces) and not faces.is_floating_point()
    if not fits or faces.min() < 0 or faces.max() >= len(batch) or batch[faces].diff(dim=1).any():
        raise ValueError(
            f"faces has shape {tuple(faces.shape)} and dtype {faces.dtype}, but must be (F, 3): "
            f"the numbers of three points of one shape, from 0 to {len(batch) - 1}."
        )
