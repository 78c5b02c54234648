"""Wigner D matrices in e3nn's basis."""

import torch
from e3nn import o3
from e3nn.o3 import Irrep, Irreps
from torch import Tensor

from ._coupling import harmonics
from ._plane import PlanarIrrep, as_irreps


def irrep_matrix(irrep: Irrep | str, matrix: Tensor) -> Tensor:
    r"""The action of orthogonal ``matrix`` ``(..., 3, 3)`` on one irrep.

    .. math:: D^l = (2l + 1)\, C^\top (D^{l-1} \otimes R)\, C

    with C the 3j symbols. Being a polynomial in R, this keeps float64 accuracy at small angles
    and has a gradient at the identity, unlike a route through Euler angles. A 2 x 2 matrix acts on
    the irrep in a plane (see :func:`as_irreps`).

    Examples
    --------
    >>> irrep_matrix("0o", -torch.eye(3))
    tensor([[-1.]])
    """
    irrep = Irrep(irrep)
    if matrix.shape[-1] == 2 or isinstance(irrep, PlanarIrrep):
        return _in_plane(as_irreps(irrep, ndim=2)[0].ir, matrix)
    l, parity = irrep
    rows = matrix.unbind(-2)
    sign = (torch.linalg.cross(rows[0], rows[1]) * rows[2]).sum(-1).sign()[..., None, None]
    rotation = matrix * sign
    d = rotation if l else torch.ones_like(sign)
    for degree in range(2, l + 1):
        c = o3.wigner_3j(degree - 1, 1, degree, dtype=torch.float64, device="cpu").to(matrix)
        rotated = torch.einsum("...ia,...jb,abc->...ijc", d, rotation, c)
        d = (2 * degree + 1) * torch.einsum("ijk,...ijc->...kc", c, rotated)
    return d if parity == 1 else d * sign


def wigner_d(irreps: Irreps | str, matrix: Tensor) -> Tensor:
    """The block-diagonal action of orthogonal ``matrix`` ``(..., 3, 3)`` on ``irreps``.

    Returns ``(..., irreps.dim, irreps.dim)`` in the dtype of ``matrix``.

    Examples
    --------
    >>> wigner_d("0e + 1o", -torch.eye(3)).diagonal()
    tensor([ 1., -1., -1., -1.])
    """
    irreps = acted_on(irreps, matrix)
    result = matrix.new_zeros(*matrix.shape[:-2], irreps.dim, irreps.dim)
    for (copies, irrep), block in zip(irreps, irreps.slices(), strict=True):
        identity = torch.eye(copies).to(matrix)
        repeated = torch.einsum("uv,...ij->...uivj", identity, irrep_matrix(irrep, matrix))
        result[..., block, block] = repeated.flatten(-2).flatten(-3, -2)
    return result


def acted_on(irreps: Irreps | str, matrix: Tensor) -> Irreps:
    """The irreps, in a plane if ``matrix`` is 2 x 2."""
    return as_irreps(irreps, ndim=2 if matrix.shape[-1] == 2 else None)


def _in_plane(irrep: Irrep, matrix: Tensor) -> Tensor:
    if matrix.shape[-1] == 3 and (matrix[..., 2, :2].abs() > 1e-6).any():
        raise ValueError(
            f"The irrep {irrep} lies in a plane, but the matrix tilts that plane. Pass a 2 x 2 "
            "matrix, or one that keeps the z axis."
        )
    sign = (matrix[..., 0, 0] * matrix[..., 1, 1] - matrix[..., 0, 1] * matrix[..., 1, 0]).sign()
    if irrep.l == 0:
        return (sign if irrep.p == -1 else sign.abs())[..., None, None]
    if irrep.l == 1:
        return matrix[..., :2, :2]
    image = harmonics(irrep.l, matrix[..., :2, 0]) / 2**0.5
    cos, sin = image.unbind(-1)
    return torch.stack([cos, -sign * sin, sin, sign * cos], -1).unflatten(-1, (2, 2))
