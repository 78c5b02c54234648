"""Bounds on a model's error at each point, learned from held-out cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from e3nn.o3 import Irreps
from torch import Tensor

from ..encoding._schema import Example
from ._features import Features
from ._quantile import FOLDS, learn, predict

_POINTS, _PIECE = 131_072, 8192


@dataclass(frozen=True, eq=False)
class Bounds:
    """The size of error that nine points in ten stay under, for each target and point.

    It is learned from invariant features of the point and its prediction, so it suits any model.
    """

    FEWEST: ClassVar[int] = FOLDS

    features: Features
    tensors: dict[str, Tensor]

    @classmethod
    def fit(
        cls,
        cases: Sequence[tuple[Example, Tensor]],
        irreps: Sequence[Irreps],
        irreps_in: Irreps,
        axial: Sequence[bool],
        seed: int,
    ) -> Self:
        """Learn from pairs of a held-out case and the model's scaled output on its first points."""
        generator = torch.Generator().manual_seed(seed)
        normals = all(example.normals is not None for example, _ in cases)
        features = Features(tuple(map(Irreps, irreps)), Irreps(irreps_in), tuple(axial), normals)
        count = 1 + _POINTS // len(cases)
        with torch.inference_mode(False), torch.no_grad():
            drawn = [_draw(features, *case, count, generator) for case in cases]
            x, errors = (torch.cat(part, 1).T.contiguous() for part in zip(*drawn, strict=True))
            fold = (torch.arange(len(cases)) % FOLDS).repeat_interleave(count)
            return cls(features, learn(x, errors, fold, generator))

    def __call__(self, example: Example, output: Tensor) -> Tensor:
        """``(len(output), targets)`` bounds on the norm of each target's error, in scaled units."""
        tensors = {name: x.to(output.device) for name, x in self.tensors.items()}
        pieces = [slice(start, start + _PIECE) for start in range(0, len(output), _PIECE)]
        with torch.no_grad(), torch.autocast(output.device.type, enabled=False):
            found = [predict(tensors, x) for x in self.features(example, output, pieces)]
        return torch.cat(found, 1).T.to(output.dtype)

    def state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Tensors and JSON values for :meth:`from_state`."""
        f = self.features
        notes = {"targets": list(map(str, f.targets)), "inputs": str(f.inputs)}
        return dict(self.tensors), notes | {"axial": list(f.axial), "normals": f.normals}

    @classmethod
    def from_state(cls, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> Self:
        targets, inputs = tuple(map(Irreps, notes["targets"])), Irreps(notes["inputs"])
        features = Features(targets, inputs, tuple(notes["axial"]), notes["normals"])
        return cls(features, dict(tensors))


def _draw(
    features: Features, example: Example, output: Tensor, count: int, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """The features and log errors of ``count`` points, so that every case counts equally."""
    assert example.weights is not None
    parts = output.float().split([irreps.dim for irreps in features.targets], 1)
    pairs = zip(parts, example.targets, strict=True)
    errors = torch.stack([(part - truth[: len(part)]).norm(dim=1) for part, truth in pairs])
    counted = (example.weights[: len(output)] > 0) & errors.isfinite().any(0)
    rows = counted.nonzero()[:, 0]
    order = torch.randperm(len(rows), generator=generator)
    rows = rows[order[torch.arange(count) % len(rows)].to(rows.device)]
    (x,) = features(example, output, [rows])
    return x.cpu(), (errors[:, rows].float() + 1e-9).log().cpu()
