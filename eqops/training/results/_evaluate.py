"""Measuring a surrogate's errors, as given or under rotations."""

import os
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from ...data import Sample
from .._metrics import (
    centred_relative_l2,
    componentwise_relative_l2,
    mean_absolute_error,
    relative_l2,
)
from .._progress import progress
from .._rotations import rotations
from ..cases._cases import Problems, Sources
from ..cases._identity import fingerprint, signature
from ..encoding._fields import Field
from ..encoding._scaling import Scaling
from ..encoding._schema import irreps_of, transformed
from ..surrogate._prediction import Prediction
from ..surrogate._surrogate import Surrogate
from ._case_forces import CaseForces
from ._evaluation import CaseErrors, Errors, Evaluation
from ._forces import Forces
from ._pictures import draw_fields, draw_parity
from ._summary import peaks


def evaluate(
    surrogate: Surrogate,
    sources: Sources,
    *,
    rotate: str | None = None,
    seed: int = 0,
    pictures: str | os.PathLike[str] | None = None,
    forces: Forces | None = None,
    directions: Mapping[str, Any] | None = None,
    conditions: Mapping[str, float] | None = None,
    **reading: Any,
) -> Evaluation:
    """Compare predictions with the targets in files, folders or samples.

    Parameters
    ----------
    rotate : {"cube", "any", "axis", "any-axis"}, optional
        Rotate each case by all 24 rotations of the cube, or by 8 random ones drawn from ``seed``.
        The kinds with ``axis`` keep one coordinate axis. Points, normals, directions, inputs and
        targets all rotate, in float64.
    pictures : path, optional
        A folder for pictures of truth, prediction and error, and for a parity plot.
    forces : Forces, optional
        Which targets load the wall, and the reference values of the coefficients.
    directions, conditions, **reading
        As in :meth:`Surrogate.predict`. ``volumes`` holds the truth of any volume targets.
    """
    generator, schema = torch.Generator().manual_seed(seed), surrogate.schema
    if rotate:
        rotations(rotate, torch.Generator())  # an unknown kind is refused before any file is read
    forces = forces or Forces()
    loads, problems, results = forces.for_run(surrogate, guess=True), Problems(), []
    for case in progress(surrogate.find(sources, **reading), "Evaluating"):
        with problems.of(case), torch.no_grad():
            sample, volume = surrogate.read(case, directions, conditions), case.load_volume()
            truth = {f.name: f.from_irreps(irreps_of(sample, f)) for f in schema.targets}
            prediction, errors = _compare(surrogate, sample, volume)
            if rotate:
                errors = _rotated_errors(surrogate, sample, volume, rotations(rotate, generator))
            verdict, sides = surrogate.check_range(sample), []
            on_wall = loads and CaseForces(loads, surrogate, sample)
            for fields in (prediction, truth):
                found, reasons = on_wall.quantities(fields) if on_wall else ({}, [])
                if forces.is_asked and not found:
                    raise ValueError(" ".join(reasons))
                sides.append(found | peaks(surrogate, sample, fields))
            pairs = {k: (x.value, sides[1][k].value) for k, x in sides[0].items() if k in sides[1]}
            seen = surrogate.has_seen(fingerprint(sample, schema), signature(sample, schema))
            familiar = verdict.familiar if verdict else None
            results.append(CaseErrors(case.name, seen, errors, familiar, pairs))
            if pictures:
                draw_fields(sample, truth, prediction, Path(pictures))
    problems.check()
    evaluation = Evaluation(results, rotate)
    if pictures and len(evaluation.counted) > 1:
        draw_parity(evaluation.pairs, Path(pictures))
    return evaluation


def _compare(run: Surrogate, sample: Sample, volume: Sample | None) -> tuple[Prediction, Errors]:
    prediction = run.forward(sample)  # without the volume, as a new shape would be
    errors = {f.name: _metrics(f, s, sample, prediction) for f, s in run.schema.targets.items()}
    if volume is not None:
        around = run.forward(sample, volume.pos)
        for field, scaling in run.schema.volume_targets.items():
            errors[f"{field.name} (volume)"] = _metrics(field, scaling, volume, around)
    return prediction, errors


def _metrics(field: Field, scaling: Scaling, sample: Sample, found: Prediction) -> dict[str, float]:
    is_number = found[field.name].ndim == 0
    rows: Any = [0] if is_number else sample.weights > 0
    truth = irreps_of(sample, field)[rows]
    predicted = field.to_irreps(torch.atleast_1d(found[field.name]))[rows]
    components = field.from_irreps(predicted), field.from_irreps(truth)
    scaled = scaling.apply(predicted), scaling.apply(truth)
    metrics = {
        "relative_l2": relative_l2(predicted, truth),
        "guess_relative_l2": relative_l2(scaling.undo(torch.zeros_like(truth)), truth),
        "centred_relative_l2": centred_relative_l2(*scaled, field.irreps),
        "componentwise_relative_l2": componentwise_relative_l2(*components),
        "mean_absolute_error": mean_absolute_error(*components),
    }
    if field.name in found.bounds:
        bound = torch.atleast_1d(found.bounds[field.name])[rows]
        metrics["coverage"] = ((predicted - truth).norm(dim=1) <= bound).double().mean()
    return {name: value.item() for name, value in metrics.items()}


def _rotated_errors(
    surrogate: Surrogate, sample: Sample, volume: Sample | None, matrices: Tensor
) -> Errors:
    schema, runs = surrogate.schema, []
    for matrix in matrices:
        around = volume and transformed(volume, schema.volume_targets, matrix)
        runs.append(_compare(surrogate, schema.transform(sample, matrix), around)[1])
    errors = {}
    for target, metrics in runs[0].items():
        values = {metric: [run[target][metric] for run in runs] for metric in metrics}
        errors[target] = {metric: fmean(each) for metric, each in values.items()}
        errors[target]["rotation_spread"] = max(values["relative_l2"]) - min(values["relative_l2"])
    return errors
