"""How an orthogonal matrix acts on points, features and grid fields."""

import torch
from e3nn.o3 import Irreps
from torch import Tensor

from ._layout import join_irreps, split_irreps
from ._plane import ndim_of
from ._products import precise_product
from ._wigner import acted_on, irrep_matrix


def transform_points(pos: Tensor, matrix: Tensor, shift: Tensor | None = None) -> Tensor:
    """Map each point p of ``pos`` ``(..., 3)`` to ``matrix @ p + shift``.

    Examples
    --------
    >>> transform_points(torch.ones(1, 3), -torch.eye(3), torch.tensor([1.0, 2.0, 3.0]))
    tensor([[0., 1., 2.]])
    """
    moved = precise_product(pos, matrix.to(pos).T)
    return moved if shift is None else moved + shift.to(pos)


def transform_features(x: Tensor, irreps: Irreps | str, matrix: Tensor) -> Tensor:
    """Apply the Wigner D of ``matrix`` ``(3, 3)``, or ``(2, 2)``, to the last axis of ``x``.

    Examples
    --------
    >>> transform_features(torch.ones(7), "0e + 1o + 1e", -torch.eye(3))
    tensor([ 1., -1., -1., -1.,  1.,  1.,  1.])
    """
    irreps = acted_on(irreps, matrix)
    blocks = [
        block
        if irrep.is_scalar()
        else precise_product(block, irrep_matrix(irrep, matrix.double()).to(x).T)
        for (_, irrep), block in zip(irreps, split_irreps(x, irreps), strict=True)
    ]
    return join_irreps(blocks) if blocks else x


def transform_grid(field: Tensor, irreps: Irreps | str, matrix: Tensor) -> Tensor:
    r"""Move a field ``(..., X, Y, Z, irreps.dim)`` about its centre by a symmetry of the cube.

    .. math:: (g f)(x) = D(g)\, f(g^{-1} x)

    The sides of a box that is not a cube are permuted with its axes. A 2 x 2 matrix, or planar
    irreps, mean a field ``(..., X, Y, irreps.dim)`` in a plane.

    Examples
    --------
    >>> swap = torch.tensor([[0.0, 1, 0], [1, 0, 0], [0, 0, 1]])
    >>> transform_grid(torch.ones(1, 4, 5, 6, 3), "1o", swap).shape
    torch.Size([1, 5, 4, 6, 3])
    """
    ndim = min(matrix.shape[-1], ndim_of(irreps))
    moved = move_cells(field, matrix[:ndim, :ndim], tuple(range(-1 - ndim, -1)))
    return transform_features(moved, irreps, matrix)


def move_cells(field: Tensor, matrix: Tensor, dims: tuple[int, ...]) -> Tensor:
    """Permute and flip the axes ``dims`` of ``field`` as a signed permutation matrix does.

    Values move but do not rotate. Any number of axes works, with a matrix of that size.

    Examples
    --------
    >>> move_cells(torch.tensor([[1, 2], [3, 4]]), torch.tensor([[0.0, -1], [1, 0]]), (0, 1))
    tensor([[2, 4],
            [1, 3]])
    """
    whole = matrix.double().round()
    identity = torch.eye(len(dims)).to(whole)
    if (matrix - whole).abs().max() > 1e-6 or not torch.equal(whole @ whole.T, identity):
        raise ValueError(
            f"{matrix.tolist()} does not map a {len(dims)}D grid onto itself. Only signed "
            "permutation matrices do: take one from cube_symmetries(), or resample the field."
        )
    sources = tuple(dims[i] for i in whole.abs().argmax(1).tolist())
    flipped = [dim for dim, sign in zip(dims, whole.sum(1).tolist(), strict=True) if sign < 0]
    return field.movedim(sources, dims).flip(flipped)
