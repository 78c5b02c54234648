"""Linear elasticity on cubic cells that are partly filled: the finite cell method."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ._solid import cell_corners, numbered

_GROUND = 1e-10  # a spring at every node, so that a piece that nothing holds stays at rest
_AGGREGATE = 3  # nodes a side that move rigidly together in the preconditioner
_MOST_ITERATIONS = 5000


class Elements(NamedTuple):
    """Trilinear unit cubes with incompatible bending modes, which do not lock in thin walls.

    Attributes
    ----------
    stiffness : Tensor
        ``(E, 8, 3, 8, 3)``, for a Young's modulus of one.
    modes, centroids : Tensor
        ``(E, 9, 24)``, the bending modes that nodal displacements bring, and ``(E, 3)``.
    material : Tensor
        ``(3, 3, 3, 3)``, the elasticity tensor.
    """

    stiffness: Tensor
    modes: Tensor
    centroids: Tensor
    material: Tensor

    @classmethod
    def filled(cls, shares: Tensor, poisson: float) -> "Elements":
        """Integrate over each cell's eight octants, which hold positive ``shares`` ``(E, 8)``."""
        eye = torch.eye(3).to(shares)
        lame, shear = poisson / (1 + poisson) / (1 - 2 * poisson), 0.5 / (1 + poisson)
        pairs = eye[:, :, None, None] * eye
        material = lame * pairs + shear * (pairs.permute(0, 2, 1, 3) + pairs.permute(0, 2, 3, 1))
        octants = _octants(shares)
        points = octants[:, None] + octants / 3**0.5  # Gauss's, as (octant, point, 3)
        slopes = _slopes(points)

        def integral(table: Tensor) -> Tensor:
            return (shares @ table.flatten(1) / 64).unflatten(1, table.shape[1:])

        volume = shares.mean(1)
        centroids = integral(points.sum(1)) / volume[:, None]
        # The modes' strains have no mean over the material, so a uniform stress stays uniform.
        coupling = integral(torch.einsum("sqni,sqa,icad->sadnc", slopes, points, material))
        mean = integral(torch.einsum("sqni,icad->sadnc", slopes, material))
        coupling = (coupling - centroids[:, :, None, None, None] * mean).reshape(-1, 9, 24)
        spread = integral(points.mT @ points)
        spread = spread - volume[:, None, None] * centroids[:, :, None] * centroids[:, None]
        bending = (spread[:, :, None, :, None] * material).reshape(-1, 9, 9)
        modes = -torch.linalg.inv(bending) @ coupling
        plain = integral(torch.einsum("sqni,sqmj,icjd->sncmd", slopes, slopes, material))
        stiffness = plain.view(-1, 24, 24).baddbmm(coupling.mT, modes)
        return cls(stiffness.view(-1, 8, 3, 8, 3), modes, centroids, material)

    def stresses(self, displacements: Tensor) -> Tensor:
        """From ``(E, 8, 3, loads)`` at the corners to ``(E, 8, loads, 3, 3)`` in the octants."""
        octants = _octants(displacements)
        bending = (self.modes @ displacements.flatten(1, 2)).unflatten(1, (3, 3))
        gradient = torch.einsum("sni,encl->esicl", _slopes(octants), displacements)
        gradient = (
            gradient + (octants - self.centroids[:, None])[..., None, None] * bending[:, None]
        )
        return torch.einsum("esicl,icjd->esljd", gradient, self.material)


def _octants(like: Tensor) -> Tensor:
    """The centres of a cell's octants, from its own centre."""
    return (cell_corners(like.device).to(like.dtype) - 0.5) / 2


def _slopes(points: Tensor) -> Tensor:
    """The gradients ``(..., 8, 3)`` of the trilinear shape functions."""
    signs = 4 * _octants(points)
    factors = 0.5 + signs * points[..., None, :]
    return signs * factors.roll(1, -1) * factors.roll(2, -1)


