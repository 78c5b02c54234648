"""Invariant features of each point, from which the size of a model's error is learned."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
from e3nn.o3 import Irreps
from torch import Tensor

from ..encoding._schema import Example


@dataclass(frozen=True)
class Features:
    """The types of a model's targets, inputs and directions, which say what is invariant."""

    targets: tuple[Irreps, ...]
    inputs: Irreps
    axial: tuple[bool, ...]
    normals: bool

    def __call__(
        self, example: Example, output: Tensor, pieces: Sequence[Tensor | slice]
    ) -> Iterator[Tensor]:
        """``(features, rows)`` in float32 for each piece of the rows of ``output``."""
        assert example.weights is not None
        weights = example.weights.to(example.pos.dtype)
        shares = weights / weights.sum()
        centre = shares @ example.pos
        offsets = example.pos - centre
        spread = (offsets.T * shares) @ offsets
        radius = spread.trace().sqrt().clamp(min=1e-30)
        spread = (spread / radius**2).float()
        own = shares[: len(output)].float()
        own = own / own.sum().clamp(min=1e-30)
        power = own @ output.float().nan_to_num().square()
        levels = torch.stack([x.sum() for x in power.split([t.dim for t in self.targets])])
        levels = (levels + 1e-12).log()[:, None] / 2
        directions = output.new_zeros(0, 3) if example.directions is None else example.directions[0]
        directions = directions.float()

        for rows in pieces:
            x = (offsets[: len(output)][rows] / radius).float().T.contiguous()
            vectors = [(x, -1)]
            found = [_dot(x, x).sqrt(), _dot(x, spread @ x).abs().sqrt()]
            if self.normals:
                given = example.normals
                n = 0 * x if given is None else given[: len(output)][rows].float().T.contiguous()
                vectors.append((n, -1))
                found += [_dot(n, n), _dot(n, x), _dot(n, spread @ n)]
            found.append((own[rows] * len(own) + 1e-3).log()[None])
            fields = [(output[rows], sum(self.targets, Irreps("")))]
            if example.features is not None:
                fields.append((example.features[: len(output)][rows], self.inputs))
            frame = list(vectors)
            for values, irreps in fields:
                for part, irrep in _parts(values.float().nan_to_num().T.contiguous(), irreps):
                    size = _dot(part, part).sqrt()
                    found.append((size + 0.02).log())
                    if irrep.is_scalar():
                        found.append(part / (1 + size).sqrt())
                    elif irrep.l == 1:
                        unit = part / (size + 0.02)
                        found += [_even(_dot(unit, v), irrep.p * p) for v, p in frame]
                        vectors.append((unit, irrep.p))
            for direction, axial in zip(directions, self.axial, strict=True):
                found += [_even(direction[None] @ v, p if axial else -p) for v, p in vectors]
            if len(directions) > 1:
                side = torch.linalg.cross(directions[0], directions[1])
                found += [(side[None] @ v).abs() for v, _ in frame]
            yield torch.cat([*found, levels.expand(-1, x.shape[1])])


def _parts(values: Tensor, irreps: Irreps) -> Iterator[tuple[Tensor, Irreps]]:
    each = [irrep for copies, irrep in irreps for _ in range(copies)]
    return zip(values.split([irrep.dim for irrep in each]), each, strict=True)


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(0, keepdim=True)


def _even(x: Tensor, parity: int) -> Tensor:
    return x if parity == 1 else x.abs()
