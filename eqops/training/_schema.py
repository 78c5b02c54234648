"""From samples in physical units to a model's tensors, and back."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from e3nn.o3 import Irreps
from torch import Tensor

from .._checks import check_finite
from ..data import Sample
from ..groups import transform_points
from ._fields import Field, split_type
from ._scaling import Scaling, moments


class Example(NamedTuple):
    """One case as a point model takes it, with one ``(N, C)`` tensor for each scaled target."""

    pos: Tensor
    features: Tensor | None
    conditions: Tensor | None
    directions: Tensor | None
    weights: Tensor | None
    normals: Tensor | None
    targets: tuple[Tensor, ...]


@dataclass(frozen=True)
class Schema:
    """What a model takes and gives: typed fields, and their scaling.

    Encoding and decoding commute with O(3). Directions become unit vectors. ``chiral`` appends a
    constant ``0o`` input, which lets a model tell a case from its mirror image.

    Examples
    --------
    >>> pos = torch.randn(50, 3, dtype=torch.float64)
    >>> sample = Sample(pos, torch.ones(50), fields={"p": 1e5 + pos[:, 0], "u": pos})
    >>> schema = Schema.fit([sample], targets=["p", "u"])
    >>> schema.irreps_out
    1x0e+1x1o
    >>> scaled = torch.cat(schema.encode(sample).targets, 1)
    >>> torch.allclose(schema.decode(scaled)["p"], sample.fields["p"])
    True
    """

    targets: dict[Field, Scaling]
    inputs: dict[Field, Scaling]
    conditions: dict[Field, Scaling]
    directions: tuple[Field, ...]
    chiral: bool = False

    @classmethod
    def fit(
        cls,
        samples: Iterable[Sample],
        *,
        targets: Sequence[str],
        inputs: Sequence[str] = (),
        conditions: Sequence[str] = (),
        directions: Sequence[str] = (),
        chiral: bool = False,
    ) -> Self:
        """Infer types and scaling in one pass. Arrays and directions are ``NAME[:TYPE]``."""
        fields: dict[str, Field] = {}
        seen = defaultdict(list)
        numbers = [Field(name, "0e") for name in conditions]
        for sample in samples:
            for spec in dict.fromkeys([*targets, *inputs]):
                values = point_values(sample, split_type(spec)[0])
                field = fields.setdefault(spec, Field.parse(spec, values[0].numel()))
                seen["array", field].append(moments(field.to_irreps(values)))
            for field in numbers:
                seen["condition", field].append(moments(condition_value(sample, field.name)))
        if not seen:
            raise ValueError("There is nothing to fit. Pass at least one sample and one target.")

        def scalings(kind: str, chosen: Iterable[Field]) -> dict[Field, Scaling]:
            return {field: Scaling.fit(field, seen[kind, field]) for field in chosen}

        return cls(
            scalings("array", (fields[spec] for spec in targets)),
            scalings("array", (fields[spec] for spec in inputs)),
            scalings("condition", numbers),
            tuple(direction_field(spec) for spec in directions),
            chiral,
        )

    @property
    def irreps_in(self) -> Irreps:
        return _joined(self.inputs) + Irreps("0o" if self.chiral else "")

    @property
    def irreps_out(self) -> Irreps:
        return _joined(self.targets)

    @property
    def irreps_directions(self) -> Irreps:
        return _joined(self.directions)

    def encode(
        self, sample: Sample, *, targets: bool = True, dtype: torch.dtype = torch.float32
    ) -> Example:
        """Scale a sample in float64, then round all but the geometry to ``dtype``."""

        def scaled(fields: dict[Field, Scaling]) -> list[Tensor]:
            return [s.apply(f.to_irreps(point_values(sample, f.name))) for f, s in fields.items()]

        features = scaled(self.inputs) + [torch.ones_like(sample.pos[:, :1])] * self.chiral
        numbers = [s.apply(condition_value(sample, f.name)) for f, s in self.conditions.items()]
        axes = [unit_direction(sample, field.name) for field in self.directions]
        return Example(
            sample.pos,
            torch.cat(features, 1).to(dtype) if features else None,
            torch.cat(numbers, 1).to(dtype) if numbers else None,
            torch.stack(axes)[None] if axes else None,
            sample.weights,
            sample.normals,
            tuple(x.to(dtype) for x in scaled(self.targets)) if targets else (),
        )

    def decode(self, output: Tensor) -> dict[str, Tensor]:
        """Map a model's ``(N, irreps_out.dim)`` to float64 arrays in physical units."""
        parts = output.double().split([field.irreps.dim for field in self.targets], 1)
        return {
            field.name: field.from_irreps(scaling.undo(part))
            for (field, scaling), part in zip(self.targets.items(), parts, strict=True)
        }

    def transform(self, sample: Sample, matrix: Tensor) -> Sample:
        """Turn or mirror a sample about the origin, in float64.

        Only this schema's arrays and directions are kept, as the others have no known type.
        """
        faces = sample.faces
        if faces is not None and matrix.det() < 0:
            faces = faces.flip(1)
        return Sample(
            transform_points(sample.pos.double(), matrix),
            weights=sample.weights,
            normals=None if sample.normals is None else transform_points(sample.normals, matrix),
            fields={
                field.name: field.transform(point_values(sample, field.name), matrix)
                for field in (*self.inputs, *self.targets)
            },
            conditions=sample.conditions,
            directions={
                field.name: field.transform(unit_direction(sample, field.name)[None], matrix)[0]
                for field in self.directions
            },
            faces=faces,
            name=sample.name,
            cells=sample.cells,
        )

    def to_json(self) -> dict[str, Any]:
        def rows(fields: dict[Field, Scaling]) -> list[dict[str, Any]]:
            return [vars(field) | vars(scaling) for field, scaling in fields.items()]

        return {
            "targets": rows(self.targets),
            "inputs": rows(self.inputs),
            "conditions": rows(self.conditions),
            "directions": [vars(field) for field in self.directions],
            "chiral": self.chiral,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        def fields(key: str) -> dict[Field, Scaling]:
            return {
                Field(row["name"], row["type"]): Scaling(tuple(row["shift"]), tuple(row["scale"]))
                for row in stored[key]
            }

        axes = tuple(Field(**row) for row in stored["directions"])
        return cls(
            fields("targets"), fields("inputs"), fields("conditions"), axes, stored["chiral"]
        )


def direction_field(spec: str) -> Field:
    field = Field.parse(spec, 3)
    if field.type not in ("1o", "1e"):
        raise ValueError(f"The direction {spec} must be polar (1o, the default) or axial (1e).")
    return field


def point_values(sample: Sample, name: str) -> Tensor:
    """A finite float64 array on the points. A condition is spread over them."""
    if name in sample.conditions and name not in sample.fields | sample.cell_fields:
        return condition_value(sample, name).expand(len(sample.pos), 1)
    values = sample.field(name).double()
    check_finite(values, name)
    return values


def unit_direction(sample: Sample, name: str) -> Tensor:
    if name not in sample.directions:
        raise ValueError(
            f"The direction {name} is missing (present: {', '.join(sample.directions) or 'none'}). "
            f"Give it as {name}=X,Y,Z or {name}=@ARRAY."
        )
    vector = sample.directions[name].to(sample.pos.device, torch.float64)
    if not 0 < vector.norm() < torch.inf:
        raise ValueError(
            f"The direction {name} is {vector.tolist()}, which points nowhere. "
            "Give a finite vector that is not zero."
        )
    return vector / vector.norm()


def condition_value(sample: Sample, name: str) -> Tensor:
    if name not in sample.conditions:
        raise ValueError(
            f"The condition {name} is missing (present: {', '.join(sample.conditions) or 'none'}). "
            f"Give it in a table, in the file or, to predict, as {name}=VALUE."
        )
    value = torch.tensor([[sample.conditions[name]]], dtype=torch.float64, device=sample.pos.device)
    check_finite(value, f"The condition {name}")
    return value


def _joined(fields: Iterable[Field]) -> Irreps:
    return sum((field.irreps for field in fields), Irreps(""))