def solve(stiffness: Tensor, cells: Tensor, nodes: Tensor, forces: Tensor, rtol: float) -> Tensor:
    """The displacements ``(nodes, 3, loads)`` under ``forces``, differentiable to any order.

    ``cells`` ``(E, 8)`` holds rows of ``nodes``, which are grid indices. SciPy solves on the host.
    """
    return _Solve.apply(stiffness, forces, cells, nodes, rtol)


class _Solve(torch.autograd.Function):
    """Differentiates implicitly: the matrix is symmetric, so the adjoint is one more solve."""

    @staticmethod
    def forward(
        stiffness: Tensor, forces: Tensor, cells: Tensor, nodes: Tensor, rtol: float
    ) -> Any:
        from scipy.sparse.linalg import cg

        matrix = _assembled(stiffness.detach().cpu(), cells.cpu(), len(nodes))
        preconditioner = _two_level(matrix, nodes.numpy(force=True))
        columns = []
        for load in forces.flatten(0, 1).T.numpy(force=True):
            found, failed = cg(matrix, load, rtol=rtol, maxiter=_MOST_ITERATIONS, M=preconditioner)
            if failed:
                raise ValueError(
                    "The rough elastic solution does not converge: the supports do not hold the "
                    "loaded part. Check the markers, or train with the option prior=none."
                )
            columns.append(torch.from_numpy(found))
        return torch.stack(columns, 1).view(forces.shape).to(forces)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple, output: Tensor) -> None:
        stiffness, _, *ctx.rest = inputs
        ctx.save_for_backward(stiffness, output)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple:
        (stiffness, displacements), cells = ctx.saved_tensors, ctx.rest[0]
        adjoint = _Solve.apply(stiffness, grad, *ctx.rest)
        for_stiffness = -torch.einsum("encl,emdl->encmd", adjoint[cells], displacements[cells])
        return for_stiffness, adjoint, None, None, None


def _assembled(stiffness: Tensor, cells: Tensor, count: int) -> Any:
    from scipy.sparse import bsr_array

    corners = cell_corners(cells.device)
    slots = 27 * cells[:, :, None] + numbered(corners - corners[:, None] + 1, (3, 3, 3))
    blocks = stiffness.new_zeros(27 * count, 3, 3)
    for corner in range(8):
        rows = stiffness[:, corner].transpose(1, 2).flatten(0, 1)
        blocks.index_add_(0, slots[:, corner].flatten(), rows)
    blocks[13::27].diagonal(dim1=1, dim2=2).add_(_GROUND)
    columns = cells.new_full((27 * count,), -1)
    columns[slots] = cells[:, None].expand(-1, 8, -1)
    used = columns >= 0
    starts = np.append(0, used.view(-1, 27).sum(1).cumsum(0).numpy()).astype(np.int32)
    return bsr_array((blocks[used].numpy(), columns[used].int().numpy(), starts))


def _two_level(matrix: Any, nodes: np.ndarray) -> Any:
    """Jacobi's preconditioner, plus a direct solve for the rigid motions of blocks of nodes."""
    from scipy.sparse import bsr_array, diags_array
    from scipy.sparse.linalg import LinearOperator, splu

    block = np.unique(
        np.ravel_multi_index(nodes.T // _AGGREGATE, nodes.max(0) + 1), return_inverse=True
    )[1]
    arms = nodes % _AGGREGATE - (_AGGREGATE - 1) / 2
    shifts = np.broadcast_to(np.eye(3), (len(nodes), 3, 3))
    motions = np.concatenate([shifts, np.cross(arms[:, None], shifts)], 2)
    rigid = bsr_array((motions, block, np.arange(len(nodes) + 1)))
    coarse = (rigid.T @ (matrix @ rigid)).tocsc()
    coarse = coarse + diags_array(1e-9 * coarse.diagonal() + _GROUND)  # a lone node cannot rotate
    factors = splu(coarse.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
    diagonal, rigid = matrix.diagonal(), rigid.tocsr()
    rigid.eliminate_zeros()
    gather = rigid.T
    return LinearOperator(matrix.shape, lambda r: r / diagonal + rigid @ factors.solve(gather @ r))
