"""From samples in physical units to a model's tensors, and back."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import torch
from e3nn.o3 import Irreps
from torch import Tensor

from ...data import Sample
from ...groups import transform_points
from ._fields import Field, name_in
from ._scaling import Scaling, moments
from ._values import array_name, condition_value, is_number, point_values, unit_direction

WALL_IRREPS = Irreps("2x0e + 2x1o")  # the features that relate a volume point to the nearest wall
_SCALED = ("targets", "inputs", "conditions", "volume_targets")

Moments = dict[tuple[str, str], Tensor]  # by the kind and the name of a field


class Example(NamedTuple):
    """One case as a point model takes it, with one ``(N, C)`` tensor for each scaled target."""

    pos: Tensor
    features: Tensor | None
    conditions: Tensor | None
    directions: Tensor | None
    weights: Tensor | None
    normals: Tensor | None
    targets: tuple[Tensor, ...]
    faces: Tensor | None = None

    def to(self, device: torch.device | str) -> "Example":
        moved: Any = {k: x.to(device) for k, x in self._asdict().items() if torch.is_tensor(x)}
        return self._replace(targets=tuple(x.to(device) for x in self.targets), **moved)


@dataclass(frozen=True)
class Schema:
    """What a model takes and gives: typed fields, and their scaling.

    Encoding and decoding commute with O(3). Directions become unit vectors. ``chiral`` appends a
    constant ``0o`` input, which lets a model tell a case from its reflection. ``numbers`` names
    the targets that are one number for a case, and ``volume_targets`` lie around the shape.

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
    numbers: tuple[str, ...] = ()
    volume_targets: dict[Field, Scaling] = field(default_factory=dict)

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
        schema, seen = None, []
        for sample in samples:
            schema = schema or cls.unscaled(sample, targets, inputs, conditions, directions, chiral)
            seen.append(schema.moments(sample))
        if schema is None or not targets:
            raise ValueError("There is nothing to fit. Pass at least one sample and one target.")
        return schema.scaled(seen)

    @classmethod
    def unscaled(
        cls,
        sample: Sample,
        targets: Sequence[str],
        inputs: Sequence[str],
        conditions: Sequence[str],
        directions: Sequence[str],
        chiral: bool,
    ) -> Self:
        outputs = typed_arrays(sample, targets)
        return cls(
            outputs,
            typed_arrays(sample, inputs),
            {Field(name, "0e"): Scaling() for name in conditions},
            tuple(map(_direction_field, directions)),
            chiral,
            tuple(f.name for f in outputs if is_number(sample, f.name)),
        )

    def moments(self, sample: Sample, volume: Sample | None = None) -> Moments:
        found = {("conditions", f.name): condition_value(sample, f.name) for f in self.conditions}
        for kind, source in {"targets": sample, "inputs": sample, "volume_targets": volume}.items():
            if source is not None:
                counted = source.weights > 0
                found |= {(kind, f.name): irreps_of(source, f)[counted] for f in vars(self)[kind]}
        return {key: moments(x) for key, x in found.items()}

    def scaled(self, cases: Sequence[Moments]) -> Self:
        fitted: Any = {
            kind: {f: Scaling.fit(f, [c[kind, f.name] for c in cases]) for f in vars(self)[kind]}
            for kind in _SCALED
        }
        return replace(self, **fitted)

    @property
    def taken(self) -> list[str]:
        return [field.name for field in (*self.conditions, *self.inputs)]

    @property
    def outputs(self) -> list[Field]:
        return [*self.targets, *self.volume_targets]

    @property
    def irreps_in(self) -> Irreps:
        wall = WALL_IRREPS if self.volume_targets else Irreps("")
        return _joined(self.inputs) + Irreps("0o" if self.chiral else "") + wall

    @property
    def irreps_out(self) -> Irreps:
        return _joined(self.outputs)

    @property
    def irreps_directions(self) -> Irreps:
        return _joined(self.directions)

    def encode(
        self, sample: Sample, *, targets: bool = True, dtype: torch.dtype = torch.float32
    ) -> Example:
        """Scale a sample in float64, then round all but the geometry to ``dtype``."""
        features = scaled_arrays(sample, self.inputs)
        features += [torch.ones_like(sample.pos[:, :1])] * self.chiral
        if self.volume_targets:
            features.append(sample.pos.new_zeros(len(sample.pos), WALL_IRREPS.dim))
        numbers = [s.apply(condition_value(sample, f.name)) for f, s in self.conditions.items()]
        axes = [unit_direction(sample, field.name) for field in self.directions]
        return Example(
            sample.pos,
            torch.cat(features, 1).to(dtype) if features else None,
            torch.cat(numbers, 1).to(dtype) if numbers else None,
            torch.stack(axes)[None] if axes else None,
            sample.weights,
            sample.normals,
            tuple(x.to(dtype) for x in scaled_arrays(sample, self.targets if targets else {})),
            sample.faces,
        )

    def decode(self, output: Tensor) -> dict[str, Tensor]:
        """Map a model's ``(N, irreps_out.dim)`` to float64 arrays in physical units."""
        widths = [field.irreps.dim for field in self.targets]
        return physical_arrays(output[:, : sum(widths)].split(widths, 1), self.targets)

    def split(self, output: Tensor, example: Example, own: int, around: int) -> list[Tensor]:
        """Each target's part of a model's output, in the order of ``irreps_out``.

        Fields lie on the first ``own`` points, or on the last ``around``. A number is the mean
        over the shape, as ``(1, 1)``.
        """
        parts = list(output.split([field.irreps.dim for field in self.outputs], 1))
        for i, (target, part) in enumerate(zip(self.outputs, parts, strict=True)):
            if i >= len(self.targets):
                parts[i] = part[len(part) - around :]
            elif target.name in self.numbers and example.weights is not None:
                share = example.weights / example.weights.sum()
                parts[i] = (share[:, None].to(part) * part).sum(0, keepdim=True)
            else:
                parts[i] = part[:own]
        return parts

    def transform(self, sample: Sample, matrix: Tensor) -> Sample:
        """Rotate or reflect a sample about the origin, in float64.

        Only this schema's arrays and directions are kept, as the others have no known type.
        """
        directions = {
            field.name: field.transform(unit_direction(sample, field.name)[None], matrix)[0]
            for field in self.directions
        }
        arrays = [f for f in (*self.inputs, *self.targets) if not is_number(sample, f.name)]
        return replace(transformed(sample, arrays, matrix), directions=directions)

    def to_json(self) -> dict[str, Any]:
        return {
            **{
                kind: [vars(field) | vars(scaling) for field, scaling in vars(self)[kind].items()]
                for kind in _SCALED
            },
            "directions": [vars(field) for field in self.directions],
            "chiral": self.chiral,
            "numbers": self.numbers,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        scaled: Any = {
            kind: {
                Field(row["name"], row["type"]): Scaling(tuple(row["shift"]), tuple(row["scale"]))
                for row in stored.get(kind, [])
            }
            for kind in _SCALED
        }
        return cls(
            directions=tuple(Field(**row) for row in stored["directions"]),
            chiral=stored["chiral"],
            numbers=tuple(stored.get("numbers", ())),
            **scaled,
        )


def typed_arrays(sample: Sample, specs: Sequence[str]) -> dict[Field, Scaling]:
    def parse(spec: str) -> Field:
        name = name_in(spec)
        stated = sample.types.get(array_name(sample, name))
        return Field.parse(spec, point_values(sample, name)[0].numel(), stated)

    return {parse(spec): Scaling() for spec in specs}


def irreps_of(sample: Sample, field: Field) -> Tensor:
    """A field's values on the points, in e3nn's basis and physical units."""
    field.check_stated(sample.types.get(array_name(sample, field.name)))
    return field.to_irreps(point_values(sample, field.name))


def scaled_arrays(sample: Sample, fields: Mapping[Field, Scaling]) -> list[Tensor]:
    return [scaling.apply(irreps_of(sample, field)) for field, scaling in fields.items()]


def physical_arrays(parts: Iterable[Tensor], fields: Mapping[Field, Scaling]) -> dict[str, Tensor]:
    return {
        field.name: field.from_irreps(scaling.undo(part.double()))
        for (field, scaling), part in zip(fields.items(), parts, strict=True)
    }


def transformed(sample: Sample, arrays: Iterable[Field], matrix: Tensor) -> Sample:
    """The sample's geometry and ``arrays`` under an orthogonal matrix, without its directions."""
    matrix, faces = matrix.to(sample.pos), sample.faces
    return replace(
        sample,
        pos=transform_points(sample.pos, matrix),
        weights=sample.weights.clone(),
        normals=None if sample.normals is None else transform_points(sample.normals, matrix),
        fields={f.name: f.transform(point_values(sample, f.name), matrix) for f in arrays},
        cell_fields={},
        directions={},
        faces=faces.flip(1) if faces is not None and matrix.det() < 0 else faces,
    )


def _direction_field(spec: str) -> Field:
    field = Field.parse(spec, 3)
    if field.type not in ("1o", "1e"):
        raise ValueError(f"The direction {spec} must be polar (1o, the default) or axial (1e).")
    return field


def _joined(fields: Iterable[Field]) -> Irreps:
    return sum((field.irreps for field in fields), Irreps(""))
