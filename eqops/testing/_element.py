"""A group element: a matrix, and perhaps a translation, a shift of cells or a permutation."""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from typing import Any

import torch
from e3nn.o3 import Irrep
from torch import Tensor

from ..groups import irrep_matrix

_EYE = torch.eye(3, dtype=torch.float64, device="cpu")


@dataclass(frozen=True, eq=False)
class Element:
    """Points go to ``matrix @ p + translation``.

    ``shift`` rolls grids by a fraction of each side. ``orders`` maps a number of points to the
    order in which they are listed.
    """

    matrix: Tensor = _EYE
    translation: Tensor | None = None
    shift: tuple[Fraction, ...] = ()
    orders: dict[int, Tensor] = field(default_factory=dict)
    _irreps: dict[tuple[Irrep, int], Tensor] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def inverse(self) -> "Element":
        # Elements that shift or reorder have no matrix, so the parts invert separately.
        return Element(
            self.matrix.T,
            None if self.translation is None else -self.matrix.T @ self.translation,
            tuple(-part for part in self.shift),
            {count: order.argsort() for count, order in self.orders.items()},
        )

    @property
    def homogeneous(self) -> Tensor:
        """The 4 x 4 matrix that includes the translation."""
        matrix = torch.block_diag(self.matrix, self.matrix.new_ones(1))
        matrix[:3, 3] = 0 if self.translation is None else self.translation
        return matrix

    @cached_property
    def reorients(self) -> bool:
        """Whether it rotates or reflects."""
        return not torch.equal(self.matrix, _EYE)

    @cached_property
    def keeps_grids(self) -> bool:
        return bool((self.matrix - self.matrix.round()).abs().max() < 1e-12)

    @cached_property
    def only_flips(self) -> bool:
        return torch.equal(self.matrix.abs(), _EYE)

    @cached_property
    def mirrors(self) -> bool:
        return bool(self.matrix.det() < 0)

    @property
    def degrees(self) -> float:
        """The angle of the rotation that remains when an inversion is taken out."""
        rotation = -self.matrix if self.mirrors else self.matrix
        sine = (rotation - rotation.T).norm().item() / 8**0.5
        return math.degrees(math.atan2(sine, (rotation.trace().item() - 1) / 2))

    def on(self, irrep: Irrep) -> Tensor:
        key = irrep, irrep.dim  # an irrep in a plane compares equal to the 3D one
        if key not in self._irreps:
            self._irreps[key] = irrep_matrix(irrep, self.matrix)
        return self._irreps[key]

    def to_dict(self) -> dict[str, Any]:
        return {
            "description": str(self),
            "matrix": self.matrix.tolist(),
            "translation": None if self.translation is None else self.translation.tolist(),
            "shift": [float(part) for part in self.shift],
            "orders": [order.tolist() for order in self.orders.values()],
        }

    def __str__(self) -> str:
        parts = [self._describe_matrix()] if self.reorients else []
        if self.translation is not None:
            parts.append(f"translation by {_triple(self.translation)}")
        if self.shift:
            parts.append(f"shift by ({', '.join(map(str, self.shift))}) of the grid's sides")
        if self.orders:
            parts.append("permutation of the points")
        return ", then ".join(parts) or "identity"

    def _describe_matrix(self) -> str:
        if self.mirrors and self.degrees < 1e-6:
            return "inversion"
        rotation = -self.matrix if self.mirrors else self.matrix
        axis = torch.linalg.svd(rotation - _EYE).Vh[-1]
        sense = axis @ (rotation - rotation.T)[[2, 0, 1], [1, 2, 0]]
        axis = axis * (sense if sense.abs() > 1e-9 else axis[axis.abs().argmax()]).sign()
        direction = _triple(axis.round(decimals=2))
        if self.mirrors and self.degrees > 180 - 1e-6:
            return f"reflection in the plane normal to {direction}"
        inversion = " with inversion" * self.mirrors
        return f"rotation by {self.degrees:.3g} degrees about {direction}{inversion}"


def reflection(normal: Tensor) -> Tensor:
    return _EYE - 2 * normal.outer(normal)


def _triple(vector: Tensor) -> str:
    return "(" + ", ".join(f"{value + 0:.3g}" for value in vector.tolist()) + ")"
