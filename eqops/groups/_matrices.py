"""Group elements as float64 3 x 3 matrices."""

from itertools import permutations, product

import torch
from torch import Tensor


def cube_symmetries() -> Tensor:
    """The 48 signed permutation matrices (Oh), as ``(48, 3, 3)``.

    The identity comes first, and the first 24 are the rotations.

    Examples
    --------
    >>> cube_symmetries().shape
    torch.Size([48, 3, 3])
    """
    rotations = cube_rotations()
    return torch.cat([rotations, 0 - rotations])


def cube_rotations() -> Tensor:
    """The cube's 24 rotations (O), as ``(24, 3, 3)`` with the identity first.

    Examples
    --------
    >>> cube_rotations().det().unique()
    tensor([1.], dtype=torch.float64)
    """
    signs = torch.tensor(list(product((1, -1), repeat=3)))
    orders = torch.eye(3, dtype=torch.long)[torch.tensor(list(permutations(range(3))))]
    matrices = (orders[:, None] * signs[:, :, None]).flatten(0, 1).double()
    return matrices[matrices.det() > 0]


def random_orthogonal(*shape: int, generator: torch.Generator | None = None) -> Tensor:
    """Uniform samples of O(3), as ``(*shape, 3, 3)``. Half of them are reflections.

    Examples
    --------
    >>> random_orthogonal(5).shape
    torch.Size([5, 3, 3])
    """
    q, r = torch.linalg.qr(torch.randn(*shape, 3, 3, dtype=torch.float64, generator=generator))
    return q * r.diagonal(dim1=-2, dim2=-1).sign().unsqueeze(-2)


def random_rotation(*shape: int, generator: torch.Generator | None = None) -> Tensor:
    """Uniform samples of SO(3), as ``(*shape, 3, 3)``.

    Examples
    --------
    >>> round(random_rotation().det().item(), 12)
    1.0
    """
    q = random_orthogonal(*shape, generator=generator)
    return q * q.det().sign()[..., None, None]


def rotation_about(axis: Tensor, angle: Tensor | float) -> Tensor:
    """The right-handed rotation by ``angle`` radians about ``axis`` ``(..., 3)``.

    Examples
    --------
    >>> quarter = rotation_about(torch.tensor([0, 0, 1]), torch.pi / 2)
    >>> quarter[:, 0].round().tolist()
    [0.0, 1.0, 0.0]
    """
    axis = axis.double()
    length = axis.norm(dim=-1, keepdim=True)
    if (length == 0).any():
        raise ValueError("axis is zero, so it has no direction. Pass a non-zero vector.")
    x, y, z = (axis / length).unbind(-1)
    zero = torch.zeros_like(x)
    cross = torch.stack([zero, -z, y, z, zero, -x, -y, x, zero], -1).unflatten(-1, (3, 3))
    angle = torch.as_tensor(angle, dtype=torch.float64, device=axis.device)[..., None, None]
    return torch.eye(3).to(cross) + angle.sin() * cross + (1 - angle.cos()) * cross @ cross
