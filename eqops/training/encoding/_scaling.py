"""Scaling to order one that commutes with rotations and reflections."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from e3nn.o3 import Irreps
from torch import Tensor

from ...groups import join_irreps, split_irreps
from ._fields import Field


def moments(x: Tensor) -> Tensor:
    """The mean and variance of each column of one case, as ``(2, C)`` in float64."""
    variance, mean = torch.var_mean(x.double(), dim=0, correction=0)
    return torch.stack([mean, variance]).cpu()


def scalar_columns(irreps: Irreps) -> list[bool]:
    """Which columns are invariant, and so may be shifted."""
    return [irrep.is_scalar() for copies, irrep in irreps for _ in range(copies * irrep.dim)]


@dataclass(frozen=True)
class Scaling:
    r"""A shift and a scale for each component of a field, equivariant under O(3).

    .. math:: \tilde x = (x - \mu) / \sigma

    Only true scalars (``0e``) are shifted. The components of one vector, or of one Cartesian
    tensor, share the root mean square as their scale. Maps ``(N, C)`` to ``(N, C)``.

    Examples
    --------
    >>> wind = torch.tensor([[6.0, 0, 0], [0, 6, 6]])
    >>> Scaling.fit(Field("wind", "1o"), [moments(wind)]).scale
    (4.24..., 4.24..., 4.24...)
    """

    shift: tuple[float, ...] = (0.0,)
    scale: tuple[float, ...] = (1.0,)

    @classmethod
    def fit(cls, field: Field, cases: Sequence[Tensor]) -> Self:
        """Choose the scaling from each case's ``moments``. Every case counts equally."""
        means, variances = torch.stack(list(cases)).unbind(1)
        shift = means.mean(0) * means.new_tensor(scalar_columns(field.irreps))
        power = (variances + (means - shift).square()).mean(0)
        blocks = [power[None]] if field.is_tensor else split_irreps(power, field.irreps)
        scale = join_irreps([b.mean(-1, keepdim=True).expand_as(b) for b in blocks]).sqrt()
        # A constant has no spread to divide by, only rounding error.
        size = (variances + means.square()).mean().sqrt().item() or 1.0
        scale = scale.where(scale > 1e-9 * shift.abs(), size)
        return cls(tuple(shift.tolist()), tuple(scale.tolist()))

    def apply(self, x: Tensor) -> Tensor:
        return (x - x.new_tensor(self.shift)) / x.new_tensor(self.scale)

    def undo(self, x: Tensor) -> Tensor:
        return x * x.new_tensor(self.scale) + x.new_tensor(self.shift)
