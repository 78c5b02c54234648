"""Named arrays with a type that says how they transform."""

import re
from dataclasses import dataclass
from typing import Any, Self, cast

from e3nn.o3 import Irreps
from torch import Tensor

from ...groups import (
    irreps_to_tensor,
    six_to_tensor,
    tensor_to_irreps,
    tensor_to_six,
    transform_features,
)

_TENSORS = dict.fromkeys(["vtk", "voigt", "abaqus", "openfoam"], "0e + 2e")
_TENSORS["tensor"] = "0e + 1e + 2e"
_IRREPS = re.compile(r"(\d+x)?\d[eo](\+(\d+x)?\d[eo])*")
_TENSOR_HINT = (
    "{0}:vtk (XX, YY, ZZ, XY, YZ, XZ), {0}:voigt (XX, YY, ZZ, YZ, XZ, XY), "
    "{0}:abaqus (XX, YY, ZZ, XY, XZ, YZ), {0}:openfoam (XX, XY, XZ, YY, YZ, ZZ) or "
    "{0}:tensor (nine components)"
)


def split_type(spec: str) -> tuple[str, str | None]:
    """Split ``NAME:TYPE``. Names may hold colons, so only a valid type is split off."""
    name, colon, suffix = spec.rpartition(":")
    kind = suffix.replace(" ", "").lower()
    if colon and suffix == "ORDER":  # as eqops inspect suggests it
        raise ValueError(f"Choose the order in {spec}. Write {_TENSOR_HINT.format(name)}.")
    if not colon or not (kind in _TENSORS or _IRREPS.fullmatch(kind)):
        return spec, None
    if kind in ("0e+2e", "0e+1e+2e"):
        raise ValueError(
            f"{spec} leaves the order of the components open. Write {_TENSOR_HINT.format(name)}, "
            f"or {name}:{Irreps(kind)} if they are already in e3nn's basis."
        )
    return name, kind


def name_in(spec: str) -> str:
    return split_type(spec)[0]


@dataclass(frozen=True)
class Field:
    """An array's name, and the type by which it transforms under O(3).

    ``type`` is irreps such as ``0e``, ``1o``, ``1e`` or ``3x0e``, or one of the Cartesian
    tensors ``vtk`` (XX, YY, ZZ, XY, YZ, XZ), ``voigt`` (XX, YY, ZZ, YZ, XZ, XY), ``abaqus``
    (XX, YY, ZZ, XY, XZ, YZ), ``openfoam`` (XX, XY, XZ, YY, YZ, ZZ) and ``tensor`` (nine
    components). Values are ``(N,)`` or ``(N, irreps.dim)``.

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
    def parse(cls, spec: str, width: int, stated: str | None = None) -> Self:
        """Read ``NAME`` or ``NAME:TYPE`` for an array of ``width`` components.

        ``stated`` is the type that the array's file gives it, if any.
        """
        name, kind = split_type(spec)
        kind = kind or stated or {1: "0e", 3: "1o"}.get(width)
        if kind is None:
            tensors = f", or {_TENSOR_HINT.format(name)}" if width in (6, 9) else ""
            planar = " A vector in a plane needs a third component of zeros." * (width == 2)
            raise ValueError(
                f"{name} has {width} components, so its type must be stated. Write "
                f"{name}:{width}x0e for separate scalars{tensors}.{planar}"
            )
        return cls(name, kind)

    @property
    def irreps(self) -> Irreps:
        return Irreps(_TENSORS.get(self.type, self.type))

    @property
    def is_tensor(self) -> bool:
        return self.type in _TENSORS

    def check_stated(self, stated: str | None) -> None:
        """Refuse an array whose file holds a tensor's components in another order."""
        if self.is_tensor and stated in _TENSORS and stated != self.type:
            raise ValueError(
                f"The file holds {self.name} in the order {stated}, but it is taken as "
                f"{self.type}. Write {self.name}:{stated}, or export every case in one order."
            )

    def magnitude(self, values: Tensor) -> Tensor:
        """One number for each point: a scalar itself, von Mises for a tensor, else the norm."""
        x = self.to_irreps(values)
        if self.is_tensor:
            return 1.5**0.5 * x[:, -5:].norm(dim=1)
        return x[:, 0] if x.shape[1] == 1 else x.norm(dim=1)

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
            return tensor_to_irreps(six_to_tensor(x, cast(Any, self.type)), symmetric=True)
        return x

    def from_irreps(self, x: Tensor) -> Tensor:
        """Undo :meth:`to_irreps`. One component comes back as ``(N,)``."""
        if self.type == "tensor":
            return irreps_to_tensor(x).flatten(1)
        if self.is_tensor:
            return tensor_to_six(irreps_to_tensor(x), cast(Any, self.type))
        return x.squeeze(1)

    def transform(self, values: Tensor, matrix: Tensor) -> Tensor:
        """Transform values, as a file holds them, by the orthogonal ``matrix``."""
        return self.from_irreps(transform_features(self.to_irreps(values), self.irreps, matrix))

    def __str__(self) -> str:
        return f"{self.name}:{self.type}"
