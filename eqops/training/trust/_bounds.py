"""Bounds on a model's error at each point, learned from held-out cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Self

import torch
from e3nn.o3 import Irreps
from torch import Tensor

from .._schema import Example
from ._features import Features

COVERAGE = 0.9
_FOLDS, _WIDTH, _STEPS, _BATCH, _RATE, _DECAY = 5, 32, 300, 512, 0.02, 0.1
_POINTS, _MOST_CASES, _PIECE = 131_072, 512, 16_384


@dataclass(frozen=True, eq=False)
class Bounds:
    """The size of error that nine points in ten stay under, for each target and point.

    A small network learns that quantile from invariant features of the point and its prediction.
    Copies of it that each miss some of the cases calibrate it on those.
    """

    FEWEST: ClassVar[int] = 5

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
        if len(cases) < cls.FEWEST:
            raise ValueError(
                f"{len(cases)} held-out cases cannot calibrate a bound. Hold out {cls.FEWEST}."
            )
        generator = torch.Generator().manual_seed(seed)
        normals = all(example.normals is not None for example, _ in cases)
        features = Features(tuple(map(Irreps, irreps)), Irreps(irreps_in), tuple(axial), normals)
        with torch.inference_mode(False), torch.autocast("cpu", enabled=False):
            with torch.no_grad():
                drawn = [_draw(features, *case, _POINTS // len(cases), generator) for case in cases]
            x, errors = (torch.cat(part, 1).T.contiguous() for part in zip(*drawn, strict=True))
            fold = (torch.arange(len(cases)) % _FOLDS).repeat_interleave(len(x) // len(cases))
            return cls(features, _learn(x, errors, fold, generator))

    @torch.no_grad()
    def __call__(self, example: Example, output: Tensor) -> Tensor:
        """``(len(output), targets)`` bounds on the norm of each target's error, in scaled units."""
        t = {name: x.to(output.device) for name, x in self.tensors.items()}
        pieces = [slice(start, start + _PIECE) for start in range(0, len(output), _PIECE)]
        found = []
        for x in self.features(example, output, pieces):
            x = x.clamp_(t["low"], t["high"])
            hidden = torch.addmm(t["bias0"], t["weight0"], x).relu_()
            hidden = torch.addmm(t["bias1"], t["weight1"], hidden).relu_()
            found.append(torch.addmm(t["bias2"], t["weight2"], hidden).exp_())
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
    counted = (example.weights[: len(output)] > 0) & errors.isfinite().all(0)
    rows = counted.nonzero()[:, 0]
    order = torch.randperm(len(rows), generator=generator)
    rows = rows[order[torch.arange(count) % len(rows)].to(rows.device)]
    (x,) = features(example, output, [rows])
    return x.cpu(), (errors[:, rows].float() + 1e-9).log().cpu()


def _learn(
    x: Tensor, errors: Tensor, fold: Tensor, generator: torch.Generator
) -> dict[str, Tensor]:
    low, high, mean, scale = x.amin(0), x.amax(0), x.mean(0), x.std(0)
    scale = torch.where(scale > 1e-4, scale, torch.inf)
    x = (x - mean) / scale
    constant = errors.quantile(COVERAGE, 0)
    errors = errors - constant
    # One network for each fold that it misses, and a last one that sees all. They train together.
    seen = [(fold != missed).nonzero()[:, 0] for missed in range(_FOLDS + 1)]
    rows = torch.stack(
        [r[torch.randint(len(r), (_STEPS, _BATCH), generator=generator)] for r in seen], 1
    )
    sizes = list(pairwise([x.shape[1], _WIDTH, _WIDTH, errors.shape[1]]))
    weights = [
        torch.randn(a, b, generator=generator).repeat(len(seen), 1, 1) / a**0.5 for a, b in sizes
    ]
    biases = [torch.zeros(len(seen), 1, b) for _, b in sizes]
    weights[-1].zero_()

    def network(x: Tensor, which: slice = slice(None)) -> Tensor:
        for layer, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            x = torch.baddbmm(bias[which], x.relu() if layer else x, weight[which])
        return x

    parameters = [p.requires_grad_() for p in (*weights, *biases)]
    optimizer = torch.optim.AdamW(parameters, _RATE, weight_decay=_DECAY, fused=True)
    with torch.enable_grad():
        for step, batch in enumerate(rows):
            optimizer.param_groups[0]["lr"] = _RATE * min((step + 1) / 10, 1 - step / _STEPS)
            miss = errors[batch] - network(x[batch])
            optimizer.zero_grad()
            torch.maximum(COVERAGE * miss, (COVERAGE - 1) * miss).mean().backward()
            optimizer.step()
    with torch.no_grad():
        misses = [
            errors[fold == k] - network(x[None, fold == k], slice(k, k + 1))[0]
            for k in range(_FOLDS)
        ]
        last, shifts = [w[-1].T.clone() for w in weights], [b[-1].T.clone() for b in biases]
        last[0] /= scale
        shifts[0] -= last[0] @ mean[:, None]
        shifts[-1] += (constant + torch.cat(misses).quantile(COVERAGE, 0))[:, None]
    tensors = {"low": low[:, None], "high": high[:, None]}
    for layer, (weight, bias) in enumerate(zip(last, shifts, strict=True)):
        tensors |= {f"weight{layer}": weight, f"bias{layer}": bias}
    return {name: value.contiguous() for name, value in tensors.items()}
