"""Wigner D matrices in e3nn's basis."""

import torch
from e3nn import o3
from e3nn.o3 import Irrep, Irreps
from torch import Tensor


def irrep_matrix(irrep: Irrep | str, matrix: Tensor) -> Tensor:
    r"""The action of orthogonal ``matrix`` ``(..., 3, 3)`` on one irrep.

    .. math:: D^l = (2l + 1)\, C^\top (D^{l-1} \otimes R)\, C

    with C the 3j symbols. Being a polynomial in R, this keeps float64 accuracy at small angles
    and has a gradient at the identity, unlike a route through Euler angles.

    Examples
    --------
    >>> irrep_matrix("0o", -torch.eye(3))
    tensor([[-1.]])
    """
    l, parity = Irrep(irrep)
    rows = matrix.unbind(-2)
    sign = (torch.linalg.cross(rows[0], rows[1]) * rows[2]).sum(-1).sign()[..., None, None]
    rotation = matrix * sign
    d = rotation if l else torch.ones_like(sign)
    for degree in range(2, l + 1):
        c = o3.wigner_3j(degree - 1, 1, degree, dtype=torch.float64).to(matrix)
        turned = torch.einsum("...ia,...jb,abc->...ijc", d, rotation, c)
        d = (2 * degree + 1) * torch.einsum("ijk,...ijc->...kc", c, turned)
    return d if parity == 1 else d * sign


def wigner_d(irreps: Irreps | str, matrix: Tensor) -> Tensor:
    """The block-diagonal action of orthogonal ``matrix`` ``(..., 3, 3)`` on ``irreps``.

    Returns ``(..., irreps.dim, irreps.dim)`` in the dtype of ``matrix``.

    Examples
    --------
    >>> wigner_d("0e + 1o", -torch.eye(3)).diagonal()
    tensor([ 1., -1., -1., -1.])
    """
    irreps = Irreps(irreps)
    result = matrix.new_zeros(*matrix.shape[:-2], irreps.dim, irreps.dim)
    for (copies, irrep), block in zip(irreps, irreps.slices(), strict=True):
        identity = torch.eye(copies).to(matrix)
        repeated = torch.einsum("uv,...ij->...uivj", identity, irrep_matrix(irrep, matrix))
        result[..., block, block] = repeated.flatten(-2).flatten(-3, -2)
    return result
