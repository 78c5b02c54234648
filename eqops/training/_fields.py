"""Named arrays with a type that says how they turn."""

import re
from dataclasses import dataclass
from typing import Literal, Self

from e3nn.o3 import Irreps
from torch import Tensor

from ..groups import (
    irreps_to_tensor,
    six_to_tensor,
    tensor_to_irreps,
    tensor_to_six,
    transform_features,
)

_TENSORS = {"vtk": "0e + 2e", "voigt": "0e + 2e", "tensor": "0e + 1e + 2e"}
_IRREPS = re.compile(r"(\d+x)?\d[eo](\+(\d+x)?\d[eo])*")
_TENSOR_HINT = (
    "{0}:vtk (XX, YY, ZZ, XY, YZ, XZ), {0}:voigt (XX, YY, ZZ, YZ, XZ, XY) or "
    "{0}:tensor (nine components)"
)


def split_type(spec: str) -> tuple[str, str | None]:
    """Split ``NAME:TYPE``. Names may hold colons, so only a valid type is split off."""
    name, colon, suffix = spec.rpartition(":")
    kind = suffix.replace(" ", "").lower()
    if not colon or not (kind in _TENSORS or _IRREPS.fullmatch(kind)):
        return spec, None
    if kind in ("0e+2e", "0e+1e+2e"):
        raise ValueError(
            f"{spec} leaves the order of the components open. Write {_TENSOR_HINT.format(name)}, "
            f"or {name}:{Irreps(kind)} if they are already in e3nn's basis."
        )
    return name, kind


@dataclass(frozen=True)
class Field:
    """An array's name, and the type by which it turns under O(3).

    ``type`` is irreps such as ``0e``, ``1o``, ``1e`` or ``3x0e``, or one of the Cartesian
    tensors ``vtk`` (XX, YY, ZZ, XY, YZ, XZ), ``voigt`` (XX, YY, ZZ, YZ, XZ, XY) and ``tensor``
    (nine components). Values are ``(N,)`` or ``(N, irreps.dim)``.

    Examples
    --------
    >>> Field.parse("velocity", width=3)
    Field(name='velocity', type='1o')
    >>> Field.parse("stress:voigt", width=6).irreps
    1x0e+1x2e
    """

    name: str
    type: str

    @classmethod
    def parse(cls, spec: str, width: int) -> Self:
        """Read ``NAME`` or ``NAME:TYPE`` for an array of ``width`` components."""
        name, kind = split_type(spec)
        kind = kind or {1: "0e", 3: "1o"}.get(width)
        if kind is None:
            tensors = f", or {_TENSOR_HINT.format(name)}" if width in (6, 9) else ""
            raise ValueError(
                f"{name} has {width} components, so its type must be stated. Write "
                f"{name}:{width}x0e for separate scalars{tensors}."
            )
        return cls(name, kind)

    @property
    def irreps(self) -> Irreps:
        return Irreps(_TENSORS.get(self.type, self.type))

    @property
    def is_tensor(self) -> bool:
        return self.type in _TENSORS

    @property
    def _order(self) -> Literal["vtk", "voigt"]:
        return "vtk" if self.type == "vtk" else "voigt"

    def to_irreps(self, values: Tensor) -> Tensor:
        """Map values as a file holds them to ``(N, irreps.dim)`` in e3nn's basis."""
        x = values.reshape(len(values), -1)
        if x.shape[1] != self.irreps.dim:
            raise ValueError(
                f"{self.name} has {x.shape[1]} components, but its type {self.type} has "
                f"{self.irreps.dim}. An array must have one width and type in every case."
            )
        if self.type == "tensor":
            return tensor_to_irreps(x.unflatten(1, (3, 3)))
        if self.is_tensor:
            return tensor_to_irreps(six_to_tensor(x, self._order), symmetric=True)
        return x

    def from_irreps(self, x: Tensor) -> Tensor:
        """Undo :meth:`to_irreps`. One component comes back as ``(N,)``."""
        if self.type == "tensor":
            return irreps_to_tensor(x).flatten(1)
        if self.is_tensor:
            return tensor_to_six(irreps_to_tensor(x), self._order)
        return x.squeeze(1)

    def transform(self, values: Tensor, matrix: Tensor) -> Tensor:
        """Turn values, as a file holds them, by the orthogonal ``matrix``."""
        return self.from_irreps(transform_features(self.to_irreps(values), self.irreps, matrix))

    def __str__(self) -> str:
        return f"{self.name}:{self.type}"
