"""Three axes at each point, from two vector fields."""

import torch
from e3nn.o3 import Irreps
from torch import Tensor, nn

from .._checks import check_width

_VECTOR = Irreps("1o")


class Frame(nn.Module):
    """The axes ``e1 = unit(a)``, ``e2 = unit(e1 x b)`` and ``e3 = e1 x e2``, and their parities."""

    maps = None  # it takes two tensors, so it cannot be in a Sequential

    def __init__(self, irreps_in: Irreps | str = "1o + 1o") -> None:
        super().__init__()
        self.irreps_in = Irreps(irreps_in)
        if self.irreps_in.ls != [1, 1]:
            raise ValueError(
                f"irreps_in={self.irreps_in} is not two vectors. Pass 1o for each polar field "
                "(a normal, a flow) and 1e for each axial one (a spin), as in '1o + 1e'."
            )
        a, b = (irrep.p for copies, irrep in self.irreps_in for _ in range(copies))
        self.irreps_out = Irreps([(1, (1, parity)) for parity in (a, a * b, b)])

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        check_width(first, _VECTOR, "first")
        check_width(second, _VECTOR, "second")
        e1, second = torch.broadcast_tensors(self._unit(first), self._rescale(second))
        e2 = self._unit(torch.linalg.cross(e1, second.to(e1.dtype)))
        return torch.stack([e1, e2, torch.linalg.cross(e1, e2)], -2)

    def _unit(self, vector: Tensor) -> Tensor:
        raise NotImplementedError

    def _rescale(self, second: Tensor) -> Tensor:
        return second


class SmoothFrame(Frame):
    r"""Orthogonal axes that shrink to zero where the fields no longer define them.

    .. math:: e_1 = u(a), \quad e_2 = u(e_1 \times b), \quad e_3 = e_1 \times e_2,
              \qquad u(v) = v / \sqrt{|v|^2 + \epsilon^2}

    No unit frame can be continuous where a and b are parallel or zero. This one is smooth
    everywhere, and close to orthonormal elsewhere. It is O(3)-equivariant, with the axes' parities
    in ``irreps_out``. ``frame(a, b)`` maps two ``(..., 3)`` to three rows ``(..., 3, 3)``.

    Parameters
    ----------
    irreps_in : Irreps or str
        The two fields, each ``1o`` or ``1e``. Give them lengths near 1: divide offsets from the
        centre by the shape's size.
    softness : float
        The length :math:`\epsilon` below which an axis fades.

    Examples
    --------
    >>> x = torch.tensor([1.0, 0, 0])
    >>> SmoothFrame().irreps_out, SmoothFrame()(x, x).norm(dim=-1)
    (1x1o+1x1e+1x1o, tensor([0.9950, 0.0000, 0.0000]))
    """

    def __init__(self, irreps_in: Irreps | str = "1o + 1o", *, softness: float = 0.1) -> None:
        super().__init__(irreps_in)
        if not softness > 0:
            raise ValueError(
                f"softness={softness} is not positive. For unit axes, use PublishedFrame."
            )
        self.softness = softness

    def _unit(self, vector: Tensor) -> Tensor:
        return vector * ((vector * vector).sum(-1, keepdim=True) + self.softness**2).rsqrt()


class PublishedFrame(Frame):
    r"""The orthonormal axes of the published EqGINO.

    .. math:: e_1 = u(a), \quad e_2 = u(e_1 \times b / |b|), \quad e_3 = e_1 \times e_2,
              \qquad u(v) = v / (|v| + 10^{-8})

    There a is the inlet or load direction, and b the point's offset from the centroid. The axes
    jump where the two are parallel. It is O(3)-equivariant, with the axes' parities in
    ``irreps_out``. ``frame(a, b)`` maps two ``(..., 3)`` to three rows ``(..., 3, 3)``.

    Parameters
    ----------
    irreps_in : Irreps or str
        The two fields, each ``1o`` or ``1e``.

    Examples
    --------
    >>> PublishedFrame()(torch.tensor([2.0, 0, 0]), torch.tensor([1.0, 1, 0])).long().tolist()
    [[1, 0, 0], [0, 0, 1], [0, -1, 0]]
    """

    def _unit(self, vector: Tensor) -> Tensor:
        return vector / (length(vector) + 1e-8)

    def _rescale(self, second: Tensor) -> Tensor:
        return second / length(second).clamp(min=1e-12)


def length(vector: Tensor) -> Tensor:
    """The norm ``(..., 1)`` of the last axis, with finite derivatives of every order at zero."""
    squared = (vector * vector).sum(-1, keepdim=True)
    return squared.where(squared > 0, 1).sqrt() * (squared > 0)
