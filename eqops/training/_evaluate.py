"""Measuring a surrogate's errors, as given or under rotations."""

import math
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from .. import data
from ..data import Sample
from ..groups import cube_rotations, random_rotation
from ._cases import Problems, Sources, fingerprint
from ._metrics import componentwise_relative_l2, mean_absolute_error, relative_l2
from ._progress import progress
from ._schema import point_values
from ._surrogate import Surrogate

Errors = dict[str, dict[str, float]]  # by target, then by metric

_RANDOM_TURNS = 8


@dataclass(frozen=True)
class CaseErrors:
    """One case's errors. ``seen`` is ``"train"`` or ``"validation"`` if the run met it there."""

    name: str
    seen: str | None
    errors: Errors


@dataclass(frozen=True)
class Evaluation:
    """Errors in physical units for each case and target. Printing it gives a table.

    Under rotations each error is their mean, and ``rotation_spread`` is the greatest
    ``relative_l2`` less the least.
    """

    cases: list[CaseErrors]
    rotate: str | None

    @property
    def overall(self) -> Errors:
        """The mean over the cases."""
        return {
            target: {m: fmean(case.errors[target][m] for case in self.cases) for m in metrics}
            for target, metrics in self.cases[0].errors.items()
        }

    @property
    def worst(self) -> dict[str, str]:
        """For each target, the case with the greatest relative L2 error."""
        return {
            target: max(self.cases, key=lambda case: case.errors[target]["relative_l2"]).name
            for target in self.overall
        }

    def to_json(self) -> dict[str, Any]:
        """Plain values. An error relative to a truth of zero is None."""
        return _finite({"overall": self.overall, "worst": self.worst} | asdict(self))

    def __str__(self) -> str:
        rows = {c.name + (f" ({c.seen})" if c.seen else ""): c.errors for c in self.cases}
        rows["mean of all"] = self.overall
        titles = {
            "relative_l2": "relative L2",
            "componentwise_relative_l2": "per component",
            "mean_absolute_error": "mean absolute",
        } | ({"rotation_spread": "spread"} if self.rotate else {})
        width = max(map(len, [*rows, *self.overall]))
        tables = []
        for target, worst in self.worst.items():
            lines = [f"{target:{width}}" + "".join(f"{title:>15}" for title in titles.values())]
            lines += [
                f"{name:{width}}" + "".join(f"{errors[target][m]:15.4g}" for m in titles)
                for name, errors in rows.items()
            ]
            tables.append("\n".join([*lines, f"worst case: {worst}"]))
        return "\n\n".join(tables)


def evaluate(
    surrogate: Surrogate,
    sources: Sources,
    *,
    rotate: str | None = None,
    seed: int = 0,
    table: str | os.PathLike[str] | None = None,
    pictures: str | os.PathLike[str] | None = None,
    **given: Any,
) -> Evaluation:
    """Compare predictions with the targets in files, folders or samples.

    Parameters
    ----------
    rotate : {"cube", "any"}, optional
        Turn each case by all 24 rotations of the cube, or by 8 random ones drawn from ``seed``.
        Points, normals, directions, inputs and targets all turn, in float64.
    pictures : path, optional
        A folder for pictures of truth, prediction and error, one for each case and target.
    **given
        The ``directions`` and ``conditions`` of :meth:`Surrogate.predict`.
    """
    if rotate not in (None, "cube", "any"):
        raise ValueError(f"rotate is {rotate!r}, but must be cube or any.")
    generator = torch.Generator().manual_seed(seed)
    splits = {mark: split for split, cases in surrogate.cases.items() for mark in cases.values()}
    problems, results = Problems(), []
    for case in progress(surrogate.find(sources, table), "Evaluating"):
        with problems.of(case):
            sample = surrogate.complete(case.load(), **given)
            if rotate:
                turns = (
                    cube_rotations()
                    if rotate == "cube"
                    else random_rotation(_RANDOM_TURNS, generator=generator)
                )
                errors = _errors_when_turned(surrogate, sample, turns)
            else:
                errors = _errors(surrogate, sample)
            surrogate.check_range(sample)
            seen = splits.get(fingerprint(sample, surrogate.settings))
            results.append(CaseErrors(case.name, seen, errors))
            if pictures:
                _draw(surrogate, sample, Path(pictures), case.name)
    problems.check()
    return Evaluation(results, rotate)


def _errors(surrogate: Surrogate, sample: Sample) -> Errors:
    truths = {f: f.to_irreps(point_values(sample, f.name)) for f in surrogate.schema.targets}
    predicted, errors = surrogate.forward(sample), {}
    for field, truth in truths.items():
        components = predicted[field.name], field.from_irreps(truth)
        errors[field.name] = {
            "relative_l2": relative_l2(field.to_irreps(components[0]), truth).item(),
            "componentwise_relative_l2": componentwise_relative_l2(*components).item(),
            "mean_absolute_error": mean_absolute_error(*components).item(),
        }
    return errors


def _errors_when_turned(surrogate: Surrogate, sample: Sample, turns: Tensor) -> Errors:
    runs = [_errors(surrogate, surrogate.schema.transform(sample, turn)) for turn in turns]
    errors = {}
    for target, metrics in runs[0].items():
        values = {metric: [run[target][metric] for run in runs] for metric in metrics}
        errors[target] = {metric: fmean(each) for metric, each in values.items()}
        errors[target]["rotation_spread"] = max(values["relative_l2"]) - min(values["relative_l2"])
    return errors


def _draw(surrogate: Surrogate, sample: Sample, folder: Path, name: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for target, prediction in surrogate.forward(sample).items():
        stem = "".join(c if c.isalnum() or c in "-." else "_" for c in f"{name}_{target}")
        truth = point_values(sample, target).view_as(prediction)
        data.plot_comparison(
            sample, truth, prediction, folder / f"{stem}.png", title=f"{name}: {target}"
        )


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
